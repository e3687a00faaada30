package cgroupfs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestRestoreInEachScope(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		inside := r.node.AddPod(simnode.PodSpec{})
		outside := r.node.AddPod(simnode.PodSpec{Resources: nativeResources})
		unlisted := r.node.AddPod(simnode.PodSpec{Unlisted: true})
		pods := []*simnode.Pod{inside, outside, unlisted}
		stock := r.stateOf(pods...)

		r.enforce()
		r.plan(inside, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
		r.plan(outside, policy.PodInput{Pod: nativeBatchSpec(), Tier: policy.Guaranteed})
		own := r.stateOf(pods...)
		for _, pod := range pods {
			r.restrict(pod, everything())
		}
		restricted := r.stateOf(pods...)

		assert.Zero(r, r.restore(cgroupfs.RestoreIdle))
		assert.Equal(r, restricted, r.stateOf(pods...))
		assert.GreaterOrEqual(r, r.restore(cgroupfs.RestoreSuppression), len(pods))
		assert.Equal(r, own, r.stateOf(pods...))
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, stock, r.stateOf(pods...))
		assert.NoFileExists(r, r.journalPath())
		assert.Zero(r, r.restore(cgroupfs.RestoreAll))
	})
}

func TestAFailedRestoreKeepsTheRecord(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.close()
		pod.Container().FailWrites(r.memoryFile(), unix.EIO)
		_, err := r.tryRestore(cgroupfs.RestoreAll)
		require.ErrorIs(r, err, unix.EIO)

		pod.Container().FailWrites(r.memoryFile(), nil)
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, unlimitedMemory, pod.Container().MemoryLimit())
	})
}
