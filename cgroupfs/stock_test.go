package cgroupfs_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func (r *rig) resize(pod *simnode.Pod, limit policy.Bytes) {
	for _, g := range []simnode.Group{pod.Group(), pod.Container()} {
		r.write(g, r.memoryFile(), fmt.Sprint(int64(limit)))
	}
	r.settle()
}

func TestAResizeThatIsNotInTheListYetIsReportedAndStays(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addNativeBatch()
		r.restrict(pod, everything())
		r.restrict(pod, policy.Unrestricted())
		assert.Empty(r, r.reported(cgroupfs.PodResized), "ebbd's own writes")

		r.resize(pod, 2*policy.GiB)
		assert.NotEmpty(r, r.reported(cgroupfs.PodResized))
		assert.Equal(r, 2*policy.GiB, pod.Group().MemoryLimit())
		assert.Equal(r, 2*policy.GiB, pod.Container().MemoryLimit())
	})
}

func TestAnUndoToAnOutdatedLimitIsPutRight(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addNativeBatch()
		r.restrict(pod, boundAt(512*policy.MiB))
		r.resize(pod, 2*policy.GiB)
		r.restrict(pod, policy.Unrestricted())
		assert.Equal(r, policy.GiB, pod.Group().MemoryLimit())

		resized := nativeBatchSpec()
		resized.Containers[0].Native.Limit.Memory = 2 * policy.GiB
		r.plan(pod, policy.PodInput{Pod: resized, Tier: policy.Guaranteed})
		assert.Equal(r, 2*policy.GiB, pod.Group().MemoryLimit())
	})
}

func TestKubeletsLimitsAreKnownAfterARestartWithNoList(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addNativeBatch()
		own := r.stateOf(pod)
		r.enforce()
		r.restrict(pod, everything())
		r.restrict(pod, policy.Unrestricted())
		assert.Equal(r, own, r.stateOf(pod))
	})
}

func TestWithKubeletsQuotasOffNoneIsLeft(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.node.AddPod(simnode.PodSpec{Requests: nativeResources})
		r.plan(pod, policy.PodInput{Pod: nativeBatchSpec(), Tier: policy.Burstable, Kubelet: policy.Kubelet{NoQuotas: true}})
		assert.Equal(r, unlimitedCPU, pod.Container().Quota())
		r.restrict(pod, share(250))
		assert.EqualValues(r, 250, min(pod.Group().Quota(), pod.Container().Quota()))

		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, unlimitedCPU, pod.Group().Quota())
		assert.Equal(r, unlimitedCPU, pod.Container().Quota())
	})
}

func TestKubeletsSoftLimitIsNeverLoosenedAndComesBack(t *testing.T) {
	softAt := func(limit policy.Bytes) policy.Restriction {
		restriction := policy.Unrestricted()
		restriction.Bound.Soft = limit * policy.MiB
		return restriction
	}
	onV2(t, func(r *rig) {
		r.enforce()
		pod := r.addNativeBatch()
		kubeletSets := func(limit policy.Bytes) {
			r.write(pod.Group(), "memory.high", fmt.Sprint(int64(limit*policy.MiB)))
			r.settle()
		}
		expect := func(limit policy.Bytes) {
			r.Helper()
			assert.Equal(r, limit*policy.MiB, pod.Group().MemoryHigh())
		}

		kubeletSets(600)
		r.restrict(pod, softAt(700))
		expect(600)
		kubeletSets(900)
		expect(700)
		kubeletSets(800)
		expect(700)
		r.restrict(pod, softAt(850))
		expect(800)
		r.restrict(pod, softAt(400))
		expect(400)
		r.restore(cgroupfs.RestoreSuppression)
		expect(800)
	})
}

func TestCrunsInnerGroupShowsItsContainersLimits(t *testing.T) {
	for _, v2 := range []bool{false, true} {
		onNode(t, fmt.Sprint("v2 ", v2), simnode.Options{V2: v2, Systemd: true}, func(r *rig) {
			early := r.node.AddPod(simnode.PodSpec{})
			inners := []simnode.Group{early.Container().Nest("container")}
			others := early.Container().Nest("init.scope")
			r.enforce()
			r.plan(early, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
			late := r.addBatch()
			inners = append(inners, late.Container().Nest("container"))
			if v2 {
				inners[1].HideFile("cpu.max")
				r.pass(time.Second)
				inners[1].ShowFile("cpu.max")
				r.tree.Scan()
			}
			r.restrict(late, share(250))
			r.restrict(late, policy.Unrestricted())
			for _, inner := range inners {
				assert.Equal(r, policy.OneCPU, inner.Quota())
				assert.Equal(r, v2, inner.MemoryLimit() == policy.GiB)
			}
			assert.Equal(r, unlimitedCPU, others.Quota())
			r.assertNoErrors()

			r.restore(cgroupfs.RestoreAll)
			for _, inner := range inners {
				assert.Equal(r, unlimitedCPU, inner.Quota())
				assert.Equal(r, unlimitedMemory, inner.MemoryLimit())
			}
		})
	}
}
