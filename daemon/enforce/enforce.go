// Package enforce carries the node's plan out. In observe mode there are no enforcers.
package enforce

import (
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// Enforcer applies one part of the plan, and puts its problems on the board.
type Enforcer interface {
	// Apply is called with each new plan.
	Apply(plan *policy.Plan)
	// Planned is called when a workload has come, or its own plan has changed.
	Planned(w *workload.Workload)
	// Release lifts what it has applied. After an error it can be called again.
	Release() error
}
