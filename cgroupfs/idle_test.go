package cgroupfs_test

import (
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/scripts/standin"
)

func TestAnyRestoreTakesIdleAway(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		for _, scope := range []cgroupfs.Scope{cgroupfs.RestoreIdle, cgroupfs.RestoreSuppression, cgroupfs.RestoreAll} {
			r.enforce()
			pod := r.addBatch()
			require.NoError(r, r.tree.SetIdle(pod.UID(), true))
			require.True(r, pod.Container().Idle())
			r.restore(scope)
			assert.False(r, pod.Container().Idle(), scope)
		}
	})
}

func TestIdleIsTakenAwayEvenWithoutARecord(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		require.NoError(r, r.tree.SetIdle(pod.UID(), true))
		r.close()
		require.NoError(r, os.Truncate(r.journalPath(), 0))
		r.restore(cgroupfs.RestoreAll)
		assert.False(r, pod.Container().Idle())
	})
}

func TestTheHostsWeightIsRaisedOnlyFromTheDefault(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		host := r.node.SystemSlice()
		usual, raised := r.byVersion("1024", "100"), r.byVersion("16385", "1601")
		require.NoError(r, r.tree.WeighHost(16))
		assert.Equal(r, raised, host.Read(r.weightFile()))
		r.close()
		assert.Equal(r, usual, host.Read(r.weightFile()))

		r.write(host, r.weightFile(), raised) // as a crash leaves it
		r.restore(cgroupfs.RestoreIdle)
		assert.Equal(r, usual, host.Read(r.weightFile()))

		r.write(host, r.weightFile(), "400")
		r.enforce()
		assert.False(r, r.layout().CanWeighHost())
		require.NoError(r, r.tree.WeighHost(16))
		require.NoError(r, r.tree.Release())
		assert.Equal(r, "400", host.Read(r.weightFile()))
	})
}

func TestScratchCgroupsHaveNoHost(t *testing.T) {
	_, layout := newScratch(t)
	assert.Zero(t, layout.HostID())
}

func TestRealThreadsBecomeIdleAndKeepTheirNice(t *testing.T) {
	node, layout := newScratch(t)
	pod, err := node.AddPod("job", standin.Batch(500, "64Mi"))
	require.NoError(t, err)
	process := pod.Container.Command("nice", "-n", "7", "sleep", "600")
	require.NoError(t, process.Start())
	go process.Wait() //nolint:errcheck // it is killed with the node
	pid := process.Process.Pid
	require.Eventually(t, func() bool {
		name, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/comm")
		return strings.TrimSpace(string(name)) == "sleep"
	}, patience, 5*time.Millisecond)
	scheduling := func() unix.SchedAttr {
		attributes, err := unix.SchedGetAttr(pid, 0)
		require.NoError(t, err)
		return *attributes
	}
	before := scheduling()

	tree, pods := openScratch(layout, t.TempDir())
	defer tree.Close()
	require.NoError(t, tree.SetIdle(pods[0].UID, true))
	assert.Equal(t, before, scheduling(), "nothing is changed before Enforce")
	tree.Enforce(false)
	require.NoError(t, tree.SetIdle(pods[0].UID, true))
	assert.EqualValues(t, unix.SCHED_IDLE, scheduling().Policy)
	require.NoError(t, tree.Release())
	assert.Equal(t, before, scheduling())
}
