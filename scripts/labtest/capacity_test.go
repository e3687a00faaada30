//go:build lab

package labtest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
)

// advertise forgets a peak quickly. An emulated host uses much of the node by itself.
const advertise = "report.batch_capacity = true\ncapacity.window = '10s'\n"

func withdrawLabCapacity(t testing.TB) {
	patch(t, "/api/v1/nodes/lab/status", `{"status":{"capacity":{"kubernetes.io/batch-cpu":null,"kubernetes.io/batch-memory":null},
		"allocatable":{"kubernetes.io/batch-cpu":null,"kubernetes.io/batch-memory":null}}}`)
}

func startControlPlane(t testing.TB) {
	sh(t, "systemctl start kube-scheduler kube-controller-manager")
	eventually(t, func(c *check) { assert.Empty(c, sh(c, "kubectl get node lab -o jsonpath={.spec.taints}")) })
}

func expectOffer(t testing.TB, want *policy.Amounts) {
	t.Helper()
	eventually(t, func(c *check) { assert.Equal(c, want, node(c).Published()) })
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
	eventually(t, func(c *check) { assert.Zero(c, node(c).Published().CPU) })
	job := sh(t, `sed 's|busybox|localhost/workload:1|; s|args: .*|args: [burn, "1", "8"]|' /usr/share/ebbd/examples/job.yaml`)
	apply(t, job)
	var worker *pod
	eventually(t, func(c *check) {
		pods := get[struct{ Items []*pod }](c, podsPath+"?labelSelector=job-name").Items
		require.Len(c, pods, 1)
		worker = pods[0]
		assert.Contains(c, sh(c, "kubectl get pod %s -o jsonpath={.status.conditions}", worker.Metadata.Name), "Insufficient kubernetes.io/batch-cpu")
	})

	remove(t, busy)
	eventually(t, func(c *check) { assert.Equal(c, "lab", worker.refreshed(c).Spec.NodeName) })
	expectHalfCPU(t, running(t, worker.Metadata.Name))
	sh(t, "kubectl wait --for=condition=Complete --timeout=120s job/ebbd-example")
}

func TestHoldDrainAndStop(t *testing.T) {
	begin(t, advertise)
	expectRoom(t)
	p := start(t, halfCPUPod("batch", "pause"))
	claimed := &policy.Amounts{CPU: 500, Memory: 128 * mib}

	sh(t, "ebbd hold; systemctl restart ebbd")
	expectOffer(t, claimed)
	expectFloor(t, p)
	assert.Regexp(t, `Orders +hold`, sh(t, "ebbd status"))
	// A restarted kubelet admits the running pods again, against the lowered figure.
	sh(t, "systemctl restart kubelet")
	start(t, simplePod("witness", nil, "pause"))
	assert.Equal(t, "Running", p.refreshed(t).Status.Phase)
	sh(t, "ebbd hold --for 2s")
	expectRoom(t)
	expectNoCap(t, p, halfCPU.quota)

	sh(t, "systemctl stop ebbd")
	assert.Equal(t, claimed, node(t).Published())
	sh(t, "systemctl start ebbd")
	expectRoom(t)

	sh(t, "kubectl annotate node lab ebbd/order=drain")
	expectOffer(t, claimed)
	output, err := try("ebbd resume")
	require.Error(t, err)
	assert.Contains(t, output, "kubectl annotate")
	assert.False(t, p.evicted())
	sh(t, "kubectl annotate node lab ebbd/order-; ebbd drain --evict")
	expectOffer(t, nil)
	assert.True(t, p.evicted())
	assert.False(t, running(t, "witness").evicted())

	sh(t, "ebbd resume")
	expectRoom(t)
	p = start(t, halfCPUPod("last", "pause"))
	reload(t, "")
	expectOffer(t, claimed)
	remove(t, p)
	expectOffer(t, nil)
}

func TestStandsBackFromKoordManager(t *testing.T) {
	const annotation = "node.koordinator.sh/originExtendedAllocatable"
	sh(t, "kubectl annotate node lab %s={}", annotation)
	t.Cleanup(func() { sh(t, "kubectl annotate node lab %s-", annotation) })
	begin(t, advertise)
	eventually(t, func(c *check) { assert.NotNil(c, status(c).Capacity.Idle) })
	time.Sleep(2 * time.Second)
	assert.Equal(t, []health.Code{health.CapacityOwned}, problems(t))
	assert.EqualValues(t, 1_000_000, node(t).Published().CPU)
	assert.False(t, status(t).Memory.Evicting)
}
