package daemon_test

import (
	"fmt"
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon"
	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

const observe = "mode = 'observe'"

func TestAReloadTakesEffectUnlessItIsBad(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start()
		r.reload(halfTheNode...)
		r.wait(2 * time.Second)
		assert.InDelta(t, 2000, r.rate(job), 50)

		r.reload("cpu.threshold_percent = 200")
		r.wait(2 * time.Second)
		assert.InDelta(t, 2000, r.rate(job), 50)
		assert.Equal(t, []health.Code{health.ReloadRejected}, r.problems())
		entries := ask[[]config.Entry](r, control.Request{Verb: "config"})
		assert.Contains(t, entries, config.Entry{Key: "cpu.threshold_percent", Value: 50, Origin: r.options.ConfigPath})

		r.reload("cpu.suppress = 'off'")
		r.wait(time.Second)
		assert.InDelta(t, float64(flatOut), r.rate(job), 1)
		assert.Empty(t, r.problems())
	})
}

func TestAStartWithABadFileRunsOnTheLastGoodSettings(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.writeSettings([]string{"nonsense"})
		_, err := daemon.New(r.options, daemon.Environment{})
		require.ErrorContains(t, err, "ebbd.toml")

		job := r.busyBatch("job")
		r.start(halfTheNode...)
		r.stop()
		r.start("nonsense")
		r.wait(settling)
		assert.InDelta(t, 2000, r.rate(job), 50)
		assert.Equal(t, []health.Code{health.ReloadRejected}, r.problems())

		r.reload()
		assert.Empty(t, r.problems())
	})
}

func TestANewMarkerMakesAPodBatchAndBack(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.add(policy.KindBatch, simnode.PodSpec{
			Name:     "job",
			Labels:   map[string]string{"tier": "batch"},
			Requests: map[string]string{"cpu": "1"},
		})
		job.Burn(flatOut)
		r.start()
		r.hold()
		r.reload("batch.labels = ['tier=batch']")
		r.wait(time.Second)
		assert.Equal(t, floor, job.Group().Quota())

		r.reload()
		r.wait(time.Second)
		assert.Equal(t, noQuota, job.Group().Quota())
		assert.True(t, job.Group().HasShares(policy.OneCPU.Shares()))
	})
}

func TestObservingWritesNothing(t *testing.T) {
	starts := map[string]func(*rig){
		"observe mode": func(r *rig) { r.start(observe, evictAlways, advertise) },
		"dry run": func(r *rig) {
			r.options.DryRun = true
			r.start(evictAlways, advertise)
		},
	}
	for name, start := range starts {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, r *rig) {
				first, _ := r.twoVictims()
				first.Burn(flatOut)
				start(r)
				r.annotateOrder("hold")
				r.squeeze()
				r.wait(70 * time.Second)
				status := r.status()
				assert.Equal(t, "observe", status.Mode)
				assert.Equal(t, floor, status.CPU.Cap)
				assert.Contains(t, r.explain("first"), "Would have evicted it")

				r.stop()
				assert.Zero(t, r.Writes())
				assert.Zero(t, first.Evictions())
				assert.NotContains(t, r.Capacity(), batchCPU)
			})
		})
	}
}

func TestObserveModeLiftsWhatWasEnforcedButADryRunDoesNot(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start()
		r.hold()
		r.wait(time.Second)

		r.options.DryRun = true
		r.restart()
		r.wait(settling)
		assert.Equal(t, floor, job.Group().Quota())

		r.options.DryRun = false
		r.writeSettings([]string{observe})
		r.restart()
		assert.Equal(t, noQuota, job.Group().Quota())

		r.reload()
		r.wait(time.Second)
		assert.Equal(t, floor, job.Group().Quota())

		r.reload(observe)
		assert.Equal(t, noQuota, job.Group().Quota())
	})
}

func TestATakenMetricsPortIsAProblem(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	onV2(t, func(t *testing.T, r *rig) {
		r.start(fmt.Sprintf("metrics.address = %q", taken.Addr()))
		assert.Equal(t, []health.Code{health.MetricsFailing}, r.problems())

		r.reload()
		assert.Empty(t, r.problems())
	})
}
