//go:build lab

package labtest

import (
	"encoding/json"
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/scripts/standin"
	"github.com/ebbd/ebbd/topology"
)

const (
	standIn      = "koordinator.enable = true\n"
	sloPath      = "/apis/slo.koordinator.sh/v1alpha1/nodeslos/lab"
	metricPath   = "/apis/slo.koordinator.sh/v1alpha1/nodemetrics/lab"
	topologyPath = "/apis/topology.node.k8s.io/v1alpha1/noderesourcetopologies/lab"
	emptyMetric  = `{apiVersion: slo.koordinator.sh/v1alpha1, kind: NodeMetric, metadata: {name: lab},
		spec: {metricCollectPolicy: {reportIntervalSeconds: 30, nodeAggregatePolicy: {durations: [10s]}}}}`
)

func installKoordinator(t testing.TB) {
	apply(t, "/usr/share/ebbd/rbac-koordinator.yaml")
	t.Cleanup(func() {
		sh(t, "kubectl wait --for=delete crd --all --timeout=120s || ! kubectl get crd -o name | grep .")
	})
	apply(t, "/opt/koordinator-crds.yaml")
	sh(t, "kubectl wait --for=condition=Established crd --all")
}

func applySLO(t testing.TB, threshold string) {
	apply(t, "{apiVersion: slo.koordinator.sh/v1alpha1, kind: NodeSLO, metadata: {name: lab}, spec: {resourceUsedThresholdWithBE: "+threshold+"}}")
}

func TestKoordinatorSettings(t *testing.T) {
	begin(t, standIn+"cpu.suppress = 'cpuset'")
	job := start(t, halfCPUPod("batch", "pause"))
	eventually(t, func(c *check) { assert.Contains(c, problems(c), health.KoordinatorAPI) })
	output, _ := try("ebbd doctor")
	assert.Contains(t, output, "missing CRD: nodeslos.slo.koordinator.sh")
	assert.Contains(t, output, "missing permission: patch on nodemetrics/status")

	installKoordinator(t)
	applySLO(t, "{enable: true, cpuSuppressPolicy: cfsQuota, cpuSuppressThresholdPercent: 1}")
	expectFloor(t, job)
	eventually(t, func(c *check) { assert.Empty(c, problems(c)) })
	assert.Regexp(t, `cpu.suppress = "quota" +# NodeSLO`, sh(t, "ebbd config"))

	patch(t, sloPath, `{"spec":{"resourceQOSStrategy":{"beClass":{"memoryQOS":{"enable":true},"resctrlQOS":{"enable":true}}}}}`)
	eventually(t, func(c *check) { assert.Contains(c, sh(c, "ebbd status"), "beClass.memoryQOS, beClass.resctrlQOS") })
	assert.Regexp(t, `(?s)beClass.memoryQOS, beClass.resctrlQOS.*kubelet's own MemoryQoS`, sh(t, "ebbd doctor"))

	sh(t, "systemctl stop kube-apiserver ebbd; systemctl start ebbd")
	expectFloor(t, job)
	sh(t, "systemctl start kube-apiserver")
	awaitAPI(t)
	patch(t, sloPath, `{"spec":{"resourceUsedThresholdWithBE":{"enable":false}}}`)
	expectNoCap(t, job, halfCPU.quota)
	assert.EqualValues(t, "off", status(t).CPU.Suppress)

	victim := start(t, holder("victim", 100))
	patch(t, sloPath, `{"spec":{"resourceUsedThresholdWithBE":{"enable":true,"memoryEvictThresholdPercent":2,"memoryEvictLowerPercent":1}}}`)
	time.Sleep(3 * time.Second)
	assert.False(t, victim.evicted(), "nobody has asked for evictions")
	reload(t, standIn+"memory.evict = 'always'")
	eventually(t, func(c *check) { assert.True(c, victim.evicted()) })
}

type usage struct{ Resources kube.ResourceList }

type nodeMetric struct {
	Status struct {
		UpdateTime time.Time
		NodeMetric struct {
			NodeUsage, SystemUsage usage
			AggregatedNodeUsages   []struct{ Usage map[string]usage }
		}
		PodsMetric []struct {
			Name, QoS, Priority string
			PodUsage            usage
		}
		HostApplicationMetric []struct {
			Name  string
			Usage usage
		}
	}
}

