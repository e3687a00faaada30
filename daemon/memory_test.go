package daemon_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func (r *rig) available() policy.Bytes {
	memory, err := r.Host().Memory()
	require.NoError(r.t, err)
	return memory.Available
}

func TestKubeProxyGrowsBesideIdleBatch(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.service("web").Hold(anonymous(6900 * mib))
		proxy := r.critical("kube-proxy")
		sleeper := r.batch("sleeper")
		sleeper.Hold(anonymous(3 * mib))
		r.start()
		require.Less(t, sleeper.Group().MemoryLimit(), gib)

		assert.Equal(t, gib, r.grow(proxy, gib, anonymous))
		assert.Equal(t, noLimit, r.BestEffort().MemoryLimit())
		assert.Zero(t, sleeper.Kills())
	})
}

func TestNeighboursStartBesideAFullTmpfs(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.service("web").Hold(anonymous(5 * gib))
		r.start()
		filler := r.busyBatch("filler")
		r.grow(filler, 4*gib, tmpfs)
		require.Equal(t, 1, filler.Kills())
		require.Greater(t, filler.Held().Tmpfs, 2*gib)
		r.wait(time.Minute)

		neighbours := []*simnode.Pod{r.critical("cni"), r.bestEffort("shell"), r.batch("next")}
		r.wait(time.Second)
		for _, pod := range neighbours {
			assert.Equal(t, 24*mib, r.grow(pod, 24*mib, anonymous), pod.Name())
		}
	})
}

func TestBatchDiesAtItsOwnBound(t *testing.T) {
	cases := map[string]struct {
		spec simnode.PodSpec
		as   func(policy.Bytes) simnode.Memory
	}{
		"inside BestEffort":  {spec: batchSpec("hog", 1000), as: anonymous},
		"outside BestEffort": {spec: outsideSpec("hog", 1000), as: anonymous},
		"by kernel memory":   {spec: batchSpec("hog", 1000), as: kernelMemory},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, r *rig) {
				r.service("web").Hold(anonymous(2 * gib))
				r.critical("cni").Hold(anonymous(gib))
				r.start()
				hog := r.add(policy.KindBatch, c.spec)
				hog.Burn(1000)

				most := r.grow(hog, 8*gib, c.as)
				r.wait(time.Second)
				// The hard bound leaves kubelet's 100 MiB and half the margin of 1 GiB.
				assert.InDelta(t, float64(5*gib-612*mib), float64(most), float64(128*mib))
				assert.Equal(t, 1, hog.Kills())
				assert.Equal(t, 1, r.log.count(`"killed"`, fullName(hog)))
				assert.EqualValues(t, 1, r.counter("ebbd_ends_total", "bound"))
				assert.Equal(t, []string{"KilledByEbbd"}, r.eventsOf(hog))
				assert.Contains(t, r.explain("hog"), "it reached its memory bound")
			})
		})
	}
}

func TestAKillAtTheBatchLimitIsReported(t *testing.T) {
	outgrow := func(t *testing.T, r *rig, job *simnode.Pod) {
		job.Burn(1000)
		r.start()
		assert.Equal(t, 512*mib, r.grow(job, gib, anonymous))
		r.wait(5 * time.Second)
		assert.Equal(t, 1, r.log.count(`"killed"`, fullName(job)))
		assert.EqualValues(t, 1, r.counter("ebbd_ends_total", "limit"))
		assert.Equal(t, []string{"KilledByEbbd"}, r.eventsOf(job))
		assert.Contains(t, r.explain("job"), "the memory limit that its batch resources set")
	}
	t.Run("the pod's", func(t *testing.T) {
		onBothVersions(t, func(t *testing.T, r *rig) {
			job := r.add(policy.KindBatch, limitedSpec("job"))
			job.Container().FailWrites(r.memoryFile(), syscall.EPERM)
			outgrow(t, r, job)
		})
	})
	t.Run("a container's", func(t *testing.T) {
		onBothVersions(t, func(t *testing.T, r *rig) { outgrow(t, r, r.add(policy.KindBatch, limitedSpec("job"))) })
	})
}

