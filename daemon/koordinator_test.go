package daemon_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

const koordinator = "koordinator.enable = true"

func (r *rig) setThreshold(percent int) {
	const spec = `{"resourceUsedThresholdWithBE":{"enable":true,"cpuSuppressPolicy":"cfsQuota","cpuSuppressThresholdPercent":%d}}`
	r.SetNodeSLO(fmt.Sprintf(spec, percent))
	r.wait(2 * time.Second)
}

func TestABadNodeSLOIsRejectedOnlyWhileKoordinatorIsOn(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start(koordinator)
		r.setThreshold(50)
		assert.InDelta(t, 2000, r.rate(job), 50)

		r.setThreshold(500)
		require.Contains(t, r.problems(), health.ReloadRejected)
		assert.InDelta(t, 2000, r.rate(job), 50)

		r.reload()
		assert.Empty(t, r.problems())
		assert.Equal(t, policy.SuppressAdaptive, r.status().CPU.Suppress)
	})
}

func TestTheNodeSLOOutlastsARestartWithoutTheAPIServer(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start(koordinator)
		r.setThreshold(25)
		r.SetAPIDown(true)
		r.restart()
		r.wait(settling)
		assert.InDelta(t, 1000, r.rate(job), 50)
	})
}

func TestAPinnedPodsSpikeDoesNotCountAgainstBatch(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.guard.allowPins()
		job := r.busyBatch("job")
		r.start(koordinator)
		pinned := r.add(policy.KindService, simnode.PodSpec{
			Name:        "pinned",
			Resources:   map[string]string{"cpu": "2", "memory": "1Gi"},
			Labels:      map[string]string{"koordinator.sh/qosClass": "LSR"},
			Annotations: map[string]string{"scheduling.koordinator.sh/resource-status": `{"cpuset":"0-1"}`},
		})
		r.wait(30 * time.Second)
		require.Equal(t, "0-1", pinned.Container().CPUs().String())
		require.Equal(t, "2-3", job.Container().CPUs().String())

		pinned.Burn(2000)
		assert.InEpsilonSlice(t, []float64{2000, 2000}, r.rates(2*time.Second, pinned, job), 0.01)
	})
}

func TestEbbdStandsBackWhileKoordletRuns(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.add(policy.KindBatch, limitedSpec("job"))
		job.Burn(flatOut)
		r.start()
		r.hold()
		r.setKoordlet(4242)
		r.wait(settling)
		assert.Equal(t, []health.Code{health.Rival, health.OrderIneffective}, r.problems())
		assert.Equal(t, noQuota, job.Group().Quota())
		assert.Equal(t, noQuota, job.Container().Quota())
		writes := r.Writes()
		r.wait(70 * time.Second)
		assert.Equal(t, writes, r.Writes())

		// What koordlet leaves behind is on the root, which kube-proxy shares.
		require.NoError(t, r.BestEffort().Write(r.quotaFile(), "50000"))
		r.setKoordlet(0)
		r.wait(settling)
		assert.Empty(t, r.problems())
		assert.Equal(t, noQuota, r.BestEffort().Quota())
		assert.InDelta(t, float64(floor), r.rate(job), 5)
	})
}
