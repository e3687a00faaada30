package koordinator

import (
	"encoding/json"
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

func decode[T any](t testing.TB, text string) *T {
	var value T
	require.NoError(t, json.Unmarshal([]byte(text), &value))
	return &value
}

func TestTheNodeSLOHasKoordinatorsDefaults(t *testing.T) {
	slo := decode[nodeSLO](t, `{"spec":{"resourceUsedThresholdWithBE":{"enable":true},"systemStrategy":{"totalNetworkBandwidth":"0"},
		"resourceQOSStrategy":{"policies":{"cpuPolicy":"coreSched"},"lsClass":{"cpuQOS":{"enable":false}}}}}`)
	settings, err := config.Default().WithOverlay("NodeSLO", slo.overlay())
	require.NoError(t, err)
	assert.Equal(t, policy.SuppressCPUSet, settings.CPU.Suppress)
	assert.Equal(t, 65, settings.CPU.ThresholdPercent)
	assert.Equal(t, policy.MemorySettings{Protect: true, ReservePercent: 10, EvictAbovePercent: 70, EvictToPercent: 68}, settings.MemorySettings())
	assert.NoError(t, slo.unsupported())
}

func layout(annotations map[string]string) Layout {
	machine := &topology.Machine{}
	for id := range 8 {
		machine.CPUs = append(machine.CPUs, topology.CPU{ID: id, Core: id % 4, Socket: id % 4 / 2, Node: id % 4 / 2})
	}
	machine.Online = machine.Select(func(topology.CPU) bool { return true })
	pinned := func(class string, cpu int) *policy.Pod {
		return &policy.Pod{Class: class, Pin: topology.NewCPUSet(cpu), PodLevel: policy.Resources{Request: policy.Amounts{CPU: 1000}}}
	}
	node := &kube.Node{}
	node.Metadata.Annotations = annotations
	return Layout{Node: node, Machine: machine, Pods: []*policy.Pod{pinned("LSE", 7), pinned("LSR", 6)}}
}

func TestPools(t *testing.T) {
	l := layout(map[string]string{reservationKey: `{"resources":{"cpu":"1500m"}}`, systemQoSKey: `{"cpuset":"1","cpusetExclusive":false}`, normalizationKey: "1.20"})
	division, err := l.Divide()
	require.NoError(t, err)
	assert.Equal(t, "0,4,6-7", division.Forbidden.String())
	assert.InDelta(t, 1.2, division.CPURatio, 0)
	annotations := l.describe(t.TempDir(), "{}").Metadata.Annotations
	assert.JSONEq(t, `[{"socket":0,"node":0,"cpuset":"1,5"},{"socket":1,"node":1,"cpuset":"2-3"}]`, annotations[prefix+"cpu-shared-pools"])
	assert.Contains(t, annotations[prefix+"be-cpu-shared-pools"], `"2-3,6"`)
	assert.JSONEq(t, `{"resources":{"cpu":"1500m"},"reservedCPUs":"0,4"}`, annotations[reservationKey])
}

func FuzzNodeAnnotations(f *testing.F) {
	f.Add(`{"reservedCPUs":"0-8191"}`, `{"cpuset":`, "NaN")
	f.Fuzz(func(t *testing.T, reservation, system, ratio string) {
		l := layout(map[string]string{reservationKey: reservation, systemQoSKey: system, normalizationKey: ratio})
		division, _ := l.Divide()
		require.True(t, division.Pools.Shared.Minus(l.Machine.Online).IsZero() && !division.Pools.Shared.Has(7) && division.CPURatio >= 0)
		require.Len(t, l.describe(t.TempDir(), "{}").Zones, 2)
	})
}

func TestZonesKeepOthersSpelling(t *testing.T) {
	current := decode[resourceTopology](t, `{"zones":[{"name":"node-0","costs":[1],"resources":[{"name":"memory","capacity":"1Gi","allocatable":"1Gi","available":"1Gi"},{"name":"x"}]}]}`)
	wanted := decode[resourceTopology](t, `{"zones":[{"name":"node-0","resources":[{"name":"memory","capacity":"1048576Ki","allocatable":"1048576Ki","available":"1048576Ki"}]}]}`)
	assert.JSONEq(t, report.ToJSON(current.Zones), report.ToJSON(mergeZones(current.Zones, wanted.Zones)))
}

func TestUsageHistoryIsBounded(t *testing.T) {
	var past history
	metric := &nodeMetric{}
	pod := &policy.Pod{UID: "u", Name: "p", Priority: 7500}
	for survey := range 2000 {
		usage := Usage{At: time.Unix(int64(10*survey), 0), Pods: []PodUsage{{Pod: pod, Tier: policy.Burstable, Used: policy.Amounts{CPU: 200}}}}
		for second := range 10 {
			usage.Node = append(usage.Node, policy.Amounts{CPU: policy.Millicores(1000 + 100*second)})
		}
		past.add(usage, nil, metric.window())
	}
	assert.Len(t, past.node, 3600)
	assert.Len(t, past.pods["u"], 30)
	status := report.ToJSON(past.status(metric))
	for _, want := range []string{
		`"nodeUsage":{"resources":{"cpu":"1450m"`, `"systemUsage":{"resources":{"cpu":"1250m"`, `"p50":{"resources":{"cpu":"1400m"`,
		`"p99":{"resources":{"cpu":"1900m"`, `"duration":"30m0s"`, `"priority":"koord-mid","qos":"LS"`,
	} {
		assert.Contains(t, status, want)
	}
}

func TestHostApplicationsAreReportedApartFromTheSystem(t *testing.T) {
	slo := decode[nodeSLO](t, `{"spec":{"hostApplications":[
		{"name":"web","qos":"LS","priority":"koord-prod"},
		{"name":"yarn","qos":"BE","priority":"koord-batch","cgroupPath":{"base":"KubepodsBesteffort","parentDir":"apps/","relativePath":"yarn/"}},
		{"name":"absent","qos":"BE"}]}}`)
	assert.Equal(t, []string{"BestEffort/apps/yarn", "/host-best-effort/absent"}, slo.overlay().Batch.Cgroups)
	assert.NoError(t, slo.unsupported())

	var past history
	for survey := range 3 {
		elapsed := time.Duration(survey) * 10 * time.Second
		read := func(name string) (time.Duration, policy.Bytes, error) {
			rate, runs := map[string]policy.Millicores{"/host-latency-sensitive/web": 300, "BestEffort/apps/yarn": 500}[name]
			if !runs {
				return 0, 0, fs.ErrNotExist
			}
			return rate.Over(elapsed), policy.MiB, nil
		}
		past.add(Usage{At: time.Unix(0, 0).Add(elapsed), Node: []policy.Amounts{{CPU: 1000}}, ReadCgroup: read}, slo.Spec.HostApplications, 15*time.Second)
	}
	status := past.status(&nodeMetric{})
	assert.JSONEq(t, `[
		{"name":"web","qos":"LS","priority":"koord-prod","usage":{"resources":{"cpu":"300m","memory":"1024Ki"}}},
		{"name":"yarn","qos":"BE","priority":"koord-batch","usage":{"resources":{"cpu":"500m","memory":"1024Ki"}}}]`,
		report.ToJSON(status["hostApplicationMetric"]))
	assert.Contains(t, report.ToJSON(status), `"systemUsage":{"resources":{"cpu":"200m"`)
}

func TestUnsupportedFeaturesAreNamed(t *testing.T) {
	slo := decode[nodeSLO](t, `{"spec":{
		"resourceUsedThresholdWithBE":{"enable":true,"cpuEvictThresholdPercent":90,
			"memoryAllocatableEvictThresholdPercent":90,"evictEnabledPriorityThreshold":5999},
		"cpuBurstStrategy":{"cpuBurstPercent":-1},"systemStrategy":{"totalNetworkBandwidth":"1G"},
		"resourceQOSStrategy":{"beClass":{"memoryQOS":{"enable":true}}}}}`)
	assert.EqualError(t, slo.unsupported(), "CPU eviction by the node's use, allocatable eviction, beClass.memoryQOS, "+
		"cpuBurstStrategy, where cpuBurstPercent is -1, which is below zero, eviction by priority, systemStrategy.totalNetworkBandwidth")
}

func TestEffectivePriorities(t *testing.T) {
	for _, test := range []struct {
		pod  policy.Pod
		tier policy.Tier
		want string
	}{
		{pod: policy.Pod{PriorityClass: "koord-free", Priority: 9000}, tier: policy.Burstable, want: "koord-free"},
		{pod: policy.Pod{PriorityClass: "other", Priority: 5000}, tier: policy.Guaranteed, want: "koord-prod"},
		{pod: policy.Pod{Priority: 5999}, tier: policy.Burstable, want: "koord-batch"},
		{tier: policy.BestEffort, want: "koord-batch"},
	} {
		assert.Equal(t, test.want, effectivePriority(&test.pod, effectiveClass(&test.pod, test.tier)), test)
	}
}

func TestKubeletsPoliciesAreDescribed(t *testing.T) {
	l := layout(nil)
	l.Pods = []*policy.Pod{{UID: "u", Namespace: "ns", Name: "p"}, {UID: "ls", Class: "LS"}}
	l.Assigned.Static = true
	l.Assigned.ByPod = map[string]topology.CPUSet{"u": topology.NewCPUSet(2, 3), "ls": topology.NewCPUSet(5)}
	l.Kubelet.KubeReserved = kube.ResourceList{"cpu": "1100m"}
	l.Kubelet.CPUManagerOptions = map[string]string{"full-pcpus-only": "true"}
	assert.JSONEq(t, `{"policy":"static","reservedCPUs":"0,4","options":{"full-pcpus-only":"true"}}`, l.cpuManagerPolicy())
	assert.JSONEq(t, `[{"namespace":"ns","name":"p","uid":"u","cpuset":"2-3","managedByKubelet":true}]`, l.allocations())

	l.Kubelet.TopologyManagerPolicy = "restricted"
	assert.Equal(t, "RestrictedContainerLevel", l.topologyPolicy())
	l.Kubelet.TopologyManagerPolicy = "single-numa-node"
	l.Kubelet.TopologyManagerScope = "pod"
	assert.Equal(t, "SingleNUMANodePodLevel", l.topologyPolicy())
}

func TestZonesShareKubeletsReservation(t *testing.T) {
	l := layout(nil)
	l.Node.Metadata.Labels = map[string]string{numaReservationLabel: "true"}
	l.Node.Status.Capacity = kube.ResourceList{"cpu": "8"}
	l.Node.Status.Allocatable = kube.ResourceList{"cpu": "7"}
	described := l.describe(t.TempDir(), "{}")
	assert.Equal(t, l.Node.Metadata.Labels, described.Metadata.Labels)
	require.Len(t, described.Zones, 2)
	for _, zone := range described.Zones {
		assert.Equal(t, zoneResource("cpu", "3500m"), objects(zone["resources"])[0])
	}
}
