package cgroupfs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestPodsAreReportedAsTheyComeAndGo(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		old := r.node.AddPod(simnode.PodSpec{Requests: map[string]string{"cpu": "1"}})
		r.open()
		require.Len(r, r.found, 1)
		assert.Equal(r, old.UID(), r.found[0].UID)
		assert.Equal(r, policy.Burstable, r.found[0].Tier)
		watches := r.tree.Counters().Watches

		pod := r.node.AddPod(simnode.PodSpec{})
		added := r.reported(cgroupfs.PodAdded)
		require.Len(r, added, 1)
		assert.Equal(r, pod.UID(), added[0].Pod.UID)
		assert.Equal(r, policy.BestEffort, added[0].Pod.Tier)
		assert.Equal(r, pod.Group().Path(), added[0].Pod.Dir.String())
		assert.Len(r, r.reported(cgroupfs.ContainerAdded), 2)
		require.Len(r, r.reported(cgroupfs.LogLinked), 1)
		assert.Contains(r, r.reported(cgroupfs.LogLinked)[0].Name, pod.ContainerID())

		pod.Delete()
		assert.Equal(r, []cgroupfs.Change{{Kind: cgroupfs.PodRemoved, Pod: added[0].Pod}}, r.reported(cgroupfs.PodRemoved))
		assert.Len(r, r.reported(cgroupfs.ContainerRemoved), 2)
		assert.Equal(r, watches, r.tree.Counters().Watches)
		assert.Empty(r, r.reported(cgroupfs.TreeRemoved))
	})
}

func TestAContainerIsRestrictedFromItsBirth(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		started := make(chan *simnode.Pod, 1)
		go func() { started <- r.node.AddPod(simnode.PodSpec{StepPause: time.Second}) }()
		r.pass(time.Second)
		require.Empty(r, r.reported(cgroupfs.ContainerAdded))
		r.tree.Restrict(r.reported(cgroupfs.PodAdded)[0].Pod.UID, placedOn(3))

		r.pass(3 * time.Second)
		pod := <-started
		assert.Equal(r, "3", pod.Container().CPUs().String())
	})
}

func TestAnOverflowLosesNothing(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		stays := r.addBatch()
		goes := r.addBatch()
		r.changes = nil

		r.node.LoseNotices()
		goes.Delete()
		r.node.AddPod(simnode.PodSpec{})
		r.node.ResetByKubelet()
		require.Empty(r, r.reported(cgroupfs.PodAdded))

		r.node.Overflow()
		assert.Len(r, r.reported(cgroupfs.PodAdded), 1)
		assert.Len(r, r.reported(cgroupfs.PodRemoved), 1)
		assert.Len(r, r.reported(cgroupfs.LinksMissed), 1)
		assert.EqualValues(r, 1, r.tree.Counters().Overflows)
		r.assertOwnLimits(stays)
	})
}

func TestScansStandInForWatches(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.node.FailWatches(unix.EMFILE)
		r.enforce()
		require.ErrorIs(r, r.tree.Unwatched(), unix.EMFILE)
		pod := r.node.AddPod(simnode.PodSpec{})
		r.tree.Scan()
		r.plan(pod, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
		r.assertOwnLimits(pod)

		r.node.FailWatches(nil)
		r.tree.Scan()
		require.NoError(r, r.tree.Unwatched())
		r.node.ResetByKubelet()
		r.pass(time.Second)
		r.assertOwnLimits(pod)

		r.node.FailWatches(unix.ENOSPC)
		r.addBatch()
		assert.ErrorIs(r, r.tree.Unwatched(), unix.ENOSPC)
	})
}

func TestTheTreesRemovalIsReported(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		r.restrict(r.addBatch(), everything())
		r.node.RemoveTree()
		assert.NotEmpty(r, r.reported(cgroupfs.TreeRemoved))
		assert.Len(r, r.reported(cgroupfs.PodRemoved), 1)
		assert.Zero(r, r.restore(cgroupfs.RestoreAll))
	})
}

func TestReclaimInThePodsRootIsReported(t *testing.T) {
	for name, v2 := range map[string]bool{"v1": false, "v2": true} {
		onNode(t, name, simnode.Options{V2: v2, PodsLimit: 2 * policy.GiB}, func(r *rig) {
			r.enforce()
			r.addBatch().Hold(simnode.Memory{ActiveCache: 3 * policy.GiB / 2})
			assert.Empty(r, r.reported(cgroupfs.MemoryPressure), "that was at the pod's own limit")
			r.node.AddPod(simnode.PodSpec{}).Hold(simnode.Memory{ActiveCache: 2 * policy.GiB})
			assert.NotEmpty(r, r.reported(cgroupfs.MemoryPressure))
		})
	}
}

func TestAControllerThatComesToThePodsIsWrittenAtOnce(t *testing.T) {
	onV2(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		pod.Group().HideFile("io.max")
		r.restrict(pod, everything())

		// A pod's own files come from the group above it.
		pod.Group().ShowFile("io.max")
		r.write(r.node.BestEffort(), "cgroup.subtree_control", "+io")
		r.settle()
		assert.Equal(r, diskShare(), pod.Group().DiskCap(sda))

		reads := r.node.Reads()
		r.write(r.node.BestEffort(), "cgroup.subtree_control", "+io")
		r.settle()
		assert.Equal(r, reads+1, r.node.Reads(), "a write that changes nothing should cost no pass over the pods")
	})
}
