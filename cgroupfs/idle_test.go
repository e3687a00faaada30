package cgroupfs_test

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/scripts/standin"
)

func TestTheGateIsNeededUnlessSystemdClearsTheFlag(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		layout := r.layout()
		assert.True(r, layout.IdleNeedsGate(251))
		assert.Equal(r, r.v2 && layout.Systemd(), !layout.IdleNeedsGate(252))
	})
}

func TestAKernelCanLackTheFlag(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.open()
		assert.True(r, r.tree.HasIdle())
		r.node.BestEffort().HideFile("cpu.idle")
		r.open()
		assert.False(r, r.tree.HasIdle())
	})
}

// keepIdle starts the keeper on scratch cgroups, and waits for the flag.
func keepIdle(t *testing.T, gated bool) (*cgroupfs.Tree, standin.Cgroup) {
	node, layout := newScratch(t)
	if !layout.HasIdle() {
		t.Skip("needs Linux 5.15")
	}
	tree, _ := openScratch(layout, node.Dir)
	t.Cleanup(tree.Close)
	require.NoError(t, tree.SetIdle(true, gated))
	require.False(t, tree.KeepsIdle(), "nothing is written before Enforce")

	tree.Enforce(false)
	require.NoError(t, tree.SetIdle(true, gated))
	require.True(t, tree.KeepsIdle())
	awaitIdle(t, node.BestEffort)
	return tree, node.BestEffort
}

func awaitIdle(t *testing.T, root standin.Cgroup) {
	t.Helper()
	require.Eventually(t, func() bool { return root.Read("cpu.idle", "cpu.idle") == "1" }, patience, 5*time.Millisecond)
}

func assertNotIdle(t *testing.T, root standin.Cgroup) {
	t.Helper()
	assert.Equal(t, "0", root.Read("cpu.idle", "cpu.idle"))
	assert.Equal(t, root.WeightOf(2), root.Weight())
}

// echo writes from another process, since the keeper passes over its own.
func echo(file string, value int64) error {
	return exec.Command("sh", "-c", `echo "$1" >"$2"`, "sh", fmt.Sprint(value), file).Run()
}

func TestTheKeeperSetsTheFlagAgain(t *testing.T) {
	tree, root := keepIdle(t, false)
	require.Error(t, echo(root.File("cpu.shares", "cpu.weight"), root.WeightOf(2)), "the kernel refuses an idle group's weight")
	require.NoError(t, echo(root.File("cpu.idle", "cpu.idle"), 0))
	awaitIdle(t, root)

	require.NoError(t, tree.Release())
	assert.False(t, tree.KeepsIdle())
	assertNotIdle(t, root)
}

func TestTheGateLetsKubeletWriteTheWeight(t *testing.T) {
	tree, root := keepIdle(t, true)
	for range 3 {
		require.NoError(t, echo(root.File("cpu.shares", "cpu.weight"), root.WeightOf(2)))
		awaitIdle(t, root)
	}
	require.NoError(t, tree.SetIdle(false, false))
	assertNotIdle(t, root)
}
