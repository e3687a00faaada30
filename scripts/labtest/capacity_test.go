//go:build lab

package labtest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/policy"
)

// advertise forgets a peak quickly. An emulated host uses much of the node by itself.
const advertise = "report.batch_capacity = true\ncapacity.window = '10s'\n"

// offered asks for the resources that ebbd offers.
func offered(millicores int, memory string) stringMap {
	return stringMap{kube.BatchCPU: fmt.Sprint(millicores), kube.BatchMemory: memory}
}

func withdrawLabCapacity(t testing.TB) {
	patch(t, "/api/v1/nodes/lab/status", `{"status":{"capacity":{"kubernetes.io/batch-cpu":null,"kubernetes.io/batch-memory":null},
		"allocatable":{"kubernetes.io/batch-cpu":null,"kubernetes.io/batch-memory":null}}}`)
}

func startControlPlane(t testing.TB) {
	sh(t, "systemctl start kube-scheduler kube-controller-manager")
	eventually(t, func(c *check) { assert.Empty(c, sh(c, "kubectl get node lab -o jsonpath={.spec.taints}")) })
}

func expectRoom(t testing.TB) {
	t.Helper()
	eventually(t, func(c *check) {
		offer, _ := node(c).Status.Allocatable.Batch()
		assert.InDelta(c, 450*cpus, int(offer.CPU), float64(150*cpus), "60% of the node, less the host's use")
		assert.Greater(c, offer.Memory, policy.GiB)
	})
}

func TestAJobRunsOnIdleCapacity(t *testing.T) {
	withdrawLabCapacity(t)
	begin(t, advertise)
	startControlPlane(t)
	expectRoom(t)

	busy := start(t, service("busy", fmt.Sprint("burn ", cpus)))
	eventually(t, func(c *check) { assert.Equal(c, "0", string(node(c).Status.Allocatable[kube.BatchCPU])) })
	job := sh(t, `sed 's|busybox|localhost/workload:1|; s|args: .*|args: [burn, "1", "8"]|' /usr/share/ebbd/examples/job.yaml`)
	apply(t, job)
	var worker *pod
	eventually(t, func(c *check) {
		pods := get[struct{ Items []*pod }](c, podsPath+"?labelSelector=job-name").Items
		require.Len(c, pods, 1)
		worker = pods[0]
		assert.Contains(c, sh(c, "kubectl get pod %s -o jsonpath={.status.conditions}", worker.Metadata.Name), "Insufficient ebbd/batch-cpu")
	})

	remove(t, busy)
	eventually(t, func(c *check) { assert.Equal(c, "lab", worker.refreshed(c).Spec.NodeName) })
	expectHalfCPU(t, running(t, worker.Metadata.Name))
	sh(t, "kubectl wait --for=condition=Complete --timeout=120s job/ebbd-example")
}

func TestStarvedBatchClosesTheNodeAndThenMoves(t *testing.T) {
	const starving = advertise + "starvation.window = '3s'\ncpu = {suppress = 'quota', threshold_percent = 1}\n"
	withdrawn := func(c *check) { assert.Equal(c, "its batch is starved of CPU", status(c).Capacity.Closed) }
	begin(t, starving)
	staying := simplePod("small", batch(20, "64Mi"), "pause").meta("annotations", stringMap{"koordinator.sh/eviction-policy": "[]"})
	pods := startAll(t, simplePod("large", batch(2000, "64Mi"), "burn 2"), staying)
	withdrawLabCapacity(t)
	eventually(t, withdrawn)
	assert.Nil(t, node(t).Published())
	assert.False(t, pods["large"].evicted())

	reload(t, starving+"starvation.evict = 'always'")
	eventually(t, func(c *check) { assert.True(c, pods["large"].evicted()) })
	eventually(t, func(c *check) { assert.False(c, status(c).CPU.Starved) })
	assert.False(t, pods["small"].evicted())
}

func TestStandsBackFromKoordManager(t *testing.T) {
	begin(t, advertise) // the lab's Node has the resources that koord-manager would give it
	eventually(t, func(c *check) { assert.NotNil(c, status(c).Capacity.Idle) })
	time.Sleep(4 * time.Second)
	assert.Equal(t, []health.Code{health.CapacityOwned}, problems(t))
	assert.Nil(t, node(t).Published())
	assert.False(t, status(t).Memory.Evicting)
	output, err := try("ebbd drain")
	require.Error(t, err)
	assert.Contains(t, output, "another program offers this node's room")
}

func TestNothingOfEbbdsStaysOnTheNode(t *testing.T) {
	withdrawLabCapacity(t)
	begin(t, advertise+"report.condition = true\nreport.topology = true")
	t.Cleanup(func() { sh(t, "dpkg -s ebbd | grep -q 'ok installed' || dpkg -i /root/ebbd.deb") })
	for _, ending := range []string{"systemctl stop ebbd; ebbd restore", "dpkg -r ebbd"} {
		sh(t, "systemctl start ebbd")
		expectRoom(t)
		require.Contains(t, node(t).Metadata.Annotations, report.TopologyAnnotation)
		sh(t, "%s", ending)
		assert.NotRegexp(t, "(?i)ebbd|cpu-topology", sh(t, "kubectl get node lab -o yaml"), ending)
	}
}

func TestAStartWithABadFile(t *testing.T) {
	withdrawLabCapacity(t)
	begin(t, advertise+"report.condition = true")
	t.Cleanup(func() { writeConfig(t, "") })
	expectCondition := func(reason string) {
		eventually(t, func(c *check) {
			condition := node(c).Condition(report.ConditionType)
			assert.Equal(c, "False", condition.Status)
			assert.Equal(c, reason, condition.Reason)
		})
	}
	writeConfig(t, "report.batch_capacty = true")
	sh(t, "systemctl restart ebbd")
	expectCondition("reload-rejected")
	expectRoom(t)
	expectHalfCPU(t, start(t, simplePod("batch", offered(500, "128Mi"), "pause")))

	_, err := try("rm /var/lib/ebbd/last-good.toml; systemctl restart ebbd")
	require.Error(t, err)
	expectCondition("Failed")
	assert.Nil(t, node(t).Published())
}

// TestUpgradeOfTheResources follows the changelog, but leaves a pod of the old kind running.
func TestUpgradeOfTheResources(t *testing.T) {
	withdrawLabCapacity(t)
	begin(t, advertise)
	downgrade(t)
	eventually(t, func(c *check) { assert.NotEmpty(c, node(c).Status.Allocatable[kube.KoordinatorCPU]) })
	old := start(t, simplePod("old", batch(100, "64Mi"), "pause"))
	sh(t, "ebbd drain")

	upgrade(t)
	eventually(t, func(c *check) { assert.NotRegexp(c, "batch-", sh(c, "kubectl get node lab -o yaml")) })
	sh(t, "ebbd resume")
	expectRoom(t)
	expectLimits(t, old.cgroup(), limits{shares: 102, quota: 10_000, memory: 64 * mib})
	assertAlive(t, old)
	assert.Empty(t, problems(t))
}