func TestHostApplications(t *testing.T) {
	installKoordinator(t)
	begin(t, standIn)
	apps := startUnit(t, "apps-yarn.service", "--slice=apps.slice -p CPUWeight=100 workload burn 1")
	apply(t, `{apiVersion: slo.koordinator.sh/v1alpha1, kind: NodeSLO, metadata: {name: lab}, spec: {
  resourceUsedThresholdWithBE: {enable: true, cpuSuppressPolicy: cfsQuota, cpuSuppressThresholdPercent: 1},
  hostApplications: [{name: yarn, qos: BE, priority: koord-batch, cgroupPath: {base: CgroupRoot, parentDir: apps.slice/, relativePath: apps-yarn.service/}}]}}`)
	expectUnitAtFloor(t, apps)
	time.Sleep(surveysToSettle)
	apply(t, strings.ReplaceAll(emptyMetric, "\t", " "))
	eventually(t, func(c *check) {
		reported := get[nodeMetric](c, metricPath).Status.HostApplicationMetric
		require.Len(c, reported, 1)
		used, _ := reported[0].Usage.Resources.Native()
		assert.Equal(c, "yarn", reported[0].Name)
		assert.InDelta(c, 250, int(used.CPU), 60)
	})

	patch(t, sloPath, `{"spec":{"hostApplications":null}}`)
	expectUnitFree(t, apps)
}

func TestKoordinatorReports(t *testing.T) {
	installKoordinator(t)
	begin(t, standIn+noCap)
	start(t, halfCPUPod("batch", "burn 1"))
	time.Sleep(surveysToSettle)
	apply(t, strings.ReplaceAll(emptyMetric, "\t", " "))
	eventually(t, func(c *check) {
		metric := get[nodeMetric](c, metricPath).Status
		require.Len(c, metric.PodsMetric, 1)
		assert.Equal(c, "batch", metric.PodsMetric[0].Name)
		assert.Equal(c, "BE", metric.PodsMetric[0].QoS)
		assert.Equal(c, "koord-batch", metric.PodsMetric[0].Priority)
		used, _ := metric.PodsMetric[0].PodUsage.Resources.Native()
		assert.InDelta(c, 400, int(used.CPU), 150)
		require.Len(c, metric.NodeMetric.AggregatedNodeUsages, 1)
		peak, _ := metric.NodeMetric.AggregatedNodeUsages[0].Usage["p99"].Resources.Native()
		assert.Greater(c, peak.CPU, used.CPU)
		assert.WithinDuration(c, time.Now(), metric.UpdateTime, time.Minute)
	})

	// What others write stays, and what ebbd wrote is mended.
	zones := get[struct{ Zones []object }](t, topologyPath).Zones
	zones[0]["resources"] = append(zones[0]["resources"].([]any)[1:], object{"name": kube.KoordinatorCPU, "capacity": "7", "allocatable": "7", "available": "7"})
	patch(t, topologyPath, report.ToJSON(object{"zones": zones, "metadata": object{"annotations": object{"other": "kept", report.TopologyAnnotation: ""}}}))
	eventually(t, func(c *check) {
		text := report.ToJSON(get[object](c, topologyPath))
		assert.Contains(c, text, `"name":"cpu"`)
		assert.Contains(c, text, `"name":"kubernetes.io/batch-cpu"`)
		assert.Len(c, get[kube.Object](c, topologyPath).Metadata.Annotations, 9)
		assert.Contains(c, get[kube.Object](c, topologyPath).Metadata.Annotations[report.TopologyAnnotation], "detail")
	})
	version := get[kube.Object](t, topologyPath).Metadata.ResourceVersion
	time.Sleep(3 * time.Second)
	assert.Equal(t, version, get[kube.Object](t, topologyPath).Metadata.ResourceVersion, "no write without a change")

	output, err := try(`kubectl --kubeconfig /etc/kubernetes/kubelet.conf create -f - <<<'%s'`,
		`{"apiVersion":"topology.node.k8s.io/v1alpha1","kind":"NodeResourceTopology","metadata":{"name":"another"},"zones":[],"topologyPolicies":[]}`)
	require.Error(t, err)
	assert.Contains(t, output, "only the object that bears its own name")

	reload(t, "mode = 'observe'\n"+standIn)
	eventually(t, func(c *check) { assert.Equal(c, "observe", status(c).Mode) })
	patch(t, metricPath+"/status", fmt.Sprintf(`{"status":{"updateTime":%q}}`, time.Now().Add(-125*time.Second).UTC().Format(time.RFC3339)))
	eventually(t, func(c *check) { assert.Contains(c, problems(c), health.NodeMetricStale) })
}

