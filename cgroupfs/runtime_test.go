package cgroupfs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// addUnmade adds a batch pod whose container the runtime is still setting up.
func (r *rig) addUnmade(in policy.PodInput) *simnode.Pod {
	pod := r.node.AddPod(simnode.PodSpec{})
	r.settle()
	in.Pod = batchSpec()
	in.Tier = policy.BestEffort
	r.tree.SetPodPlan(pod.UID(), policy.PlanPod(in))
	r.tree.NameContainer(pod.ContainerID(), "main")
	return pod
}

func TestANewContainerWaitsForTheRuntimeHoweverLongItTakes(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addUnmade(policy.PodInput{})
		r.pass(time.Minute)
		assert.True(r, pod.Group().HasShares(1024), "kubelet has finished with a pod that has containers")
		assert.Equal(r, policy.OneCPU, pod.Group().Quota())
		assert.Equal(r, policy.GiB, pod.Container().MemoryLimit())
		assert.True(r, pod.Container().HasShares(2))
		assert.Equal(r, r.v2, pod.Container().Quota() == policy.OneCPU)

		r.tree.ContainerStarted(pod.ContainerID(), "main")
		r.assertOwnLimits(pod)
	})
}

func TestTheRuntimeCanShortenANewContainersPeriodOnV1(t *testing.T) {
	onV1(t, func(r *rig) {
		r.enforce()
		pod := r.addUnmade(policy.PodInput{Kubelet: policy.Kubelet{QuotaPeriod: 50 * time.Millisecond}})
		r.write(pod.Container(), "cpu.cfs_period_us", "50000")
		r.tree.ContainerStarted(pod.ContainerID(), "main")
		assert.Equal(r, "50000", pod.Container().Read(r.quotaFile()))

		r.restrict(pod, share(10))
		assert.EqualValues(r, 20, pod.Group().Quota(), "the smallest quota in so short a period")
		r.assertNoErrors()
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
