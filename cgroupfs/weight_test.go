package cgroupfs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestANewContainersWeightWaitsForItsStartOnV1(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.node.AddPod(simnode.PodSpec{})
		r.settle()
		r.tree.SetPodPlan(pod.UID(), policy.PlanPod(policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort}))
		r.tree.NameContainer(pod.ContainerID(), "main")
		r.pass(time.Second)
		assert.True(r, pod.Group().HasShares(1024), "kubelet has finished with a pod that has containers")
		assert.Equal(r, policy.OneCPU, pod.Container().Quota())
		assert.Equal(r, r.v2, pod.Container().HasShares(1024))

		r.tree.ContainerStarted(pod.ContainerID(), "main")
		assert.True(r, pod.Container().HasShares(1024))
	})
}

func TestAWeightDoesNotWaitForEverForAStart(t *testing.T) {
	onV1(t, func(r *rig) {
		r.enforce()
		pod := r.node.AddPod(simnode.PodSpec{})
		r.settle()
		r.tree.SetPodPlan(pod.UID(), policy.PlanPod(policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort}))
		r.tree.NameContainer(pod.ContainerID(), "main")
		r.pass(afterBirth)
		assert.True(r, pod.Container().HasShares(1024))
	})
}

func TestAWriterCanReadItsWeightBackOnV1(t *testing.T) {
	onV1(t, func(r *rig) {
		r.enforce()
		container := r.addBatch().Container()
		r.write(container, "cpu.shares", "2")
		r.settle()
		assert.True(r, container.HasShares(2))
		r.pass(50 * time.Millisecond)
		assert.True(r, container.HasShares(1024))

		// systemd writes both files, and runc follows it.
		r.write(container, "cpu.shares", "2")
		r.write(container, "cpu.cfs_quota_us", "-1")
		r.pass(50 * time.Millisecond)
		assert.True(r, container.HasShares(2))
		r.pass(100 * time.Millisecond)
		assert.True(r, container.HasShares(1024))
	})
}