// surveysToSettle lets two surveys see a new pod.
const surveysToSettle = 15 * time.Second

func TestKoordinatorTopologyEqualsKoordlets(t *testing.T) {
	reference, err := os.ReadFile("/opt/koordlet-topology-object.json")
	if err != nil || cpus != 8 || !strings.Contains(sh(t, "cat /var/lib/kubelet/cpu_manager_state"), `"static"`) {
		t.Skip("needs EBBD_TESTDATA, LAB_MODE=vm and LAB_CPU_MANAGER=static")
	}
	installKoordinator(t)
	begin(t, standIn)
	start(t, simplePod("g", stringMap{"cpu": "2", "memory": "64Mi"}, "pause"))
	essence := func(text []byte) string {
		var whole object
		require.NoError(t, json.Unmarshal(regexp.MustCompile(`[0-9a-f]{8}-[0-9a-f-]{27}|\d+Ki`).ReplaceAll(text, nil), &whole))
		metadata := whole["metadata"].(object)
		for key, value := range metadata["annotations"].(object) {
			metadata["annotations"].(object)[key] = json.RawMessage(value.(string))
		}
		return report.ToJSON([]any{whole["zones"], whole["topologyPolicies"], metadata["annotations"], metadata["labels"], metadata["ownerReferences"]})
	}
	eventually(t, func(c *check) {
		assert.JSONEq(c, essence(reference), essence(*get[json.RawMessage](c, topologyPath)))
	})
}

func TestKoordinatorPinning(t *testing.T) {
	installKoordinator(t)
	begin(t, standIn+noCap)
	all, err := topology.ReadOnline("/sys")
	require.NoError(t, err)
	last := topology.NewCPUSet(cpus - 1)
	classed := func(name, class string) manifest {
		return simplePod(name, stringMap{"cpu": "100m"}, "pause").meta("labels", stringMap{"koordinator.sh/qosClass": class})
	}
	pin := func(cpus topology.CPUSet) stringMap {
		return stringMap{"scheduling.koordinator.sh/resource-status": fmt.Sprintf(`{"cpuset":"%v"}`, cpus)}
	}
	shared := start(t, classed("shared", "LS"))
	job := start(t, halfCPUPod("batch", "pause"))
	expect := func(want topology.CPUSet, pods ...*pod) {
		t.Helper()
		for _, p := range pods {
			eventually(t, func(c *check) { assert.Equal(c, want.String(), p.container("main").CPUs(), p.Metadata.Name) })
		}
	}

	pinned := start(t, simplePod("pinned", stringMap{"cpu": "1"}, "pause").meta("labels", stringMap{"koordinator.sh/qosClass": "LSR"}).meta("annotations", pin(last)))
	expect(last, pinned)
	expect(all.Minus(last), shared, job)
	eventually(t, func(c *check) { assert.EqualValues(c, unlimited, pinned.container("main").QuotaMicros()) })
	sh(t, "systemctl stop ebbd")
	expect(last, pinned)
	sh(t, "ebbd restore")
	expect(all, pinned, shared, job)
	assert.EqualValues(t, 100_000, pinned.container("main").QuotaMicros())

	sh(t, "systemctl start ebbd")
	remove(t, pinned)
	// It has not paid for a CPU of its own.
	cheat := start(t, classed("cheat", "LSE").meta("annotations", pin(last)))
	expect(all, shared, job, cheat)

	t.Cleanup(func() {
		sh(t, "kubectl annotate node lab node.koordinator.sh/reservation- node.koordinator.sh/system-qos-resource-")
	})
	sh(t, `kubectl annotate node lab node.koordinator.sh/reservation='{"reservedCPUs":"%v"}'`, last)
	expect(all.Minus(last), shared, job)
	sh(t, `kubectl annotate node lab node.koordinator.sh/reservation- node.koordinator.sh/system-qos-resource='{"cpuset":"0"}'`)
	expect(topology.NewCPUSet(0), start(t, classed("system", "SYSTEM")))
	expect(all.Minus(topology.NewCPUSet(0)), shared, job)
}

