package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestClassify(t *testing.T) {
	asks := []Container{{Batch: both(100, 0)}}
	for name, test := range map[string]struct {
		pod  *Pod
		tier Tier
		want Kind
	}{
		"by path":                 {tier: BestEffort, want: KindBestEffort},
		"unknown elsewhere":       {tier: Guaranteed, want: KindService},
		"by resource":             {pod: &Pod{Containers: asks}, tier: Burstable, want: KindBatch},
		"by label":                {pod: &Pod{Class: "BE"}, tier: Guaranteed, want: KindBatch},
		"by marker":               {pod: &Pod{Marker: MarkedBatch}, tier: Burstable, want: KindBatch},
		"class wins":              {pod: &Pod{Class: "LS", Marker: MarkedBatch, Containers: asks}, tier: Burstable, want: KindService},
		"another marker wins":     {pod: &Pod{Marker: MarkedOther, Containers: asks}, tier: BestEffort, want: KindBestEffort},
		"kube-proxy":              {pod: &Pod{Priority: 2_000_001_000}, tier: BestEffort, want: KindCritical},
		"static without requests": {pod: &Pod{Static: true}, tier: BestEffort, want: KindCritical},
		"DaemonSet":               {pod: &Pod{DaemonSet: true}, tier: BestEffort, want: KindCritical},
		"DaemonSet with requests": {pod: &Pod{DaemonSet: true}, tier: Burstable, want: KindService},
		"DaemonSet of batch":      {pod: &Pod{DaemonSet: true, Class: "BE"}, tier: BestEffort, want: KindBatch},
	} {
		kind, _ := Classify(test.pod, test.tier)
		assert.Equal(t, test.want, kind, name)
	}
}
