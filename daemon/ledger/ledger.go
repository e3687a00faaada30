// Package ledger adds up what batch has recovered since ebbd started, and for how long it has been held back.
package ledger

import (
	"maps"
	"time"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// No namespace can have these names.
const (
	units    = "(units)"
	overflow = "(other)"
)

const (
	// mostNamespaces bounds the series that users can make a Prometheus hold.
	mostNamespaces = 100
	// A namespace that has had no batch here for this long gives up its place.
	namespaceMemory = time.Hour
)

// Ledger outlasts a cgroup tree. Its methods belong to the loop.
type Ledger struct {
	batch, idle control.Usage
	namespaces  map[string]*account
	heldBack    map[policy.Restraint]time.Duration
	now         time.Duration // at the last Advance
}

type account struct {
	control.Usage
	seenAt time.Duration
}

// New starts from nothing.
func New() *Ledger {
	return &Ledger{namespaces: map[string]*account{}, heldBack: map[policy.Restraint]time.Duration{}}
}

// Advance returns the time since the last call, for which the caller then books what it sees now.
func (l *Ledger) Advance(now time.Duration) (elapsed time.Duration) {
	elapsed = now - l.now
	l.now = now
	maps.DeleteFunc(l.namespaces, func(_ string, a *account) bool { return now-a.seenAt >= namespaceMemory })
	return elapsed
}

// AddCPU books CPU time.
func (l *Ledger) AddCPU(w *workload.Workload, used time.Duration) {
	l.add(w, control.Usage{CPUSeconds: used.Seconds()})
}

// AddMemory books memory that has been held for some time.
func (l *Ledger) AddMemory(w *workload.Workload, held policy.Bytes, elapsed time.Duration) {
	l.add(w, usageOf(policy.Amounts{Memory: held}, elapsed))
}

// add passes over best-effort pods, which would run without ebbd too.
func (l *Ledger) add(w *workload.Workload, usage control.Usage) {
	if w.Kind != policy.KindBatch {
		return
	}
	l.batch = l.batch.Plus(usage)
	// After a restart, a pod is known to be batch before its namespace is known.
	name := overflow
	switch {
	case w.Unit:
		name = units
	case w.Spec != nil && (l.namespaces[w.Spec.Namespace] != nil || len(l.namespaces) < mostNamespaces):
		name = w.Spec.Namespace
	}
	if l.namespaces[name] == nil {
		l.namespaces[name] = &account{}
	}
	account := l.namespaces[name]
	account.Usage = account.Plus(usage)
	account.seenAt = l.now
}

// AddIdle books the room that there has been for batch, whether it was used or not.
func (l *Ledger) AddIdle(room policy.Amounts, elapsed time.Duration) {
	l.idle = l.idle.Plus(usageOf(room, elapsed))
}

// AddHeldBack books each restraint once, however many workloads feel it.
func (l *Ledger) AddHeldBack(held map[string][]policy.Restraint, elapsed time.Duration) {
	felt := map[policy.Restraint]bool{}
	for _, restraints := range held {
		for _, restraint := range restraints {
			felt[restraint] = true
		}
	}
	for restraint := range felt {
		l.heldBack[restraint] += elapsed
	}
}

func usageOf(amounts policy.Amounts, elapsed time.Duration) control.Usage {
	return control.Usage{CPUSeconds: amounts.CPU.Over(elapsed).Seconds(), MemoryByteSeconds: float64(amounts.Memory) * elapsed.Seconds()}
}

// Totals returns a copy.
func (l *Ledger) Totals() control.Savings {
	totals := control.Savings{Batch: l.batch, Idle: l.idle, Namespaces: make(map[string]control.Usage, len(l.namespaces))}
	for name, account := range l.namespaces {
		totals.Namespaces[name] = account.Usage
	}
	for _, restraint := range policy.PossibleRestraints() {
		totals.HeldBack = append(totals.HeldBack, control.HeldBack{Restraint: restraint, Time: l.heldBack[restraint]})
	}
	return totals
}
