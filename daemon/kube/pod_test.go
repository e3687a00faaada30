package kube

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/policy"
)

func TestQuantities(t *testing.T) {
	for text, want := range map[Quantity]int64{
		"": 0, "4k": 4000, "1500m": 2, "2000m": 2, "0.5": 1, ".5": 1, "5.": 5, "+1": 1, "-3": 0,
		"1e3": 1000, "1E3": 1000, "12e-1": 2, "1e+2": 100,
		"1E": 1e18, "1Ki": 1024, "1.5Gi": 3 << 29, "100n": 1, "5u": 1, "0": 0, "0e999": 0, "1e-999999": 1,
		"9223372036854775806": 9223372036854775806, "8Ei": policy.Unlimited, "1e999999": policy.Unlimited,
	} {
		have, err := text.Value()
		require.NoError(t, err, text)
		assert.Equal(t, want, have, text)
	}
	for _, text := range []Quantity{"1K", "Mi", ".", "1.2.3", "1e", "1 Gi", "--1", "0x10", "1e1.5", Quantity(strings.Repeat("9", 200))} {
		_, err := text.Value()
		assert.Error(t, err, text)
	}
}

func FuzzQuantity(f *testing.F) {
	for _, seed := range []string{"1.5Gi", "1e-3", "+.5m", "-"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		value, err1 := Quantity(text).Value()
		milli, err2 := Quantity(text).Milli()
		require.Equal(t, err1 == nil, err2 == nil)
		require.GreaterOrEqual(t, value, int64(0))
		if milli < policy.Unlimited-1000 {
			require.Equal(t, value, (milli+999)/1000)
		}
	})
}

func decodePods(t testing.TB, batch config.Batch, source Source, items ...string) []*policy.Pod {
	pods, err := decodeList(strings.NewReader(`{"kind":"PodList","items":[`+strings.Join(items, ",")+`]}`),
		func(o *podObject) *policy.Pod { return o.toPod(batch, source, nil) })
	require.NoError(t, err)
	return pods.items
}

func podText(metadata, limits string) string {
	return fmt.Sprintf(`{"metadata":{"uid":"u"%s},"spec":{"containers":[{"name":"c","resources":{"limits":{%s}}}]}}`, metadata, limits)
}

func TestOneMalformedPodHidesNoOther(t *testing.T) {
	pods := decodePods(t, config.Batch{}, FromKubelet,
		`{"metadata":{"uid":"a","labels":7},"spec":{"priority":"high"}}`,
		podText("", `"kubernetes.io/batch-cpu":"lots","kubernetes.io/batch-memory":1024`),
		podText(`,"annotations":{"node.koordinator.sh/extended-resource-spec":"{","koordinator.sh/eviction-policy":"?"}`, ""),
		`null`, podText("", `"kubernetes.io/batch-cpu":"1k"`))
	require.Len(t, pods, 5)
	assert.Contains(t, pods[0].Fault, "metadata.labels")
	assert.Contains(t, pods[1].Fault, `"lots" is not a quantity`)
	assert.EqualValues(t, 1024, pods[1].Containers[0].Batch.Limit.Memory)
	assert.True(t, pods[2].RefusesEviction)
	assert.Empty(t, pods[4].Fault)
	assert.EqualValues(t, 1000, pods[4].Containers[0].Batch.Limit.CPU)
}

func TestOnlyKubeletSaysWhichPodsAreStatic(t *testing.T) {
	text := podText(`,"annotations":{"kubernetes.io/config.source":"file"}`, "")
	assert.True(t, decodePods(t, config.Batch{}, FromKubelet, text)[0].Static)
	assert.False(t, decodePods(t, config.Batch{}, FromAPI, text)[0].Static)
}

func TestWhatIsKeptOfAPod(t *testing.T) {
	pod := decodePods(t, config.Batch{}, FromAPI, `{
		"metadata": {
			"uid": "mirror", "namespace": "ns", "name": "p", "deletionTimestamp": "2026-01-01T00:00:00Z",
			"labels": {"koordinator.sh/qosClass": "BE"},
			"annotations": {"kubernetes.io/config.mirror": "hash"},
			"ownerReferences": [{"kind": "DaemonSet"}, {"kind": "Node"}]},
		"spec": {
			"priority": 5, "overhead": {"cpu": "10m", "memory": null},
			"initContainers": [{"name": "init"}, {"name": "side", "restartPolicy": "Always"}],
			"containers": [{"name": "main", "resources": {"requests": {"kubernetes.io/batch-cpu": 500}}}]},
		"status": {"phase": "Failed", "containerStatuses": [{"name": "main", "containerID": "containerd://abc"}]}}`)[0]
	batch := policy.Amounts{CPU: 500}
	assert.Equal(t, &policy.Pod{
		UID: "hash", Namespace: "ns", Name: "p", Class: "BE", Priority: 5,
		Static: true, Mirror: true, DaemonSet: true, Finished: true, Terminating: true,
		Containers: []policy.Container{
			{Name: "init", Role: policy.Init},
			{Name: "side", Role: policy.Sidecar},
			{Name: "main", ID: "abc", Batch: policy.Resources{Request: batch}},
		},
		Overhead:         policy.Amounts{CPU: 10},
		KoordinatorClaim: batch,
	}, pod)
}

