package cgroupfs_test

import (
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestOtherWritersChangesAreRepaired(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pods := []*simnode.Pod{r.addBatch(), r.addNativeBatch()}
		for _, pod := range pods {
			r.restrict(pod, everything())
		}
		want := r.stateOf(pods...)
		assert.Zero(r, r.tree.Counters().Repairs)
		writes := r.tree.Counters().Writes

		r.node.ResetByKubelet()
		require.NotEqual(r, want, r.stateOf(pods...))
		r.pass(time.Second)
		assert.Equal(r, want, r.stateOf(pods...))
		assert.Equal(r, r.tree.Counters().Writes-writes, r.tree.Counters().Repairs)
		assert.Empty(r, r.tree.Failures())
	})
}

func TestATreeAtRestTouchesNothing(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.restrict(pod, everything())
		reads := r.node.Reads()
		writes := r.node.Writes()
		r.restrict(pod, everything())
		r.plan(pod, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
		assert.Equal(r, reads, r.node.Reads())
		r.tree.Scan()
		assert.Equal(r, writes, r.node.Writes())
	})
}

func TestAContestedFileIsNotFoughtOver(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.node.AddPod(simnode.PodSpec{})
		writes := 0
		r.node.OnWrite(func(_, _, _ string) {
			writes++
			if writes < 1000 {
				r.write(pod.Group(), r.quotaFile(), "90000")
			}
		})
		r.restrict(pod, share(250))
		r.pass(900 * time.Millisecond)
		assert.Equal(r, 100, writes)
		require.Len(r, r.tree.Failures(), 1)
		assert.ErrorContains(r, r.tree.Failures()[0].Err, "another program")

		r.node.OnWrite(nil)
		r.pass(2 * time.Second)
		assert.EqualValues(r, 250, pod.Group().Quota())
		assert.Empty(r, r.tree.Failures())
	})
}

func TestAFailingWriteIsTriedEverMoreRarely(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.node.AddPod(simnode.PodSpec{})
		pod.Group().FailWrites(r.quotaFile(), unix.EIO)
		r.restrict(pod, share(250))
		assert.Empty(r, r.tree.Failures(), "it may be in passing")

		r.pass(30 * time.Second)
		assert.EqualValues(r, 10, r.tree.Counters().Errors)
		require.Len(r, r.tree.Failures(), 1)
		assert.Equal(r, pod.UID(), r.tree.Failures()[0].UID)
		assert.ErrorIs(r, r.tree.Failures()[0].Err, unix.EIO)

		pod.Group().FailWrites(r.quotaFile(), nil)
		r.restrict(pod, share(300))
		assert.EqualValues(r, 300, pod.Group().Quota(), "a new value does not wait")
		assert.Empty(r, r.tree.Failures())
	})
}

func TestAMissingFileIsAFailureWhileThePodRuns(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		pod.Group().HideFile(r.memoryFile())
		r.restrict(pod, boundAt(512*policy.MiB))
		r.pass(time.Second)
		require.Len(r, r.tree.Failures(), 1)
		assert.ErrorIs(r, r.tree.Failures()[0].Err, fs.ErrNotExist)

		pod.Delete()
		r.settle()
		assert.Empty(r, r.tree.Failures())
	})
}

func TestAMissingFileIsNoFailureWhileNothingRuns(t *testing.T) {
	onV2(t, func(r *rig) {
		r.kernel = withoutTasks{r.kernel}
		r.enforce()
		pod := r.addBatch()
		pod.Group().HideFile("cpuset.cpus")
		r.restrict(pod, placedOn(3))
		r.pass(time.Minute)
		assert.Empty(r, r.tree.Failures())
		r.assertNoErrors()

		pod.Group().ShowFile("cpuset.cpus")
		r.pass(time.Second)
		assert.Equal(r, "3", pod.Container().CPUs().String())
	})
}

// withoutTasks shows every group as empty.
type withoutTasks struct{ cgroupfs.Kernel }

func (k withoutTasks) Read(dir, file string) (string, error) {
	if file == "cgroup.procs" {
		return "", nil
	}
	return k.Kernel.Read(dir, file)
}

func TestAMissingDirectoryIsNoFailure(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.node.LoseNotices()
		pod.Delete()
		r.restrict(pod, everything())
		reads := r.node.Reads()
		r.pass(time.Second)
		assert.Equal(r, reads, r.node.Reads(), "there is nothing to try again")
		assert.Empty(r, r.tree.Failures())
		r.assertNoErrors()
	})
}
