package daemon_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// halfTheNode caps batch at 2000 millicores, less what services use.
var halfTheNode = []string{"cpu.suppress = 'quota'", "cpu.threshold_percent = 50"}

// inEachTier runs a test with batch inside and outside BestEffort.
func inEachTier(t *testing.T, test func(*testing.T, *rig, func(string, int) simnode.PodSpec)) {
	for name, spec := range map[string]func(string, int) simnode.PodSpec{"inside": batchSpec, "outside": outsideSpec} {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, r *rig) { test(t, r, spec) })
		})
	}
}

func TestSharesGoByRequest(t *testing.T) {
	inEachTier(t, func(t *testing.T, r *rig, spec func(string, int) simnode.PodSpec) {
		r.start(halfTheNode...)
		// The middle one is always inside, so that the tiers also meet.
		pods := []*simnode.Pod{
			r.add(policy.KindBatch, spec("one", 100)),
			r.add(policy.KindBatch, batchSpec("two", 200)),
			r.add(policy.KindBatch, spec("five", 500)),
		}
		for _, pod := range pods {
			pod.Burn(flatOut)
		}
		r.wait(settling)

		rates := r.rates(10*time.Second, pods...)
		assert.InEpsilonSlice(t, []float64{250, 500, 1250}, rates, 0.1)
		assert.InEpsilon(t, 2000, rates[0]+rates[1]+rates[2], 0.05)
		assert.Contains(t, r.explain("five"), "Its share of the cap is")
	})
}

func TestWhatOnePodLeavesGoesToTheOthers(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		modest := r.batch("modest")
		modest.Burn(200)
		greedy := r.busyBatch("greedy")
		r.start(halfTheNode...)
		r.wait(settling)
		assert.InEpsilonSlice(t, []float64{200, 1800}, r.rates(5*time.Second, modest, greedy), 0.05)
	})
}

func TestOneBusyPodAmongFiftyGetsTheCap(t *testing.T) {
	inEachTier(t, func(t *testing.T, r *rig, spec func(string, int) simnode.PodSpec) {
		r.start(halfTheNode...)
		pods := r.quietBatch(51, spec)
		wake := func(pod *simnode.Pod) {
			pod.Burn(flatOut)
			r.wait(time.Second)
			rate := r.rates(100*time.Millisecond, pod)[0]
			assert.GreaterOrEqual(t, rate, 1800.0)
			assert.LessOrEqual(t, rate, 2100.0)
			pod.Burn(0)
		}
		wake(pods[0])
		r.wait(time.Minute)
		wake(pods[1])
	})
}

func TestBestEffortIsServedBeforeBatch(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		shell := r.bestEffort("shell")
		shell.Burn(1300)
		r.start(halfTheNode...)
		r.wait(settling)
		assert.InEpsilonSlice(t, []float64{1300, 700}, r.rates(10*time.Second, shell, job), 0.1)

		shell.Burn(flatOut)
		r.wait(settling)
		assert.InEpsilonSlice(t, []float64{1750, float64(floor)}, r.rates(10*time.Second, shell, job), 0.1)
	})
}

func TestACriticalPodIsNeverThrottled(t *testing.T) {
	for _, mode := range []string{"adaptive", "quota", "cpuset"} {
		t.Run(mode, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, r *rig) {
				job := r.busyBatch("job")
				r.start("cpu.suppress = '" + mode + "'")
				// Its cgroups come one by one, as they do on a node.
				cni := r.add(policy.KindCritical, simnode.PodSpec{Name: "cni", DaemonSet: true, StepPause: 150 * time.Millisecond})
				cni.Burn(2500)
				r.wait(settling)

				rates := r.rates(5*time.Second, cni, job)
				assert.InDelta(t, 2500, rates[0], 1)
				assert.LessOrEqual(t, rates[1], 1000.0)
				assert.InDelta(t, 2500, float64(r.status().CPU.Use.Services), 25)
			})
		})
	}
}

func TestAnUnlistedPodIsSparedOnlyForAMoment(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.batch("job")
		r.start()
		r.hold()
		r.wait(settling)
		stray := r.add(policy.KindBestEffort, simnode.PodSpec{Unlisted: true})
		stray.Burn(1000)
		assert.InDelta(t, 1000, r.rate(stray), 1)

		r.wait(2 * time.Second)
		assert.InDelta(t, float64(floor), r.rate(stray), 1)
		assert.Contains(t, r.explain(stray.UID()), "not in the pod list")
	})
}

