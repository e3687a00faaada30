//go:build lab

package labtest

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/scripts/standin"
)

// With a pods root of 3 GiB the reserve is 1124 MiB, and evictions begin below a headroom of 868 MiB.
const (
	podsMiB          = 3072
	evictionLineMiB  = 868
	evicting         = noCap + "memory.evict = 'always'\n"
	protectedByLabel = `{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: keep}, spec: {minAvailable: 100, selector: {matchLabels: {keep: "yes"}}}}`
)

func shrinkPodsRoot(t testing.TB) {
	// The page cache of an earlier test's pods would count as used. v2 answers EAGAIN once nothing is left, on
	// which a write from Go would wait for ever.
	if left := podsRoot.UsedBytes(); left > 100*mib {
		t.Logf("earlier pods left %d MiB", left/mib)
		sh(t, "echo %d >%s || true", left, podsRoot.File("memory.force_empty", "memory.reclaim"))
	}
	sh(t, "lab-pods-memory %d", podsMiB)
	t.Cleanup(func() {
		sh(t, "lab-pods-memory")
		awaitKubelet(t)
	})
	eventually(t, func(c *check) { assert.InDelta(c, podsMiB*mib, podsRoot.MemoryBytes(), 2*mib) })
	awaitKubelet(t)
}

// holder is a batch pod that holds memory, and requests 512 MiB.
func holder(name string, heldMiB int) manifest {
	return simplePod(name, batch(1000, "512Mi"), holding(heldMiB))
}

func awaitUse(t testing.TB, group standin.Cgroup, usedMiB int) {
	t.Helper()
	eventually(t, func(c *check) { assert.GreaterOrEqual(c, group.UsedBytes(), int64(usedMiB*mib)) })
}

// grow makes a service take more memory, at a rate that the machine can answer.
func grow(t testing.TB, p *pod, byMiB int) *exec.Cmd {
	command := p.container("main").Command("workload", "hog", fmt.Sprint(200/slow(time.Second).Seconds()), fmt.Sprint(byMiB))
	require.NoError(t, command.Start())
	t.Cleanup(func() {
		_ = command.Process.Kill()
		_ = command.Wait()
	})
	return command
}

func TestEviction(t *testing.T) {
	shrinkPodsRoot(t)
	begin(t, evicting)
	apply(t, "/usr/share/ebbd/priority-class.yaml")
	apply(t, protectedByLabel)
	stubborn := holder("stubborn", 300).spec("terminationGracePeriodSeconds", 600)
	withEnv(stubborn.main(), "STUBBORN")
	low := func(m manifest) manifest { return m.spec("priorityClassName", "ebbd-batch") }
	pods := map[string]*pod{}
	for _, m := range []manifest{
		low(holder("budgeted", 350)).meta("labels", stringMap{"keep": "yes"}),
		low(holder("refuses", 100)).meta("annotations", stringMap{"koordinator.sh/eviction-policy": "[]"}),
		low(simplePod("best-effort", nil, "hog 2000 100")),
		low(stubborn), holder("important", 400), service("service", "pause"),
	} {
		p := start(t, m)
		pods[p.Metadata.Name] = p
	}
	awaitUse(t, bestEffort, 1250)
	assert.Zero(t, status(t).Evictions.Accepted)

	// 100 MiB over the line: one victim is enough, and the first choice is blocked.
	byMiB := podsMiB - evictionLineMiB - int(podsRoot.UsedBytes()/mib) + 100
	grow(t, pods["service"], byMiB)
	eventually(t, func(c *check) { assert.Empty(c, pods["stubborn"].cgroup().Children(), "it ignores SIGTERM") })
	awaitUse(t, pods["service"].cgroup(), byMiB)
	time.Sleep(3 * time.Second)
	for name, p := range pods {
		assert.Equal(t, name == "stubborn", p.evicted(), name)
	}
	assert.Positive(t, status(t).Evictions.Refused)
	assert.Regexp(t, `memory headroom is \S+, below the threshold of 868Mi`, sh(t, "kubectl get events --field-selector reason=EvictedByEbbd,involvedObject.name=stubborn"))
	assert.Contains(t, sh(t, "ebbd explain stubborn"), "Evicted it: memory headroom")
	assert.Contains(t, sh(t, "ebbd explain budgeted"), "disruption budget")
}

