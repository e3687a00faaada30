package daemon_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

const (
	shortWindow  = "starvation.window = '30s'"
	evictStarved = "starvation.evict = 'always'"
)

// starve adds three pods that request one CPU each, the first with the lowest priority. A service leaves them 600 millicores.
func (r *rig) starve(annotations map[string]string) (pods []*simnode.Pod) {
	for i, name := range []string{"low", "middle", "high"} {
		spec := batchSpec(name, 1000)
		spec.Priority = int32(i)
		spec.Annotations = annotations
		pods = append(pods, r.add(policy.KindBatch, spec))
		pods[i].Burn(1000)
	}
	r.service("web").Burn(3400)
	return pods
}

func evictionsOf(pods []*simnode.Pod) (counts []int) {
	for _, pod := range pods {
		counts = append(counts, pod.Evictions())
	}
	return counts
}

func TestANodeOffersNoRoomWhileItsBatchIsStarved(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.start(shortWindow, "report.batch_capacity = true")
		pods := r.starve(nil)
		r.wait(20 * time.Second)
		assert.False(t, r.status().CPU.Starved)
		r.wait(30 * time.Second)
		require.True(t, r.status().CPU.Starved)
		assert.Equal(t, "its batch is starved of CPU", r.status().Capacity.Closed)
		assert.Contains(t, r.explain("low"), "Batch is starved")
		assert.Equal(t, []int{0, 0, 0}, evictionsOf(pods))

		for _, pod := range pods {
			pod.Delete()
		}
		r.wait(3 * time.Second)
		assert.False(t, r.status().CPU.Starved)
	})
}

func TestStarvedPodsAreEvictedUntilTheRestHaveEnough(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.start(shortWindow, evictStarved, "cpu.suppress = 'off'")
		pods := r.starve(nil)
		r.wait(5 * time.Minute)
		assert.Equal(t, []int{1, 0, 0}, evictionsOf(pods))
		assert.Contains(t, r.explain("low"), "batch is starved of CPU here")
		assert.False(t, r.status().CPU.Starved)
	})
}

func TestAHoldStarvesNobody(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.add(policy.KindBatch, batchSpec("job", 2000))
		job.Burn(2000)
		r.start("starvation.window = '1s'", evictStarved)
		r.hold()
		r.wait(5 * time.Minute)
		r.resume()
		r.wait(time.Minute)
		assert.Zero(t, job.Evictions())
		assert.NotContains(t, r.explain(""), "starved")
	})
}

func TestAPodChoosesItsEvictors(t *testing.T) {
	for allowed, want := range map[string]int{`["BECPUEvict"]`: 1, `["BEMemoryEvict"]`: 0} {
		onV2(t, func(t *testing.T, r *rig) {
			r.start(shortWindow, evictStarved)
			pods := r.starve(map[string]string{"koordinator.sh/eviction-policy": allowed})
			r.wait(time.Minute)
			assert.Equal(t, want, pods[0].Evictions(), allowed)
		})
	}
}

func TestTheNodeSLOEvictsStarvedPodsOnlyWhereKoordletDid(t *testing.T) {
	for _, gate := range []bool{false, true} {
		onV2(t, func(t *testing.T, r *rig) {
			r.SetNodeSLO(`{"resourceUsedThresholdWithBE":{"enable":true,"cpuSuppressPolicy":"cfsQuota",
				"cpuEvictBESatisfactionLowerPercent":20,"cpuEvictBESatisfactionUpperPercent":30,"cpuEvictTimeWindowSeconds":10}}`)
			r.start(koordinator)
			r.visitByKoordlet(gate)
			pods := r.starve(nil)
			r.wait(time.Minute)
			assert.Equal(t, gate, pods[0].Evictions() > 0)
		})
	}
}