func TestTakesOverWhatKoordletLeft(t *testing.T) {
	installKoordinator(t)
	begin(t, standIn+noCap)
	sh(t, "systemctl stop ebbd")
	job := start(t, halfCPUPod("batch", "pause"))
	bursting := start(t, simplePod("service", stringMap{"cpu": "500m"}, "pause"))
	all := job.container("main").CPUs()
	for _, group := range append(job.cgroup().Children(), job.cgroup(), bestEffort) {
		require.NoError(t, group.Write("cpuset.cpus", "cpuset.cpus", "0"))
	}
	require.NoError(t, bestEffort.Write("cpu.cfs_quota_us", "cpu.max", "2000"))
	for _, group := range []standin.Cgroup{bursting.cgroup(), bursting.container("main")} {
		require.NoError(t, group.Write("cpu.cfs_quota_us", "cpu.max", "150000"))
	}
	require.NoError(t, bursting.container("main").Write("cpu.cfs_burst_us", "cpu.max.burst", "50000"))

	sh(t, "systemctl start ebbd")
	expectNoCap(t, job, halfCPU.quota)
	expectHalfCPU(t, job)
	assert.Equal(t, all, job.container("main").CPUs())
	assert.Equal(t, "0", bursting.container("main").Read("cpu.cfs_burst_us", "cpu.max.burst"))
	eventually(t, func(c *check) {
		assert.EqualValues(c, 50_000, bursting.cgroup().QuotaMicros())
		assert.EqualValues(c, 50_000, bursting.container("main").QuotaMicros())
	})
}

func needBinary(t testing.TB, name, variable string) {
	if _, err := os.Stat("/usr/local/bin/" + name); err != nil {
		t.Skipf("needs %s=/path/to/%s", variable, name)
	}
}

func TestSwapsWithTheRealKoordlet(t *testing.T) {
	needBinary(t, "koordlet", "KOORDLET")
	installKoordinator(t)
	begin(t, standIn)
	job := start(t, greedy("batch").meta("labels", stringMap{"koordinator.sh/qosClass": "BE"}))
	t.Cleanup(func() { _, _ = try("systemctl stop koordlet") })
	for range 2 {
		sh(t, "lab-koordlet cfsQuota")
		eventually(t, func(c *check) { assert.Equal(c, "observe", status(c).Mode) })
		eventually(t, func(c *check) { assert.Positive(c, bestEffort.QuotaMicros(), "koordlet should set its cap") })
		sh(t, "systemctl stop koordlet")
		eventually(t, func(c *check) {
			assert.Equal(c, "enforce", status(c).Mode)
			assert.EqualValues(c, "quota", status(c).CPU.Suppress)
			assertKoordinatorsBudget(c, job)
			assert.Positive(c, job.container("main").QuotaMicros(), "koordlet lifts it in this mode")
			assert.Empty(c, problems(c))
		})
	}
}

func TestFeedsTheRealKoordManager(t *testing.T) {
	needBinary(t, "koord-manager", "KOORD_MANAGER")
	installKoordinator(t)
	begin(t, standIn)
	withdrawLabCapacity(t)
	apply(t, `{apiVersion: v1, kind: ConfigMap, metadata: {name: slo-controller-config},
 data: {colocation-config: '{"enable":true}', resource-threshold-config: '{"clusterStrategy":{"enable":true}}'}}`)
	sh(t, `systemd-run -q --collect -u koord-manager -E KUBECONFIG=/etc/kubernetes/admin.conf koord-manager --enable-leader-election=false \
		--controllers=nodemetric,noderesource,nodeslo --feature-gates=WebhookFramework=false --enable-pprof=false --config-namespace=default \
		--metrics-addr=127.0.0.1:8080 --health-probe-addr=127.0.0.1:8000`)
	t.Cleanup(func() {
		sh(t, "systemctl stop koord-manager; kubectl annotate node lab node.koordinator.sh/originExtendedAllocatable-")
	})
	within(t, slow(2*time.Minute), func(c *check) {
		offer, _ := node(c).Status.Capacity.Koordinator()
		assert.Positive(c, offer.CPU)
		assert.Positive(c, offer.Memory)
	})
	t.Logf("koord-manager published %v", node(t).Status.Capacity)
	assert.EqualValues(t, "cpuset", status(t).CPU.Suppress, "from the NodeSLO that koord-manager rendered")
	assert.Empty(t, status(t).Problems)
}
