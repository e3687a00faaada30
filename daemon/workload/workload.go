// Package workload joins the pod list to the cgroups, and gives each workload its kind and its own limits.
package workload

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
)

// Workload is a cgroup with a kind. It is there for as long as its cgroup is.
type Workload struct {
	cgroupfs.Pod
	Spec    *policy.Pod // nil until the pod is in a list; a unit has a stand-in
	AddedAt time.Duration

	// These come from its plan.
	Kind        policy.Kind
	Entitlement policy.Entitlement
	MemoryLimit policy.Bytes // its own
	// EbbdsLimit says that one of its own memory limits is lower than kubelet would have it.
	EbbdsLimit bool
	// Spared says that it may yet turn out to be critical, and is not to be restricted until that is clear.
	Spared bool

	inSystemNamespace bool // looked up only if no list has it in time

	victim    bool
	startedAt time.Duration // when its newest cgroup appeared; zero if that was before ebbd's time
	resizedAt time.Duration // when kubelet last changed its limits unannounced; zero if it never has
	askAt     time.Duration // when to ask for its spec again
}

// Name is namespace/name, or else the UID.
func (w *Workload) Name() string {
	if w.Spec == nil {
		return w.UID
	}
	return w.Spec.FullName()
}

// Leaving reports whether it has been told to end.
func (w *Workload) Leaving() bool { return w.victim || (w.Spec != nil && w.Spec.Terminating) }

// Restriction returns what the node's plan asks of it.
func (w *Workload) Restriction(plan *policy.Plan) policy.Restriction {
	if w.Spared {
		return policy.Unrestricted()
	}
	if w.Unit {
		return plan.Restriction(w.UID, w.Kind).ForUnit()
	}
	return plan.Restriction(w.UID, w.Kind)
}

// Set is some of the workloads, so that a tick or an event need not visit them all.
type Set[T comparable] map[T]struct{}

// Keep adds or removes an item.
func (s Set[T]) Keep(item T, member bool) {
	if member {
		s[item] = struct{}{}
	} else {
		delete(s, item)
	}
}
