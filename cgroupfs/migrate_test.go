package cgroupfs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// releasedNode is a node as the release with version 1 of the record leaves it, with batch on hold.
type releasedNode struct {
	inside, outside, critical *simnode.Pod
	stock                     state
}

func (n releasedNode) pods() []*simnode.Pod { return []*simnode.Pod{n.inside, n.outside, n.critical} }

func (r *rig) runRelease() releasedNode {
	n := releasedNode{
		inside:   r.node.AddPod(simnode.PodSpec{}),
		outside:  r.node.AddPod(simnode.PodSpec{Requests: map[string]string{"cpu": "200m"}}),
		critical: r.node.AddPod(simnode.PodSpec{DaemonSet: true}),
	}
	n.stock = r.stateOf(n.pods()...)
	root := r.node.BestEffort()

	for _, g := range []simnode.Group{n.inside.Container(), n.inside.Group()} {
		r.write(g, r.weightFile(), r.byVersion("1024", "39"))
		r.write(g, r.quotaFile(), r.byVersion("35000", "100000"))
		r.write(g, r.memoryFile(), "1073741824")
	}
	r.write(n.outside.Group(), r.weightFile(), r.byVersion("2", "1"))
	r.write(n.outside.Group(), r.quotaFile(), "25000")
	r.write(n.critical.Group(), r.weightFile(), r.byVersion("262144", "10000"))
	r.write(root, r.quotaFile(), "35000")
	r.write(root, r.memoryFile(), "2147483648")

	const (
		own = `"want":{"cpu_shares":1024,"cpu_quota_us":100000,"memory_bytes":1073741824},` +
			`"undo":{"cpu_shares":2,"cpu_quota_us":-1,"memory_bytes":-1}`
		outside = `"want":{"cpu_shares":2,"cpu_quota_us":-1,"memory_bytes":-1},` +
			`"undo":{"cpu_shares":204,"cpu_quota_us":-1,"memory_bytes":-1},"kind":"batch","follows":true`
		placed = `,"placed":true`
	)
	lines := []string{
		r.line(root, `"want":{"cpus":"3"},"undo":{"memory_bytes":-1},"suppressed":true,"idle":true`+r.byVersion("", placed)),
		r.line(n.inside.Group(), own+`,"kind":"batch"`),
		r.line(n.inside.Container(), own+r.byVersion(placed, "")),
		r.line(n.outside.Group(), outside+r.byVersion("", placed)),
		r.line(n.critical.Group(), `"want":{"cpu_shares":262144},"undo":{"cpu_shares":2},"kind":"critical"`),
	}
	if r.v2 {
		r.write(root, "cpuset.cpus", "3")
		r.write(n.outside.Group(), "cpuset.cpus", "3")
		r.write(root, "memory.high", "1610612736")
		r.write(root, "io.weight", "1")
		r.write(root, "io.bfq.weight", "1")
	} else {
		r.write(n.inside.Container(), "cpuset.cpus", "3")
		for _, g := range []simnode.Group{n.inside.Sandbox(), n.outside.Sandbox(), n.outside.Container(), n.critical.Sandbox(), n.critical.Container()} {
			r.write(g, "cpuset.cpus", "3")
			lines = append(lines, r.line(g, `"placed":true`))
		}
	}
	r.write(root, "cpu.idle", "1")
	r.writeJournal(1, lines...)
	return n
}

func TestAnUpgradeMovesTheRestrictionsFromTheRootToBatch(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		n := r.runRelease()
		r.open()
		assert.True(r, r.tree.Suppressing())
		assert.Equal(r, "3", r.tree.SuppressedCPUs().String())
		r.restrict(n.inside, everything())
		r.restrict(n.outside, everything())
		r.tree.Enforce(false)
		r.pass(time.Second)
		r.assertNoErrors()
		assert.Contains(r, r.journal(), `{"version":2,`)

		freed := r.stateOf(n.critical)
		assert.True(r, n.critical.Group().HasShares(policy.MaxShares))
		delete(freed, n.critical.Group().Path()+"/"+r.weightFile())
		assert.Subset(r, n.stock, freed)
		for _, pod := range []*simnode.Pod{n.inside, n.outside} {
			assert.EqualValues(r, 250, pod.Group().Quota())
			assert.Equal(r, "3", pod.Container().CPUs().String())
		}

		r.restrict(n.inside, policy.Unrestricted())
		r.assertOwnLimits(n.inside)
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, n.stock, r.stateOf(n.pods()...))
	})
}

func TestRestoreReadsVersion1(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		n := r.runRelease()
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, n.stock, r.stateOf(n.pods()...))
	})
}

func TestRestoringIdleAloneKeepsTheRestOfVersion1Owed(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		n := r.runRelease()
		root := r.node.BestEffort()
		r.restore(cgroupfs.RestoreIdle)
		assert.Equal(r, "0", root.Read("cpu.idle"))
		assert.True(r, root.HasShares(policy.MinShares))
		assert.EqualValues(r, 350, root.Quota())

		r.restore(cgroupfs.RestoreSuppression)
		assert.Subset(r, n.stock, r.stateOf())
		r.assertOwnLimits(n.inside)
	})
}
