package cgroupfs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestNothingIsWrittenBeforeEnforce(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.open()
		pod := r.addBatch()
		r.restrict(pod, share(250))
		r.tree.Scan()
		assert.Zero(r, r.node.Writes())
		assert.NoFileExists(r, r.journalPath())

		r.tree.Enforce(false)
		assert.EqualValues(r, 250, pod.Group().Quota())
	})
}

func TestOwnLimitsComeAndGoWithThePlan(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		pod := r.node.AddPod(simnode.PodSpec{})
		stock := r.stateOf(pod)
		r.enforce()
		r.plan(pod, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
		r.assertOwnLimits(pod)
		assert.Equal(r, unlimitedCPU, pod.Sandbox().Quota())

		r.plan(pod, policy.PodInput{Pod: &policy.Pod{Static: true}, Tier: policy.BestEffort})
		assert.True(r, pod.Group().HasShares(policy.MaxShares))
		stock[pod.Group().Path()+"/"+r.weightFile()] = pod.Group().Read(r.weightFile())
		assert.Equal(r, stock, r.stateOf(pod))
		r.assertNoErrors()
	})
}

func TestARestrictionFallsOnItsPodAlone(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		inside := r.addBatch()
		outside := r.addNativeBatch()
		neighbour := r.node.AddPod(simnode.PodSpec{DaemonSet: true})
		others := r.stateOf(neighbour)

		for _, pod := range []*simnode.Pod{inside, outside} {
			r.restrict(pod, everything())
			assert.EqualValues(r, 250, min(pod.Group().Quota(), pod.Container().Quota()))
			assert.Equal(r, "3", pod.Container().CPUs().String())
			assert.Equal(r, 512*policy.MiB, pod.Group().MemoryLimit())
			if r.v2 {
				assert.Equal(r, 256*policy.MiB, pod.Group().MemoryHigh())
			}
			assert.Equal(r, diskShare(), pod.Container().DiskCap(sda))
		}
		assert.Equal(r, others, r.stateOf(neighbour))
		r.assertNoErrors()
	})
}

func TestALiftedRestrictionLeavesNoTrace(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pods := []*simnode.Pod{r.addBatch(), r.addNativeBatch(), r.node.AddPod(simnode.PodSpec{Unlisted: true})}
		before := r.stateOf(pods...)
		for _, pod := range pods {
			r.restrict(pod, everything())
			r.restrict(pod, policy.Unrestricted())
		}
		assert.Equal(r, before, r.stateOf(pods...))
		r.assertNoErrors()
	})
}

func TestARestrictionNeverLoosensALimit(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		loose := share(2 * policy.OneCPU)
		loose.Bound.Hard = 2 * policy.GiB
		for _, pod := range []*simnode.Pod{r.addBatch(), r.addNativeBatch()} {
			writes := r.node.Writes()
			r.restrict(pod, loose)
			assert.Equal(r, writes, r.node.Writes())
		}
	})
}

func TestTheTreeSaysWhatItHolds(t *testing.T) {
	onV1(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.restrict(pod, everything())
		assert.Equal(r, policy.Limits{Shares: 1024, Quota: 100_000, Memory: policy.GiB}, r.tree.Own(pod.UID()))
		assert.Equal(r, policy.Limits{Shares: 1024, Quota: 25_000, Memory: 512 * policy.MiB}, r.tree.Wanted(pod.UID()))

		containers := r.tree.Containers(pod.UID())
		require.Len(r, containers, 2)
		assert.Equal(r, policy.Limits{CPUs: everything().CPUs}, containers[0].Want, "the sandbox")
		assert.Equal(r, "main", containers[1].Name)
		assert.Equal(r, policy.Limits{Shares: 1024, Quota: 25_000, Memory: policy.GiB}, containers[1].Dir.Limits())

		pod.Delete()
		r.settle()
		assert.Zero(r, r.tree.Own(pod.UID()))
		assert.Zero(r, r.tree.Wanted(pod.UID()))
		assert.Empty(r, r.tree.Containers(pod.UID()))
	})
}
