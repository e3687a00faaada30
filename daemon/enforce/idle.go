package enforce

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// Idle keeps cpu.idle on the BestEffort root.
type Idle struct {
	tree    *cgroupfs.Tree
	board   *health.Board
	retryAt time.Time
}

const idleRetry = 10 * time.Second

// NewIdle does no I/O.
func NewIdle(tree *cgroupfs.Tree, board *health.Board) *Idle { return &Idle{tree: tree, board: board} }

// Apply implements Enforcer.
func (i *Idle) Apply(plan *policy.Plan) {
	if plan.Idle.Set && time.Now().Before(i.retryAt) {
		return
	}
	err := i.tree.SetIdle(plan.Idle.Set, plan.Idle.Gated)
	if err != nil {
		i.retryAt = time.Now().Add(idleRetry)
	}
	i.board.Set(health.IdleFailing, err)
}

// Planned implements Enforcer.
func (i *Idle) Planned(*workload.Workload) {}

// Release implements Enforcer.
func (i *Idle) Release() error {
	i.board.Clear(health.IdleFailing)
	return i.tree.SetIdle(false, false)
}
