package kube

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/policy"
)

// sized has as many MiB as millicores.
func sized(request, limit int64) policy.Resources {
	return policy.Resources{Request: both(request), Limit: both(limit)}
}

func both(amount int64) policy.Amounts {
	return policy.Amounts{CPU: policy.Millicores(amount), Memory: policy.Bytes(amount) * policy.MiB}
}

func listText(amounts policy.Amounts) string {
	return fmt.Sprintf(`{"cpu":"%dm","memory":"%d"}`, int64(amounts.CPU), int64(amounts.Memory))
}

func resourcesText(resources policy.Resources) string {
	return fmt.Sprintf(`{"requests":%s,"limits":%s}`, listText(resources.Request), listText(resources.Limit))
}

func runningWith(allocated, actual policy.Resources) string {
	return fmt.Sprintf(`"state":{"running":{}},"allocatedResources":%s,"resources":%s`, listText(allocated.Request), resourcesText(actual))
}

func stoppedWith(allocated policy.Resources) string {
	return strings.Replace(runningWith(allocated, allocated), "running", "waiting", 1)
}

const (
	pending    = `"conditions":[{"type":"Ready"},{"type":"PodResizePending","reason":"Infeasible"}]`
	inProgress = `"conditions":[{"type":"PodResizeInProgress"}]`
	overtaken  = `"conditions":[{"type":"PodResizeInProgress"},{"type":"PodResizePending","reason":"Deferred"}]`
	seen       = `"observedGeneration":2`
	unseen     = `"observedGeneration":1`
)

var (
	small  = sized(100, 500)
	looser = sized(100, 900)
	large  = sized(600, 1000)
	huge   = sized(64_000, 65_000)
)

type resize struct {
	generation        int
	spec, want        policy.Resources
	status, container string
}

func (r resize) text() string {
	return fmt.Sprintf(`{"metadata":{"uid":"u","generation":%d},"spec":{"containers":[{"name":"c","resources":%s}]},
		"status":{%s,"containerStatuses":[{"name":"c",%s}]}}`,
		r.generation, resourcesText(r.spec), cmp.Or(r.status, `"phase":"Running"`), cmp.Or(r.container, `"ready":false`))
}

var resizes = map[string]resize{
	"no resources in the status": {generation: 2, spec: small, want: small},

	"1.30, proposed":    {spec: looser, status: `"resize":"Proposed"`, container: runningWith(small, small), want: small},
	"1.30, deferred":    {spec: large, status: `"resize":"Deferred"`, container: runningWith(small, small), want: small},
	"1.30, in progress": {spec: large, status: `"resize":"InProgress"`, container: runningWith(large, small), want: large},
	"1.32, infeasible":  {spec: huge, status: `"resize":"Infeasible"`, container: `"resources":` + resourcesText(small), want: small},

	"1.33, not judged":             {generation: 2, spec: looser, container: runningWith(small, small), want: small},
	"1.33, in progress":            {generation: 2, spec: looser, status: inProgress, container: runningWith(small, small), want: looser},
	"1.33, not judged, after one":  {generation: 3, spec: huge, status: inProgress, container: runningWith(small, small), want: small},
	"1.33, done":                   {generation: 2, spec: large, container: runningWith(large, large), want: large},
	"not judged":                   {generation: 2, spec: looser, status: unseen, container: runningWith(small, small), want: small},
	"not judged, after one":        {generation: 2, spec: looser, status: unseen + "," + inProgress, container: runningWith(small, small), want: small},
	"refused":                      {generation: 2, spec: huge, status: seen + "," + pending, container: runningWith(small, small), want: small},
	"refused, and restarting":      {generation: 2, spec: huge, status: seen + "," + pending, container: stoppedWith(small), want: small},
	"refused, the condition lost":  {generation: 2, spec: huge, status: seen, container: runningWith(small, small), want: small},
	"refused, after one":           {generation: 2, spec: huge, status: seen + "," + overtaken, container: runningWith(large, small), want: sized(600, 600)},
	"growing":                      {generation: 2, spec: large, status: seen + "," + inProgress, container: runningWith(large, small), want: large},
	"shrinking":                    {generation: 2, spec: small, status: seen + "," + inProgress, container: runningWith(small, large), want: sized(100, 1000)},
	"done, with a limit left over": {generation: 2, spec: small, status: seen, container: runningWith(small, large), want: small},
}

// readInTurn returns the last of several readings of one pod.
func readInTurn(t *testing.T, texts ...string) (pod *policy.Pod) {
	known := knownPods{}
	for _, text := range texts {
		var o podObject
		require.NoError(t, json.Unmarshal([]byte(text), &o))
		pod = o.toPod(config.Batch{}, FromAPI, known)
		require.Empty(t, pod.Fault)
		known.update(PodUpdate{Pods: []*policy.Pod{pod}})
	}
	return pod
}

func TestAContainerHasWhatKubeletAllocated(t *testing.T) {
	for name, resize := range resizes {
		assert.Equal(t, resize.want, readInTurn(t, resize.text()).Containers[0].Native, name)
	}
}

