package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAPodsWeightIsWrittenOnlyWhereKubeletWillNotPublishIt(t *testing.T) {
	for _, test := range []struct {
		minor   int
		pod     *Pod
		written bool
	}{
		{minor: 30, pod: &Pod{}, written: true},
		{minor: 35, written: true},
		{minor: 35, pod: &Pod{ReadBack: true}}, // by its feature gate
		{minor: 36, pod: &Pod{Running: true}},
		{minor: 38},
		{minor: 0},
		{minor: 0, pod: &Pod{}},
		{minor: 0, pod: &Pod{Running: true}, written: true},
		{minor: 0, pod: &Pod{Running: true, ReadBack: true}},
	} {
		pods := []*Pod{test.pod}
		if test.pod != nil {
			batch, critical := *test.pod, *test.pod
			batch.Labelled = true
			critical.DaemonSet = true
			pods = append(pods, &batch, &critical)
		}
		for _, pod := range pods {
			plan := PlanPod(PodInput{Pod: pod, Tier: BestEffort, Kubelet: Kubelet{ReadsBack: ReadsBackIn(test.minor)}})
			assert.Equal(t, test.written, plan.Pod.Want.Shares != 0, "1.%d, %s: %+v", test.minor, plan.Kind, pod)
		}
	}
}

func nativePod(limits ...Millicores) *Pod {
	pod := &Pod{Labelled: true}
	for _, limit := range limits {
		pod.Containers = append(pod.Containers, Container{Name: limit.String(), ID: limit.String(), Native: Resources{Limit: Amounts{CPU: limit}}})
	}
	return pod
}

func TestKubeletsQuotas(t *testing.T) {
	in := PodInput{Pod: nativePod(2000, 100), Tier: Guaranteed}
	assert.Equal(t, KubeletQuotas{Pod: 210_000, Containers: map[string]QuotaMicros{"2000m": 200_000, "100m": 10_000}}, in.KubeletQuotas())
	in.ExclusiveCPUs = true
	assert.Equal(t, KubeletQuotas{Pod: Unlimited, Containers: map[string]QuotaMicros{"2000m": Unlimited, "100m": 10_000}}, in.KubeletQuotas())
	in.Kubelet.NoQuotas = true
	assert.Equal(t, KubeletQuotas{Pod: Unlimited, Containers: map[string]QuotaMicros{"2000m": Unlimited, "100m": Unlimited}}, in.KubeletQuotas())
}

func TestTheRuntimesQuotaAllowsForRoundingAndShortPeriods(t *testing.T) {
	assert.EqualValues(t, 21_000, PlanPod(PodInput{Pod: nativePod(205, 100)}).RuntimeQuota)
	assert.EqualValues(t, 20_000, PlanPod(PodInput{Pod: nativePod(100), Kubelet: Kubelet{QuotaPeriod: 5 * time.Millisecond}}).RuntimeQuota)
}
