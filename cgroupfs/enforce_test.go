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

func TestTakeoverClearsWhatAnotherAgentLeft(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		pod := r.node.AddPod(simnode.PodSpec{})
		service := r.node.AddPod(simnode.PodSpec{Resources: nativeResources})
		stock := r.stateOf(pod, service)
		burstFile := r.byVersion("cpu.cfs_burst_us", "cpu.max.burst")
		meddle := func() {
			for _, g := range []simnode.Group{pod.Container(), pod.Sandbox(), pod.Group(), r.node.BestEffort()} {
				r.write(g, "cpuset.cpus", "1")
			}
			r.write(r.node.BestEffort(), r.quotaFile(), "30000")
			r.write(service.Container(), burstFile, "5000")
		}

		meddle()
		r.open()
		assert.False(r, r.tree.Suppressing())
		r.tree.Enforce(true)
		assert.True(r, r.tree.Suppressing())
		assert.Equal(r, stock, r.stateOf(pod, service))
		assert.Equal(r, "0", service.Container().Read(burstFile))
		r.assertNoErrors()

		meddle()
		meddled := r.stateOf(pod, service)
		r.open()
		r.tree.Enforce(true)
		assert.Equal(r, meddled, r.stateOf(pod, service), "a restart is no takeover")
		assert.Equal(r, "5000", service.Container().Read(burstFile))
	})
}

func TestARestartMovesNothing(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pods := []*simnode.Pod{r.addBatch(), r.addNativeBatch()}
		for _, pod := range pods {
			r.restrict(pod, everything())
		}
		r.tree.SetSuppressedCPUs(everything().CPUs)
		want := r.stateOf(pods...)
		writes := r.node.Writes()

		r.open()
		assert.True(r, r.tree.Suppressing())
		assert.Equal(r, everything().CPUs, r.tree.SuppressedCPUs())
		require.Len(r, r.found, 2)
		for _, pod := range r.found {
			assert.Equal(r, policy.KindBatch, pod.Adopted)
			r.tree.Restrict(pod.UID, everything())
		}
		r.tree.Enforce(false)
		r.pass(time.Second)
		assert.Equal(r, writes, r.node.Writes())

		// The spec can come before the containers' names.
		r.tree.SetPodPlan(pods[0].UID(), policy.PlanPod(policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort}))
		assert.Equal(r, writes, r.node.Writes())

		r.tree.ContainerStarted(pods[0].ContainerID(), "")
		r.node.ResetByKubelet()
		r.pass(time.Second)
		assert.Equal(r, want, r.stateOf(pods...))
	})
}

func TestReleaseLeavesOwnLimitsAndStopsWriting(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pods := []*simnode.Pod{r.addBatch(), r.addNativeBatch()}
		own := r.stateOf(pods...)
		for _, pod := range pods {
			r.restrict(pod, everything())
		}
		r.tree.SetSuppressedCPUs(everything().CPUs)
		require.NoError(r, r.tree.Release())
		assert.Equal(r, own, r.stateOf(pods...))

		writes := r.node.Writes()
		r.tree.ContainerStarted(pods[0].ContainerID(), "")
		r.node.ResetByKubelet()
		r.pass(time.Second)
		assert.Equal(r, writes, r.node.Writes())

		r.open()
		assert.False(r, r.tree.Suppressing())
		assert.Zero(r, r.tree.SuppressedCPUs())
	})
}

func TestAFailedReleaseStaysOwed(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.restrict(pod, everything())
		pod.Group().FailWrites(r.memoryFile(), unix.EIO)
		require.ErrorIs(r, r.tree.Release(), unix.EIO)

		pod.Group().FailWrites(r.memoryFile(), nil)
		r.restore(cgroupfs.RestoreSuppression)
		r.assertOwnLimits(pod)
	})
}

func TestDroppedQuotasLetAnotherAgentSetItsCap(t *testing.T) {
	onV1(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.tree.DropQuotas()
		require.NoError(r, r.tree.Release())
		assert.NoError(r, r.node.BestEffort().Write(r.quotaFile(), "2000"))
		assert.Equal(r, policy.GiB, pod.Group().MemoryLimit())
	})
}