func TestAKillAtKubeletsLimitIsNotEbbds(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.start()
		spec := batchSpec("job", 1000)
		spec.Resources = map[string]string{"memory": "256Mi"}
		job := r.add(policy.KindBatch, spec)
		job.Burn(1000)

		r.grow(job, gib, anonymous)
		r.wait(5 * time.Second)
		require.Equal(t, 1, job.Kills())
		assert.Zero(t, r.status().Evictions)
		assert.Empty(t, r.Events())
	})
}

func TestNoBatchIsKilledWhileThereIsRoom(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		web := r.service("web")
		web.Hold(anonymous(4 * gib))
		pods := r.quietBatch(10, batchSpec)
		r.start("memory.evict = 'always'")

		// Each in turn takes nearly all the room, the moment that the one before has given it back.
		for _, pod := range pods[:3] {
			pod.Burn(500)
			assert.Equal(t, 2800*mib, r.grow(pod, 2800*mib, anonymous))
			pod.Hold(anonymous(0))
		}
		web.Hold(anonymous(gib))
		assert.Equal(t, 5800*mib, r.grow(pods[9], 5800*mib, anonymous))
		assert.Zero(t, r.status().Evictions)
	})
}

func TestTheHostsMemoryIsNotBatchsToTake(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.batch("job")
		r.start()
		r.HostHold(5 * gib)
		r.wait(time.Second)
		assert.Equal(t, 3*gib-612*mib, job.Group().MemoryLimit())
	})
}

func TestKernelMemoryCountsAsHeld(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		web := r.service("web")
		job := r.batch("job")
		job.Hold(simnode.Memory{Anonymous: 10 * mib, Kernel: gib})
		r.start()

		r.grow(web, 6900*mib, anonymous)
		r.wait(5 * time.Second)
		assert.Equal(t, gib+10*mib, r.status().Memory.Batch.Held())
		assert.Greater(t, job.Group().MemoryLimit(), gib+10*mib)
		assert.Less(t, job.Group().MemoryLimit(), gib+128*mib)
		assert.Zero(t, job.Kills())
		assert.NotContains(t, r.problems(), health.OverLimit)
	})
}

func TestARefusedBoundIsAProblem(t *testing.T) {
	onNode(t, simnode.Options{}, func(t *testing.T, r *rig) {
		r.service("web").Hold(anonymous(5 * gib))
		job := r.batch("job")
		job.Group().FailWrites(r.memoryFile(), syscall.EBUSY)
		r.start()
		r.wait(time.Second)
		assert.Equal(t, []health.Code{health.OverLimit}, r.problems())
		assert.Contains(t, r.explain("job"), "A limit is not in force")

		job.Group().FailWrites(r.memoryFile(), nil)
		r.wait(2 * time.Second)
		assert.Empty(t, r.problems())
		assert.Less(t, job.Group().MemoryLimit(), 3*gib)
	})
}

func TestALimitBelowUseIsPutOff(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.add(policy.KindBatch, limitedSpec("job"))
		job.Hold(kernelMemory(gib))
		r.start()
		r.wait(time.Second)
		assert.Equal(t, []health.Code{health.OverLimit}, r.problems())
		assert.Zero(t, job.Kills())

		job.Hold(kernelMemory(100 * mib))
		r.wait(2 * time.Second)
		assert.Empty(t, r.problems())
		assert.Equal(t, 512*mib, job.Group().MemoryLimit())
	})
}

func TestBoundsGoWhenRoomComesBack(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		web := r.service("web")
		web.Hold(anonymous(5 * gib))
		job := r.batch("job")
		r.start()
		require.Less(t, job.Group().MemoryLimit(), r.available())
		assert.Contains(t, r.explain("job"), "Its memory is bounded at")

		web.Delete()
		r.wait(time.Second)
		assert.Equal(t, noLimit, job.Group().MemoryLimit())
		assert.Equal(t, noLimit, job.Group().MemoryHigh())
	})
}
