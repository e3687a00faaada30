//go:build lab

package labtest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/scripts/standin"
)

// hardLineMiB is the headroom at which the kernel kills in a batch pod.
const hardLineMiB = 612

func holding(heldMiB int) string { return fmt.Sprint("hog 2000 ", heldMiB) }

// startHolding returns once the pod, whose arguments are holding's, has its memory.
func startHolding(t *testing.T, m manifest, heldMiB int) *pod {
	t.Helper()
	p := start(t, m)
	awaitUse(t, p.container("main"), heldMiB)
	return p
}

// assertAlive reads the cgroup too, because kubelet reports a death late.
func assertAlive(t *testing.T, pods ...*pod) {
	t.Helper()
	for _, p := range pods {
		name := p.Metadata.Name
		require.False(t, p.evicted(), "%s was evicted", name)
		assert.Zero(t, p.refreshed(t).Status.ContainerStatuses[0].RestartCount, "%s was restarted", name)
		assert.NotEmpty(t, p.container("main").Processes(), "%s has died", name)
	}
}

// expectNeighboursToStart starts a critical and a best-effort pod, each larger than the slack of any bound.
func expectNeighboursToStart(t *testing.T) {
	t.Helper()
	const heldMiB = 100
	pods := startAll(t, critical("proxy", holding(heldMiB)), simplePod("plain", nil, holding(heldMiB)))
	for _, p := range pods {
		awaitUse(t, p.container("main"), heldMiB)
		assertAlive(t, p)
		assert.EqualValues(t, unlimited, memoryLimitOver(p.container("main")), p.Metadata.Name)
	}
}

func TestAnIdleBatchPodKillsNobody(t *testing.T) {
	shrinkPodsRoot(t)
	begin(t, "")
	idle := start(t, limitless("idle", "pause"))
	big := startHolding(t, service("service", holding(2450)), 2450)
	eventually(t, func(c *check) {
		assert.Positive(c, memoryLimitOver(idle.cgroup()))
		assert.Less(c, memoryLimitOver(idle.cgroup()), int64(100*mib), "batch has no room left")
	})
	expectNeighboursToStart(t)
	assertAlive(t, idle, big)
}

func TestAFullTmpfsStopsOnlyItsOwnPod(t *testing.T) {
	shrinkPodsRoot(t)
	begin(t, "")
	big := startHolding(t, service("service", holding(1500)), 1500)
	earlier := start(t, critical("earlier", "pause"))
	m := limitless("scratch", "fill 2600").spec("volumes", []object{{"name": "scratch", "emptyDir": object{"medium": "Memory"}}})
	m.main()["volumeMounts"] = []object{{"name": "scratch", "mountPath": "/scratch"}}
	scratch := create(t, m).cgroup()
	// On v2 it stalls at the soft bound.
	bound := byVersion(standin.Cgroup.MemoryBytes, standin.Cgroup.SoftMemoryBytes)
	eventually(t, func(c *check) {
		require.Greater(c, scratch.UsedBytes(), int64(300*mib))
		assert.InDelta(c, tightest(scratch, bound), scratch.UsedBytes(), 32*mib)
	})

	expectNeighboursToStart(t)
	assertAlive(t, big, earlier, start(t, halfCPUPod("batch", "pause")))
}

func TestBatchOutsideBestEffortDiesAtItsBound(t *testing.T) {
	const serviceMiB, neighbourMiB = 1500, 100
	since := time.Now()
	shrinkPodsRoot(t)
	begin(t, withMetrics)
	big := startHolding(t, service("service", holding(serviceMiB)), serviceMiB)
	proxy := startHolding(t, critical("proxy", holding(neighbourMiB)), neighbourMiB)
	inside := startHolding(t, limitless("inside", holding(neighbourMiB)), neighbourMiB)

	outside := create(t, limitless("outside", "hog 200 2500").outsideBestEffort())
	awaitRestart(t, outside)
	const roomMiB = podsMiB - hardLineMiB - serviceMiB - 2*neighbourMiB
	require.InDelta(t, roomMiB, outside.cgroup().PeakBytes()/mib, 150, "the MiB at which it died")
	assertAlive(t, big, proxy, inside)
	expectKillReport(t, outside, "bound", since)
	assert.Zero(t, killCount(t, "limit"))
}

func TestABoundCountsKernelMemory(t *testing.T) {
	shrinkPodsRoot(t)
	begin(t, "")
	// The first bound should be the tightest: after a refusal, an earlier one would stay in the file.
	sh(t, "systemctl stop ebbd")
	job := start(t, limitless("tables", "tables 300"))
	awaitUse(t, job.cgroup(), 300)
	startHolding(t, service("service", holding(2300)), 2300)

	sh(t, "systemctl start ebbd")
	eventually(t, func(c *check) {
		require.Positive(c, memoryLimitOver(job.cgroup()), "it has no bound")
		slack := memoryLimitOver(job.cgroup()) - job.cgroup().UsedBytes()
		assert.Greater(c, slack, int64(4*mib))
		assert.Less(c, slack, int64(72*mib))
	})
	assert.NotContains(t, problems(t), health.OverLimit)
	assertAlive(t, job)
}

func TestNoBatchPodIsKilledWhileThereIsRoom(t *testing.T) {
	shrinkPodsRoot(t)
	begin(t, "")
	idle := startAll(t, limitless("inside", "pause"), limitless("outside", "pause").outsideBestEffort(), limitless("third", "pause"))
	// The first takes far more than an equal part of the room, and the second most of the rest.
	first := startHolding(t, limitless("first", holding(1400)), 1400)
	second := startHolding(t, limitless("second", holding(350)).outsideBestEffort(), 350)
	all := []*pod{first, second, idle["inside"], idle["outside"], idle["third"]}
	assertAlive(t, all...)

	eventually(t, func(c *check) {
		roomMiB := headroomMiB() - hardLineMiB
		for _, p := range all {
			require.Positive(c, p.cgroup().MemoryBytes(), "%s has no bound", p.Metadata.Name)
			leftMiB := (p.cgroup().MemoryBytes() - p.cgroup().UsedBytes()) / mib
			assert.InEpsilon(c, roomMiB, leftMiB, 0.15, "%s may take all of the room", p.Metadata.Name)
		}
	})
}
