package enforce

import (
	"cmp"
	"errors"
	"fmt"
	"maps"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// Cgroups gives each workload its restriction. It visits only those whose restriction may have moved.
type Cgroups struct {
	tree        *cgroupfs.Tree
	table       *workload.Table
	board       *health.Board
	clearBursts bool

	plan    policy.Plan // the last one applied
	started bool
}

// NewCgroups writes nothing before the first plan, so that what an earlier process left stays until then.
// clearBursts is for a node that koordlet may have run on.
func NewCgroups(tree *cgroupfs.Tree, table *workload.Table, board *health.Board, clearBursts bool) *Cgroups {
	return &Cgroups{tree: tree, table: table, board: board, clearBursts: clearBursts, plan: policy.FirstPlan()}
}

// Apply implements Enforcer.
func (c *Cgroups) Apply(plan *policy.Plan) {
	last := c.plan
	c.plan = *plan
	// The active workloads come first, because they are the ones that services can be waiting for.
	for uid := range plan.Shares.Active {
		c.restrict(uid)
	}
	for uid := range last.Shares.Active {
		c.restrict(uid)
	}
	if !maps.Equal(plan.Memory.Bounds, last.Memory.Bounds) {
		for uid := range plan.Memory.Bounds {
			c.restrict(uid)
		}
		for uid := range last.Memory.Bounds {
			c.restrict(uid)
		}
	}
	for _, disks := range []policy.DisksPlan{plan.Disks, last.Disks} {
		for _, uid := range disks.Named() {
			c.restrict(uid)
		}
	}
	if !plan.Common().Equal(last.Common()) {
		for uid := range c.table.All() {
			c.restrict(uid)
		}
	}

	if !c.started {
		c.started = true
		c.tree.Enforce(c.clearBursts)
	}
	c.tree.SetSuppressedCPUs(plan.CPU.CPUs)
	c.tree.Retry()
	c.reportFailures()
}

func (c *Cgroups) restrict(uid string) {
	if w := c.table.All()[uid]; w != nil {
		c.Planned(w)
	}
}

// Planned implements Enforcer.
func (c *Cgroups) Planned(w *workload.Workload) { c.tree.Restrict(w.UID, w.Restriction(&c.plan)) }

// Release implements Enforcer. It also lifts what an earlier process left. Pods keep their own limits.
func (c *Cgroups) Release() error {
	c.board.Clear(health.WriteFailing, health.OverLimit)
	if !c.tree.Suppressing() {
		return nil
	}
	err := c.tree.Release()
	if !errors.Is(err, cgroupfs.ErrStillWriting) {
		c.board.Set(health.WriteFailing, err)
	}
	return err
}

func (c *Cgroups) reportFailures() {
	var failing, overLimit error
	for _, failure := range c.tree.Failures() {
		if !errors.Is(failure.Err, cgroupfs.ErrOverLimit) {
			failing = cmp.Or(failing, failure.Err)
		} else if w := c.table.All()[failure.UID]; w != nil {
			overLimit = fmt.Errorf("%s %w", w.Name(), failure.Err)
		}
	}
	c.board.Set(health.WriteFailing, failing)
	c.board.Set(health.OverLimit, overLimit)
}
