// Package evict ends batch workloads, and reports each end that ebbd is the cause of.
package evict

import (
	"context"
	"fmt"
	"time"

	"github.com/rs/zerolog"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// API is what evictions need of the API server.
type API interface {
	HasAPI() bool
	Evict(ctx context.Context, pod *policy.Pod, grace time.Duration) error
}

// Systemd is what ending a unit needs of systemd. Neither call waits for the unit to go.
type Systemd interface {
	Stop(ctx context.Context, unit string) error
	Kill(ctx context.Context, unit string) error
}

// Terms are the parts of the daemon's settings and state that evictions depend on.
type Terms struct {
	API        API
	Listed     bool // there is a current pod list
	Enforcing  bool
	ForMemory  bool          // ebbd may evict pods when memory is short
	StopsUnits bool          // and stop units
	Grace      time.Duration // for a workload that is ended for memory
}

// Options connect an Evictor to the rest of the daemon.
type Options struct {
	Loop    *loop.Loop
	Board   *health.Board
	Log     zerolog.Logger
	Table   *workload.Table
	Systemd Systemd
	Counts  *control.Evictions
	Terms   func() Terms
	Decide  func(pod, text string)                             // notes a decision for `ebbd explain`
	Tell    func(w *workload.Workload, reason, message string) // records an Event
	Refused func()                                             // the next victim should not have to wait for the tick
}

// Evictor follows the workloads that are on their way out.
type Evictor struct {
	Options
	exits     map[*workload.Workload]*exit
	killedAt  map[*workload.Workload]time.Duration // when a kill was last reported
	refusedAt time.Duration
	starvedAt time.Duration // when pods were last evicted for starvation
}

// drainRate is the most evictions that a drain asks for in a second.
const drainRate = 5

// New does no I/O.
func New(options Options) *Evictor {
	return &Evictor{
		Options:  options,
		exits:    map[*workload.Workload]*exit{},
		killedAt: map[*workload.Workload]time.Duration{},
	}
}

// Close ends the evictor's problems.
func (e *Evictor) Close() {
	e.Board.Clear(health.MemoryShort, health.EvictionBlocked, health.EvictionStuck)
}

// FreeMemory acts on a new plan for memory. It reports whether more is needed than is on its way back already.
func (e *Evictor) FreeMemory(plan *policy.MemoryPlan, holdings []policy.Holding) (short bool) {
	if plan.Release == 0 {
		e.Board.Set(health.MemoryShort, nil)
		return false
	}
	terms := e.Terms()
	release := plan.Release
	var candidates []policy.Candidate
	for _, holding := range holdings {
		switch w := e.Table.All()[holding.UID]; {
		case w == nil:
		case holding.OnHost && plan.PodsOnly:
		case e.stateOf(w).returnsMemory():
			release -= holding.Use.Held()
		case terms.forMemory(w) && policy.Evictable(w.Spec, w.Tier) && e.mayAsk(w, terms):
			candidates = append(candidates, policy.Candidate{Pod: w.Spec, Held: holding.Use.Held()})
		}
	}

	victims := policy.ChooseVictims(candidates, release)
	for _, victim := range victims {
		why := fmt.Sprintf("%s, so %v must be freed; %s", plan.Why, release, victim)
		e.ask(e.Table.All()[victim.Pod.UID], request{why: why, grace: terms.Grace, count: &e.Counts.ForMemory})
	}
	e.Board.Set(health.MemoryShort, health.ErrorIf(release > 0 && len(victims) == 0, "%s", plan.Why))
	return release > 0
}

func (t Terms) forMemory(w *workload.Workload) bool {
	if w.Unit {
		return t.StopsUnits
	}
	return t.ForMemory
}

// Drain evicts a few more batch pods. Nothing is short, so they keep their own grace periods. Units have nowhere else to go.
func (e *Evictor) Drain() {
	terms := e.Terms()
	count := 0
	for _, w := range e.Table.All() {
		if count < drainRate && !w.Unit && policy.Evictable(w.Spec, w.Tier) && e.mayAsk(w, terms) && e.stateOf(w) != lingering && !w.Spec.Terminating {
			count++
			e.ask(w, request{why: "the node is being drained of batch", grace: ownGrace, count: &e.Counts.ForDrain})
		}
	}
}

func (e *Evictor) mayAsk(w *workload.Workload, terms Terms) bool {
	reachable := w.Unit || (terms.Listed && terms.API.HasAPI())
	if !reachable {
		return false
	}
	state := e.stateOf(w)
	return state == staying || state == lingering
}

// ownGrace leaves a pod the grace period of its spec.
const ownGrace time.Duration = 0

// request is for one eviction.
type request struct {
	why   string
	grace time.Duration
	count *uint64 // of the evictions with this cause
}

func (e *Evictor) ask(w *workload.Workload, r request) {
	terms := e.Terms()
	if !terms.Enforcing {
		e.Decide(w.Name(), "Would have evicted it: "+r.why+".")
		e.enter(w, observed)
		return
	}
	e.enter(w, asked)
	spec := w.Spec
	e.Loop.Go(func(ctx context.Context) {
		var err error
		if spec.Unit {
			err = e.Systemd.Stop(ctx, spec.Name)
		} else {
			err = terms.API.Evict(ctx, spec, r.grace)
		}
		e.Loop.Post(func() {
			if err != nil {
				e.takeRefusal(w, r.why, err)
			} else {
				e.takeAcceptance(w, r)
			}
		})
	})
}

func (e *Evictor) takeAcceptance(w *workload.Workload, r request) {
	e.Counts.Accepted++
	*r.count++
	if w.Unit {
		e.Decide(w.Name(), "Stopped it: "+r.why+".")
		e.Log.Info().Str("unit", w.Name()).Str("reason", r.why).Msg("stopped")
		e.killAfter(w, r.grace)
	} else {
		e.Decide(w.Name(), "Evicted it: "+r.why+".")
		e.Log.Info().Str("pod", w.Name()).Str("reason", r.why).Msg("evicted")
	}
	e.Tell(w, "EvictedByEbbd", "Evicted by ebbd: "+r.why+".")
	if r.grace == ownGrace {
		e.enter(w, leaving)
	} else {
		e.enter(w, hurried)
	}
	e.Table.SetVictim(w, true)
}

// killAfter does for a unit what kubelet does for a pod. systemd itself would wait for 90 s.
func (e *Evictor) killAfter(w *workload.Workload, grace time.Duration) {
	name := w.Name()
	time.AfterFunc(grace, func() {
		e.Loop.Post(func() {
			if e.exits[w] != nil {
				e.Loop.Go(func(ctx context.Context) { _ = e.Systemd.Kill(ctx, name) }) // one that stays is reported as stuck
			}
		})
	})
}

func (e *Evictor) takeRefusal(w *workload.Workload, why string, err error) {
	e.Counts.Refused++
	exit := e.exits[w]
	if exit == nil {
		return // it has gone by itself, or with the tree
	}
	e.refusedAt = e.Loop.Now()
	e.Board.Set(health.EvictionBlocked, fmt.Errorf("%s: %w", w.Name(), err))
	if !exit.refusedBefore {
		exit.refusedBefore = true
		e.Decide(w.Name(), fmt.Sprintf("Its eviction was refused (%v), though %s.", err, why))
	}
	e.enter(w, refused)
	e.Refused()
}
