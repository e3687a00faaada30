package daemon_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// limitedService has half a CPU, and the annotation for bursts unless that is empty.
func (r *rig) limitedService(annotation string) *simnode.Pod {
	r.guard.allowBursts()
	spec := simnode.PodSpec{Name: "web", Resources: map[string]string{"cpu": "500m"}}
	if annotation != "" {
		spec.Annotations = map[string]string{"koordinator.sh/cpuBurst": annotation}
	}
	return r.add(policy.KindService, spec)
}

// bursts returns the pod's, and its container's.
func (r *rig) bursts(pod *simnode.Pod) [2]string {
	file := r.file("cpu.cfs_burst_us", "cpu.max.burst")
	return [2]string{pod.Group().Read(file), pod.Container().Read(file)}
}

func TestWhoGetsABurst(t *testing.T) {
	for name, c := range map[string]struct{ setting, annotation, want string }{
		"nobody asks":               {want: "0"},
		"the pod asks":              {annotation: `{"policy":"auto"}`, want: "50000"},
		"for more than is possible": {annotation: `{"policy":"cpuBurstOnly","cpuBurstPercent":1000}`, want: "50000"},
		"for a part":                {annotation: `{"policy":"auto","cpuBurstPercent":40}`, want: "20000"},
		"it names only a size":      {annotation: `{"cpuBurstPercent":40}`, want: "0"},
		"the node gives it":         {setting: "cpu = {burst = true, burst_percent = 50}", want: "25000"},
		"the pod declines":          {setting: "cpu.burst = true", annotation: `{"policy":"none"}`, want: "0"},
	} {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, r *rig) {
				r.start(c.setting)
				web := r.limitedService(c.annotation)
				r.wait(time.Second)
				assert.Equal(t, [2]string{c.want, c.want}, r.bursts(web))
				assert.Empty(t, r.problems())
			})
		})
	}
}

func TestABadBurstAnnotationIsNamed(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.start()
		web := r.limitedService(`{"policy":"Auto"}`)
		r.wait(time.Second)
		assert.Equal(t, [2]string{"0", "0"}, r.bursts(web))
		assert.Contains(t, r.pods()[0].Fault, `the policy "Auto" is not "auto"`)
	})
}

func TestABurstOutlastsARestartButNotAStop(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.SetNodeSLO(`{"cpuBurstStrategy":{"policy":"auto","cpuBurstPercent":1000}}`)
		web := r.limitedService("")
		r.guard.allowPins()
		r.start(koordinator)
		r.restart()
		r.wait(time.Second)
		require.Equal(t, [2]string{"50000", "50000"}, r.bursts(web))

		r.reload(koordinator, "mode = 'observe'")
		assert.Equal(t, [2]string{"0", "0"}, r.bursts(web))
		r.reload(koordinator)
		r.wait(time.Second)
		require.Equal(t, [2]string{"50000", "50000"}, r.bursts(web))
		r.stop()
		assert.Equal(t, [2]string{"0", "0"}, r.bursts(web))
	})
}