func TestAnEarlierReadingStandsInForTheStatus(t *testing.T) {
	overtaken := resizes["refused, after one"].text()
	assert.Equal(t, large, readInTurn(t, resizes["growing"].text(), overtaken, overtaken).Containers[0].Native)

	notCreated := resize{generation: 2, spec: huge, status: seen + "," + pending}
	assert.Equal(t, small, readInTurn(t, resize{spec: small}.text(), notCreated.text()).Containers[0].Native)
}

func TestKnownPodsForget(t *testing.T) {
	a, b := &policy.Pod{UID: "a"}, &policy.Pod{UID: "b"}
	known := knownPods{"gone": {}}
	known.update(PodUpdate{Whole: true, Pods: []*policy.Pod{a, b, {UID: "a", Mirror: true}}})
	known.update(PodUpdate{Deleted: true, Pods: []*policy.Pod{b}})
	assert.Equal(t, knownPods{"a": a}, known)
}

// podLevelText has been allocated a small request, and its cgroup holds a restriction.
func podLevelText(spec policy.Resources, status string) string {
	return fmt.Sprintf(`{"metadata":{"uid":"u","generation":2},"spec":{"resources":%s,"overhead":%s,"containers":[{"name":"c"}]},
		"status":{%s,"allocatedResources":%s,"resources":%s}}`,
		resourcesText(spec), listText(both(10)), status, listText(both(110)), resourcesText(sized(2, 20)))
}

func TestAResizeOfThePodAsAWhole(t *testing.T) {
	first := podLevelText(small, seen)
	refused := podLevelText(huge, seen+","+pending)
	assert.Equal(t, small, readInTurn(t, first, podLevelText(huge, unseen)).PodLevel)
	assert.Equal(t, small, readInTurn(t, first, refused, refused).PodLevel)
	assert.Equal(t, looser, readInTurn(t, first, podLevelText(looser, seen+","+inProgress)).PodLevel)
	assert.Equal(t, looser, readInTurn(t, podLevelText(looser, seen), podLevelText(small, seen+","+inProgress)).PodLevel)
	assert.Equal(t, small, readInTurn(t, podLevelText(looser, seen), first).PodLevel)
	assert.Equal(t, sized(100, 65_000), readInTurn(t, refused).PodLevel, "nothing tells of the allocated limit")
}

// claimingText has two containers, which share a claim of 1010 and 1 for each. The first is small.
func claimingText(second policy.Resources, status, class string) string {
	return fmt.Sprintf(`{"spec":{"overhead":%s,"containers":[{"name":"a","resources":%s},{"name":"b","resources":%s}]},
		"status":{%s"qosClass":%q,"nodeAllocatableResourceClaimStatuses":[{"containers":["a","b"],
			"mapping":[{"name":"cpu","quantity":"1"},{"name":"memory","quantity":"1000Mi"},{"name":"hugepages-2Mi","quantity":"2Mi"}],
			"overhead":[{"name":"cpu","perPod":"10m","perContainer":"1m"},{"name":"memory","perPod":"10Mi","perContainer":"1Mi"}]}]}}`,
		listText(both(5)), resourcesText(small), resourcesText(second), status, class)
}

func TestDevicesAddToTheLimits(t *testing.T) {
	statuses := fmt.Sprintf(`%s,"containerStatuses":[{"name":"a",%s},{"name":"b",%s}],`, pending, runningWith(small, sized(100, 1511)), stoppedWith(small))
	for _, text := range []string{claimingText(small, "", "Burstable"), claimingText(huge, statuses, "Burstable")} {
		pod := readInTurn(t, text)
		assert.Equal(t, sized(100, 1511), pod.Containers[0].Native)
		assert.Equal(t, sized(100, 1511), pod.Containers[1].Native)
		assert.Equal(t, sized(1212, 2012), pod.PodLevel)
		assert.Equal(t, both(1217), pod.NativeRequest())
	}

	unlimited := readInTurn(t, claimingText(sized(100, 0), "", "Burstable"))
	assert.Equal(t, sized(100, 0), unlimited.Containers[1].Native)
	assert.Equal(t, sized(1212, 0), unlimited.PodLevel)

	assert.Zero(t, readInTurn(t, claimingText(small, "", "BestEffort")).PodLevel)
	whole := strings.Replace(claimingText(small, "", "Burstable"), `"spec":{`, `"spec":{"resources":`+resourcesText(huge)+",", 1)
	assert.Equal(t, huge, readInTurn(t, whole).PodLevel)
}

func BenchmarkDecoding110Pods(b *testing.B) {
	text := resizes["done, with a limit left over"].text()
	list := `{"items":[` + strings.Repeat(text+",", 109) + text + `]}`
	for b.Loop() {
		_, err := decodeList(strings.NewReader(list), func(o *podObject) *policy.Pod { return o.toPod(config.Batch{}, FromKubelet, nil) })
		require.NoError(b, err)
	}
}