func TestAStuckVictimIsPassedOver(t *testing.T) {
	const stuck health.Code = "eviction-stuck"
	shrinkPodsRoot(t)
	begin(t, evicting)
	// The larger one is the first choice.
	pods := startAll(t, holder("first", 400), holder("second", 300), service("service", holding(1200)))
	awaitUse(t, podsRoot, 1900)
	// Without kubelet the API server accepts an eviction, and nothing ends the pod.
	sh(t, "systemctl stop kubelet")
	grow(t, pods["service"], int(headroomMiB())-evictionLineMiB+100)

	eventually(t, func(c *check) { assert.True(c, pods["first"].evicted()) })
	assert.Never(t, pods["second"].evicted, 3*time.Second, 100*time.Millisecond, "the first one's memory should count as returning")
	assert.NotContains(t, problems(t), stuck)
	eventually(t, func(c *check) {
		assert.Contains(c, problems(c), stuck)
		assert.True(c, pods["second"].evicted())
		assert.EqualValues(c, 2, status(c).Evictions.Accepted, "each is evicted once")
	})

	sh(t, "systemctl start kubelet")
	eventually(t, func(c *check) { assert.NotContains(c, problems(c), stuck) })
	assertAlive(t, pods["service"])
}

func TestBatchGivesUpItsCacheFirst(t *testing.T) {
	shrinkPodsRoot(t)
	begin(t, evicting)
	reader := start(t, simplePod("reader", batch(1000, "2Gi"), "cache 1200"))
	awaitUse(t, reader.cgroup(), 1100)
	grower := start(t, service("service", "pause"))
	grow(t, grower, 1800)
	awaitUse(t, grower.cgroup(), 1800)
	eventually(t, func(c *check) { assert.Less(c, reader.cgroup().UsedBytes(), int64(800*mib)) })
	assert.False(t, reader.evicted())
	assert.Zero(t, reader.refreshed(t).Status.ContainerStatuses[0].RestartCount)
	assertStockRoot(t)
}

func TestTheBoundHoldsWithoutTheAPI(t *testing.T) {
	shrinkPodsRoot(t)
	begin(t, evicting)
	big := start(t, service("service", "hog 2000 1500"))
	grower := start(t, simplePod("grower", batch(1000, "8Gi"), "pause"))
	awaitUse(t, big.cgroup(), 1500)
	sh(t, "systemctl stop kube-apiserver")

	// On v2 it stalls at the soft bound first, and must not be left there.
	hog := grow(t, grower, 4000)
	ended := make(chan struct{})
	go func() {
		_, _ = hog.Process.Wait()
		close(ended)
	}()
	select {
	case <-ended:
	case <-time.After(4 * time.Minute):
		t.Fatal("batch was left stalled")
	}
	assert.GreaterOrEqual(t, big.cgroup().UsedBytes(), int64(1500*mib), "the service was killed")
	assert.NotContains(t, problems(t), health.WriteFailing)
}

func TestStalledBatchIsEvicted(t *testing.T) {
	if !podsRoot.Mounts.V2 {
		t.Skip("v1 has no soft bound")
	}
	shrinkPodsRoot(t)
	begin(t, evicting)
	big := start(t, service("service", "hog 2000 1500"))
	awaitUse(t, big.cgroup(), 1500)
	grower := start(t, simplePod("grower", batch(1000, "8Gi"), "hog 50 4000"))
	eventually(t, func(c *check) { assert.True(c, grower.evicted()) })
	assert.Contains(t, sh(t, "ebbd explain grower"), "has stalled at its memory bound")
}
