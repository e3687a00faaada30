package daemon_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// heldBack returns the seconds of each restraint that has any, by "resource cause".
func (r *rig) heldBack() map[string]float64 {
	seconds := map[string]float64{}
	for _, held := range r.status().Savings.HeldBack {
		if held.Time > 0 {
			seconds[string(held.Resource)+" "+string(held.Cause)] = held.Time.Seconds()
		}
	}
	return seconds
}

func TestSavingsAreWhatBatchUsed(t *testing.T) {
	inEachTier(t, func(t *testing.T, r *rig, spec func(string, int) simnode.PodSpec) {
		r.start()
		r.service("web").Burn(500)
		r.bestEffort("shell").Burn(500)
		long, short := r.add(policy.KindBatch, spec("long", 1000)), r.add(policy.KindBatch, spec("short", 1000))
		long.Burn(1000)
		long.Hold(anonymous(gib))
		short.Burn(500)
		r.wait(20 * time.Second)
		short.Burn(0)
		r.wait(80 * time.Second)
		short.Delete()

		savings := r.status().Savings
		assert.InDelta(t, 100+10, savings.Batch.CPUSeconds, 1.5)
		assert.InEpsilon(t, 100*float64(gib), savings.Batch.MemoryByteSeconds, 0.03)
		assert.Equal(t, savings.Batch, savings.Namespaces[simnode.Namespace])
	})
}

func TestObserveModeCountsWhatCouldHaveBeenUsed(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.service("web").Burn(1000)
		r.add(policy.KindBatch, batchSpec("typo", 8)).Burn(flatOut)
		r.start("mode = 'observe'", "cpu.suppress = 'quota'")
		r.wait(time.Minute)
		before := r.status().Savings.Idle
		r.wait(100 * time.Second)
		assert.InDelta(t, 100*(4*0.6-1), r.status().Savings.Idle.CPUSeconds-before.CPUSeconds, 3)
		assert.Empty(t, r.heldBack())
		assert.Empty(t, r.Events())
	})
}

func TestTimeHeldBackIsCountedByResourceAndCause(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		web, job := r.service("web"), r.batch("job")
		job.Burn(100)
		r.start(gigabit)
		r.hold()
		r.wait(time.Minute)
		assert.Empty(t, r.heldBack(), "it wants less than it may have")

		job.Burn(flatOut)
		r.wait(time.Minute)
		assert.InDeltaMapValues(t, map[string]float64{"cpu hold": 60}, r.heldBack(), 2)

		job.Burn(100)
		r.resume()
		r.fillDisk(job, web)
		r.fillLink(job)
		r.wait(time.Minute)
		assert.InDeltaMapValues(t, map[string]float64{"cpu hold": 60, "disk wait": 60, "network demand": 60}, r.heldBack(), 8)
	})
}

func TestAStallAtTheMemoryBoundCountsAsHeldBack(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.service("web").Hold(anonymous(4 * gib))
		hog := r.batch("hog")
		hog.Burn(500)
		r.start()
		r.grow(hog, 3*gib+100*mib, anonymous)
		r.wait(10 * time.Second)
		assert.Greater(t, r.heldBack()["memory demand"], 5.0)
	})
}

func TestOwnersHearOfHoldsAndMistakesAtALimitedRate(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		web, sleeper := r.service("web"), r.add(policy.KindBatch, limitedSpec("sleeper"))
		spec := limitedSpec("typo")
		spec.Resources[batchCPU] = "8"
		typo := r.add(policy.KindBatch, spec)
		web.Burn(1000)
		var busy []*simnode.Pod
		for range 10 {
			pod := r.add(policy.KindBatch, limitedSpec(""))
			pod.Burn(flatOut)
			busy = append(busy, pod)
		}
		r.start()
		r.hold()
		r.wait(25 * time.Second)
		require.Len(t, r.Events(), 1, "a short hold is no news")
		assert.Contains(t, r.Events()[0].Message, "for 8 CPUs write 8000")

		r.wait(40 * time.Second)
		assert.InDelta(t, 5, len(r.Events()), 1)
		assert.Regexp(t, `\(cpu: an operator has put batch on hold\). It can have at most 25m of CPU now, of the 250m`, r.Events()[2].Message)
		r.wait(40 * time.Minute)
		for _, pod := range busy {
			assert.Equal(t, []string{"HeldBackByEbbd", "HeldBackByEbbd"}, r.eventsOf(pod))
		}
		assert.Equal(t, []string{"SuspectBatchSpec"}, r.eventsOf(typo))
		for _, pod := range []*simnode.Pod{web, sleeper} {
			assert.Empty(t, r.eventsOf(pod), pod.Name())
		}

		r.reload("report.advice = false")
		told := len(r.Events())
		r.wait(40 * time.Minute)
		assert.Len(t, r.Events(), told)
	})
}
