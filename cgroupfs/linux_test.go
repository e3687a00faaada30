package cgroupfs_test

import (
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/standin"
	"github.com/ebbd/ebbd/topology"
)

// newScratch makes cgroups on the real kernel, which are removed when the test ends.
func newScratch(t *testing.T) (*standin.Node, *cgroupfs.Layout) {
	if os.Geteuid() != 0 {
		t.Skip("needs root")
	}
	node, err := standin.New()
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, node.Close()) })
	layout, err := cgroupfs.Locate(cgroupfs.Linux{}, node.Root.Path)
	require.NoError(t, err)
	return node, layout
}

// openScratch drops the tree's news.
func openScratch(layout *cgroupfs.Layout, runDir string) (*cgroupfs.Tree, []cgroupfs.Pod) {
	return cgroupfs.Open(layout, cgroupfs.Options{RunDir: runDir, Post: func(func()) {}})
}

func TestARealPodIsRestrictedAndRestored(t *testing.T) {
	node, layout := newScratch(t)
	pod, err := node.AddPod("batch", nil)
	require.NoError(t, err)
	tree, pods := openScratch(layout, node.Dir)
	require.Len(t, pods, 1)
	uid := pods[0].UID

	restriction := share(250)
	stockCPUs := pods[0].Dir.EffectiveCPUs()
	restriction.CPUs = topology.NewCPUSet(slices.Collect(stockCPUs.All())[:min(1, stockCPUs.Len())]...)
	// On v1 a group inside a container has to move with it.
	nested := pod.Container.Child("nested")
	if !layout.V2 {
		require.NoError(t, nested.Create(false))
	}
	tree.SetPodPlan(uid, policy.PlanPod(policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort}))
	tree.ContainerStarted(tree.Containers(uid)[0].ID, "main")
	tree.Restrict(uid, restriction)
	tree.Enforce(false)
	assert.EqualValues(t, 25_000, pod.QuotaMicros())
	assert.Equal(t, restriction.CPUs.String(), pod.Container.CPUs())
	assert.Equal(t, pod.WeightOf(1024), pod.Container.Weight())
	for _, group := range []standin.Cgroup{pod.Cgroup, pod.Container} {
		assert.Eventually(t, func() bool { return group.MemoryBytes() == int64(policy.GiB) }, patience, time.Millisecond)
	}
	assert.Zero(t, tree.Counters().Errors)

	tree.Close()
	layout, _, err = cgroupfs.Recorded(cgroupfs.Linux{}, node.Dir)
	require.NoError(t, err)
	tree, _ = openScratch(layout, node.Dir)
	defer tree.Close()
	_, err = tree.Restore(cgroupfs.RestoreAll)
	require.NoError(t, err)
	for _, group := range []standin.Cgroup{pod.Cgroup, pod.Container} {
		assert.EqualValues(t, standin.Unlimited, group.QuotaMicros())
		assert.EqualValues(t, standin.Unlimited, group.MemoryBytes())
		assert.Equal(t, stockCPUs.String(), group.CPUs())
	}
	if !layout.V2 {
		assert.Equal(t, stockCPUs.String(), nested.CPUs())
	}
}

func TestARealMeterSeesUseAndKills(t *testing.T) {
	node, layout := newScratch(t)
	pod, err := node.AddPod("batch", nil)
	require.NoError(t, err)
	tree, pods := openScratch(layout, node.Dir)
	defer tree.Close()
	meter := tree.Meter(pods[0].Dir)
	defer meter.Close()
	events, err := meter.MemoryEvents()
	require.NoError(t, err)
	assert.Zero(t, events)

	require.NoError(t, pod.Write("memory.limit_in_bytes", "memory.max", "16M"))
	_ = pod.Write("memory.swappiness", "memory.swap.max", "0") // a kernel without swap lacks the file
	require.Error(t, pod.Container.Command("dd", "if=/dev/zero", "of=/dev/null", "bs=64M", "count=1").Run())
	events, err = meter.MemoryEvents()
	require.NoError(t, err)
	assert.Positive(t, events.Kills)
	used, err := meter.CPUTime()
	require.NoError(t, err)
	assert.Positive(t, used)

	require.NoError(t, node.RemovePod(pod))
	_, err = meter.CPUTime()
	assert.ErrorIs(t, err, unix.ENODEV)
}

func TestV1ReportsRealReclaim(t *testing.T) {
	node, layout := newScratch(t)
	if layout.V2 {
		t.Skip("needs cgroup v1")
	}
	pod, err := node.AddPod("batch", nil)
	require.NoError(t, err)
	var reclaimed atomic.Bool
	stop, err := cgroupfs.Linux{}.OnReclaim(filepath.Dir(node.Root.File("memory.stat", "")), func() { reclaimed.Store(true) })
	require.NoError(t, err)
	defer stop()

	require.NoError(t, node.Root.Write("memory.limit_in_bytes", "", "16M"))
	// Reading a hole fills the page cache and needs no disk.
	sparse := filepath.Join(node.Dir, "sparse")
	require.NoError(t, os.WriteFile(sparse, nil, 0o600))
	require.NoError(t, os.Truncate(sparse, int64(64*policy.MiB)))
	var stat unix.Statfs_t
	require.NoError(t, unix.Statfs(sparse, &stat))
	if stat.Type == unix.TMPFS_MAGIC {
		t.Skip("needs a temporary directory with a page cache")
	}
	require.NoError(t, pod.Container.Command("cat", sparse).Run())
	assert.Eventually(t, reclaimed.Load, patience, time.Millisecond)
}
