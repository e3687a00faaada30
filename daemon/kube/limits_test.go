package kube

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/policy"
)

func planWithAnnotations(t *testing.T, annotations string) (policy.PodPlan, *policy.Pod) {
	const amounts = `{"ebbd/batch-cpu":"200","ebbd/batch-memory":"64Mi"}`
	text := fmt.Sprintf(`{"metadata":{"annotations":{%s}},"spec":{"containers":[{"name":"c","resources":{"requests":%[2]s,"limits":%[2]s}}]}}`, annotations, amounts)
	pod := decodePods(t, config.Batch{}, FromAPI, text)[0]
	return policy.PlanPod(policy.PodInput{Pod: pod, Tier: policy.BestEffort}), pod
}

func TestALimitAboveTheRequest(t *testing.T) {
	raised := policy.Limits{Shares: 204, Quota: 150_000, Memory: policy.GiB}
	for _, text := range []string{"cpu=1.5,memory=1Gi", " memory = 1Gi , CPU = 1500m, ", `cpu=1500m,memory=1024Mi\r\n`} {
		plan, pod := planWithAnnotations(t, `"limits.ebbd/c":"`+text+`"`)
		assert.Equal(t, raised, plan.Pod.Want, text)
		assert.Equal(t, raised, plan.Containers["c"].Want, text)
		assert.Equal(t, policy.Amounts{CPU: 200, Memory: 64 * policy.MiB}, pod.Claim)
		assert.Empty(t, pod.Fault)
	}
}

func TestAnUnreadableLimitLeavesTheRequest(t *testing.T) {
	for _, text := range []string{"2", "cpu=lots", "cpu=1,cpu=2", "cpu=2;memory=1Gi", "cpu=2,memory=1GB", "mem=1Gi", "cpu="} {
		plan, pod := planWithAnnotations(t, `"limits.ebbd/c":"`+text+`"`)
		assert.Equal(t, policy.Limits{Shares: 204, Quota: 20_000, Memory: 64 * policy.MiB}, plan.Pod.Want, text)
		assert.Contains(t, pod.Fault, "limits.ebbd/c", text)
	}
}

func TestALimitOnThePodFreesItsContainers(t *testing.T) {
	plan, _ := planWithAnnotations(t, `"ebbd/limits":"cpu=1"`)
	assert.Equal(t, policy.Limits{Shares: 204, Quota: 100_000, Memory: 64 * policy.MiB}, plan.Pod.Want)
	assert.Equal(t, policy.Limits{Shares: 204, Quota: policy.Unlimited, Memory: 64 * policy.MiB}, plan.Containers["c"].Want)
}

func TestTheLabelAlwaysMeansBatch(t *testing.T) {
	for metadata, want := range map[string]policy.Kind{
		`,"labels":{"ebbd/batch":"true"}`:                                policy.KindBatch,
		`,"labels":{"ebbd/batch":"true","koordinator.sh/qosClass":"LS"}`: policy.KindBatch,
		`,"labels":{"ebbd/batch":"false"}`:                               policy.KindService,
		`,"annotations":{"limits.ebbd/c":"cpu=1"}`:                       policy.KindService,
	} {
		kind, _ := policy.Classify(decodePods(t, config.Batch{}, FromAPI, podText(metadata, `"cpu":"1"`))[0], policy.Guaranteed)
		assert.Equal(t, want, kind, metadata)
	}
}
