package enforce

import (
	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// Priorities keeps SCHED_IDLE on suppressed workloads' threads, and the host's weight.
type Priorities struct {
	tree  *cgroupfs.Tree
	table *workload.Table
	board *health.Board

	started, idle bool
	hostFactor    int // 0 until the weight is known to be as planned
}

// NewPriorities does no I/O.
func NewPriorities(tree *cgroupfs.Tree, table *workload.Table, board *health.Board) *Priorities {
	return &Priorities{tree: tree, table: table, board: board}
}

// Apply implements Enforcer.
func (p *Priorities) Apply(plan *policy.Plan) {
	p.weighHost(plan.CPU.HostFactor)
	if !p.started || p.idle != plan.Idle.Set {
		p.started = true
		p.idle = plan.Idle.Set
		p.board.SetPart(health.IdleFailing, "threads", nil)
		for _, w := range p.table.All() {
			p.Planned(w)
		}
	}
	for _, uid := range plan.Idle.Due {
		if w := p.table.All()[uid]; w != nil {
			p.Planned(w)
		}
	}
}

// weighHost looks at a raised weight each time, since systemd may have reset it.
func (p *Priorities) weighHost(factor int) {
	if factor == 1 && p.hostFactor == 1 {
		return
	}
	err := p.tree.WeighHost(factor)
	if err == nil {
		p.hostFactor = factor
	}
	p.board.SetPart(health.IdleFailing, "host", err)
}

// Planned implements Enforcer.
func (p *Priorities) Planned(w *workload.Workload) {
	if !p.started {
		return
	}
	idle := p.idle && w.Kind.Suppressed() && !w.Spared
	if err := p.tree.SetIdle(w.UID, idle); err != nil || idle {
		p.board.SetPart(health.IdleFailing, "threads", err)
	}
}

// Release implements Enforcer.
func (p *Priorities) Release() error {
	p.board.Clear(health.IdleFailing)
	return p.tree.ReleasePriorities()
}