func TestAHugePodIsLimitedAsAWhole(t *testing.T) {
	container := `{"name":"c","resources":{"requests":{"kubernetes.io/batch-cpu":"1"},"limits":{"kubernetes.io/batch-cpu":"1"}}}`
	pod := decodePods(t, config.Batch{}, FromAPI, `{"spec":{"containers":[`+strings.Repeat(container+",", 4999)+container+`]}}`)[0]
	assert.Len(t, pod.Containers, 1)
	assert.EqualValues(t, 5000, pod.KoordinatorClaim.CPU)
	assert.EqualValues(t, 500_000, policy.PlanPod(policy.PodInput{Pod: pod, Tier: policy.BestEffort}).Pod.Want.Quota)
}

func TestTheLargestPodThatCanBeCreatedHidesNoOther(t *testing.T) {
	t.Parallel()
	huge := `{"spec":{"containers":[{"args":["` + strings.Repeat(`\u003c`, 3<<20) + `"]}]}}`
	assert.Len(t, decodePods(t, config.Batch{}, FromAPI, huge, huge, podText("", "")), 3)
}

func TestTheDocumentedRecipes(t *testing.T) {
	text, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	for system, pod := range map[string]struct{ annotation, class, limits string }{
		"Volcano": {
			annotation: "volcano.sh/qos-level",
			class:      "BE",
			limits:     `"kubernetes.io/batch-cpu":"2k","kubernetes.io/batch-memory":"1Gi"`,
		},
		"Katalyst": {
			annotation: "katalyst.kubewharf.io/qos_level",
			class:      "reclaimed_cores",
			limits: `"resource.katalyst.kubewharf.io/reclaimed_millicpu":"2k",
				"resource.katalyst.kubewharf.io/reclaimed_memory":"1Gi"`,
		},
		"Crane": {annotation: "none", limits: `"gocrane.io/cpu":"2","gocrane.io/memory":"1Gi"`},
		"Caelus": {
			annotation: "mixer.kubernetes.io/app-class",
			class:      "greedy",
			limits:     `"mixer.kubernetes.io/ext-cpu":"2000","mixer.kubernetes.io/ext-memory":"1Gi"`,
		},
	} {
		recipe := regexp.MustCompile("(?s)```toml\n# " + system + "\n(.*?)```").FindSubmatch(text)
		require.NotNil(t, recipe, system)
		settings, err := config.Default().With(system, string(recipe[1]))
		require.NoError(t, err)
		plan := func(batch config.Batch, class, limits string) policy.PodPlan {
			spec := decodePods(t, batch, FromAPI, podText(fmt.Sprintf(`,"annotations":{%q:%q}`, pod.annotation, class), limits))[0]
			return policy.PlanPod(policy.PodInput{Pod: spec, Tier: policy.BestEffort})
		}
		assert.Equal(t, policy.Limits{Shares: 2, Quota: 200_000, Memory: policy.GiB}, plan(settings.Batch, pod.class, pod.limits).Pod.Want, system)
		assert.Equal(t, policy.KindBestEffort, plan(config.Batch{}, pod.class, "").Kind, "none is on by default")
		if system != "Crane" {
			assert.Equal(t, policy.KindBatch, plan(settings.Batch, pod.class, "").Kind, system)
			assert.Equal(t, policy.KindBestEffort, plan(settings.Batch, "LS", pod.limits).Kind, system)
		}
	}
}

func FuzzAnnotations(f *testing.F) {
	f.Add(`{"containers":{"c":{"limits":{"kubernetes.io/batch-cpu":"9E"}}}}`,
		`{"cpuset":"0-3","numaNodeResources":[{"node":-1,"resources":{"cpu":"1"}}]}`, `["BEMemoryEvict"]`)
	f.Fuzz(func(t *testing.T, resources, status, eviction string) {
		annotations, err := json.Marshal(map[string]string{
			"node.koordinator.sh/extended-resource-spec": resources,
			"scheduling.koordinator.sh/resource-status":  status,
			"koordinator.sh/eviction-policy":             eviction,
		})
		require.NoError(t, err)
		pod := decodePods(t, config.Batch{}, FromAPI, podText(`,"annotations":`+string(annotations), `"cpu":"1","memory":"1Gi"`))[0]
		plan := policy.PlanPod(policy.PodInput{Pod: pod, Tier: policy.Burstable})
		require.Zero(t, pod.Claim)
		require.True(t, plan.Pod.Want.Quota <= 100_000 && plan.Pod.Want.Memory <= policy.GiB && plan.Pod.Want.Shares <= policy.MinShares, plan.Pod)
	})
}

func FuzzPodList(f *testing.F) {
	f.Add(`{"metadata":{"resourceVersion":"1"},"items":[` + podText("", `"kubernetes.io/batch-cpu":"1"`) + `]}`)
	for _, resize := range resizes {
		f.Add(`{"items":[` + resize.text() + `]}`)
	}
	f.Add(`{"items":[` + podLevelText(large, `"observedGeneration":2,`+pending) + "," + claimingText(small, "", "Burstable") + `]}`)
	f.Fuzz(func(t *testing.T, text string) {
		pods, err := decodeList(strings.NewReader(text), func(o *podObject) *policy.Pod { return o.toPod(config.Batch{}, FromKubelet, nil) })
		require.True(t, err == nil || pods.items == nil)
		for _, pod := range pods.items {
			require.NotEmpty(t, policy.PlanPod(policy.PodInput{Pod: pod, Tier: policy.BestEffort}).Reasons)
		}
	})
}
