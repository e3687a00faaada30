package cgroupfs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestQuotasMoveInTheOrderThatV1Needs(t *testing.T) {
	onV1(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		for _, quota := range []policy.Millicores{250, 700, 10, unlimitedCPU} {
			r.restrict(pod, share(quota))
			assert.Equal(r, min(quota, policy.OneCPU), pod.Group().Quota())
			assert.Equal(r, min(quota, policy.OneCPU), pod.Container().Quota())
		}
		r.assertNoErrors()
	})
}

func TestAShareIsOneWriteOnV2(t *testing.T) {
	onV2(t, func(r *rig) {
		r.enforce()
		for _, pod := range []*simnode.Pod{r.addBatch(), r.addNativeBatch()} {
			writes := r.node.Writes()
			r.restrict(pod, share(250))
			assert.EqualValues(r, 250, pod.Group().Quota())
			assert.Equal(r, writes+1, r.node.Writes())
		}
	})
}

func TestTheRuntimeCanStillWriteItsQuotaOnV1(t *testing.T) {
	onV1(t, func(r *rig) {
		r.enforce()
		pod := r.addNativeBatch()
		r.restrict(pod, share(250))
		assert.Equal(r, policy.OneCPU, pod.Group().Quota())
		assert.EqualValues(r, 250, pod.Container().Quota())

		r.write(pod.Container(), r.quotaFile(), "100000")
		r.settle()
		assert.EqualValues(r, 250, pod.Container().Quota())
		r.assertNoErrors()
	})
}

func TestAnotherAgentsQuotaIsTakenInHandOnV1(t *testing.T) {
	onV1(t, func(r *rig) {
		pod := r.node.AddPod(simnode.PodSpec{Unlisted: true})
		r.write(pod.Container(), r.quotaFile(), "80000")
		r.open()
		r.tree.Enforce(false)
		r.restrict(pod, share(250))
		r.pass(time.Second)
		assert.EqualValues(r, 250, pod.Group().Quota())
		assert.Empty(r, r.tree.Failures())

		r.restrict(pod, policy.Unrestricted())
		assert.EqualValues(r, 800, pod.Container().Quota())
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, unlimitedCPU, pod.Container().Quota())
	})
}

func TestAQuotaKeepsToThePeriodThatItFinds(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.node.AddPod(simnode.PodSpec{})
		r.restrict(pod, share(500))
		r.write(pod.Group(), r.byVersion("cpu.cfs_period_us", "cpu.max"), r.byVersion("50000", "50000 50000"))
		r.settle()
		assert.Equal(r, r.byVersion("25000", "25000 50000"), pod.Group().Read(r.quotaFile()))
	})
}

func TestABurstAllowanceMakesWayForAShare(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.write(pod.Group(), r.byVersion("cpu.cfs_burst_us", "cpu.max.burst"), "50000")
		r.restrict(pod, share(250))
		assert.EqualValues(r, 250, pod.Group().Quota())
		r.assertNoErrors()
	})
}