func TestAnUnlistedPodInASystemNamespaceIsNeverSuppressed(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.start()
		r.hold()
		proxy := r.add(policy.KindCritical, simnode.PodSpec{Name: "proxy", Unlisted: true})
		stray := r.add(policy.KindBestEffort, simnode.PodSpec{Name: "not-system", Unlisted: true})
		r.MakePodLogs("kube-system", proxy)
		r.MakePodLogs("team", stray)
		proxy.Burn(1000)
		stray.Burn(1000)
		r.wait(settling)
		assert.InDeltaSlice(t, []float64{1000, float64(floor)}, r.rates(time.Second, proxy, stray), 1)

		r.restart()
		r.wait(settling)
		assert.InDelta(t, 1000, r.rate(proxy), 1)
	})
}

func TestAnUnlistedPodsLogsCanComeLate(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.start()
		r.hold()
		proxy := r.add(policy.KindBestEffort, simnode.PodSpec{Name: "proxy", Unlisted: true})
		r.wait(3 * time.Second)
		r.MakePodLogs("kube-system", proxy)
		proxy.Burn(1000)
		r.wait(settling)
		assert.InDelta(t, 1000, r.rate(proxy), 1)
	})
}

func TestAHoldKeepsBatchAtItsFloorBesideABusyCriticalPod(t *testing.T) {
	inEachTier(t, func(t *testing.T, r *rig, spec func(string, int) simnode.PodSpec) {
		job := r.add(policy.KindBatch, spec("job", 1000))
		job.Burn(flatOut)
		cni := r.critical("cni")
		cni.Burn(1500)
		r.start()
		r.hold()
		r.wait(time.Second)
		assert.InEpsilonSlice(t, []float64{1500, float64(floor)}, r.rates(5*time.Second, cni, job), 0.02)
	})
}

func TestBatchGivesWayToASpikeAndComesBack(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		web := r.service("web")
		r.start()
		require.InDelta(t, 3000, r.rate(job), 1)

		web.Burn(3400)
		r.wait(300 * time.Millisecond)
		assert.InDelta(t, float64(floor), r.rate(job), 25)
		assert.Contains(t, r.explain(""), "Batch's budget went from")

		web.Burn(0)
		r.wait(time.Minute)
		assert.GreaterOrEqual(t, r.rate(job), 2000.0)
	})
}

func TestAnAlarmRestrictsBatchAheadOfTheTick(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.service("web").Burn(500)
		r.start()
		r.wait(settling + 10*time.Millisecond)
		before := r.status()
		require.Equal(t, "bpf", before.Wait.Source)
		require.Equal(t, 2, job.Container().CPUs().Len())

		r.probes.newest().addWait(100 * time.Millisecond)
		r.wait(time.Millisecond)
		after := r.status()
		assert.Equal(t, before.Ticked, after.Ticked)
		assert.Equal(t, policy.BoundWait, after.CPU.Bound)
		assert.Equal(t, 1, job.Container().CPUs().Len())
		assert.Contains(t, r.explain(""), "made services wait longest is default/job")
		assert.Contains(t, r.explain("web"), "It has waited 100ms in all")
	})
}

func TestPressureStandsInForBPF(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.probes.failure = errors.New("no BTF")
		r.busyBatch("job")
		r.service("web").Burn(500)
		r.start()
		assert.Equal(t, []health.Code{health.NoBPF}, r.problems())
		assert.Equal(t, "pressure", r.status().Wait.Source)
		assert.Contains(t, r.explain("web"), "not measured")

		r.Burstable().SetCPUPressure(0.8)
		r.wait(500 * time.Millisecond)
		assert.Equal(t, policy.BoundWait, r.status().CPU.Bound)

		r.reload("cpu.bpf = false")
		assert.Empty(t, r.problems())
	})
}

func TestTheProbeFollowsTheSetting(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.batch("job")
		r.start()
		r.reload("cpu.bpf = false")
		assert.Zero(t, r.probes.open())

		r.reload()
		assert.Equal(t, 1, r.probes.open())
		assert.Equal(t, 1, r.probes.newest().tracked())
	})
}

func TestANewPodDoesNotLowerTheCapByItsOwnUse(t *testing.T) {
	inEachTier(t, func(t *testing.T, r *rig, spec func(string, int) simnode.PodSpec) {
		r.batch("quiet")
		r.start(halfTheNode...)
		r.wait(10 * time.Millisecond)
		r.add(policy.KindBatch, spec("job", 1000)).Burn(flatOut)
		r.wait(500 * time.Millisecond)
		assert.EqualValues(t, 2000, r.status().CPU.Cap)
	})
}
