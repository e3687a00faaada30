package evict

import (
	"fmt"
	"time"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// state is how far a workload is on its way out.
//
//	staying ─▶ asked ─▶ refused ─▶ staying
//	   │         ├────▶ hurried ─▶ stuck
//	   ├─────────┴────▶ leaving ─▶ lingering ─▶ asked
//	   └──────────────▶ observed ─▶ staying
type state uint8

const (
	staying   state = iota
	asked           // the API server has not answered yet
	refused         // it is left alone for a while
	leaving         // it is being deleted, with its own grace period
	lingering       // that takes too long to count on, but an eviction can still shorten it
	hurried         // it has been evicted with a short grace period
	stuck           // it has outlasted that, and asking again would change nothing
	observed        // it would have been asked for, if ebbd were enforcing
)

// returnsMemory reports whether the workload's memory can be counted as on its way back.
func (s state) returnsMemory() bool {
	return s == asked || s == leaving || s == hurried || s == observed
}

type exit struct {
	state         state
	since         time.Duration
	refusedBefore bool
}

const (
	// A pod has its grace period and this long to go.
	exitAllowance = 10 * time.Second
	refusalPause  = 5 * time.Second
)

func (e *Evictor) stateOf(w *workload.Workload) state {
	if exit := e.exits[w]; exit != nil {
		return exit.state
	}
	return staying
}

func (e *Evictor) enter(w *workload.Workload, state state) {
	if e.Table.All()[w.UID] != w {
		return
	}
	if e.exits[w] == nil {
		e.exits[w] = &exit{}
	}
	e.exits[w].state = state
	e.exits[w].since = e.Loop.Now()
}

// Planned implements workload.Follower. A pod that someone else deletes frees its memory too.
func (e *Evictor) Planned(w *workload.Workload) {
	terminating := w.Kind == policy.KindBatch && w.Spec != nil && w.Spec.Terminating
	if state := e.stateOf(w); terminating && (state == staying || state == refused) {
		e.enter(w, leaving)
	}
}

// Removed implements workload.Follower.
func (e *Evictor) Removed(w *workload.Workload) {
	delete(e.exits, w)
	delete(e.killedAt, w)
}

// Tick moves on the workloads whose time has run out.
func (e *Evictor) Tick() {
	now := e.Loop.Now()
	var problem error
	for w, exit := range e.exits {
		age := now - exit.since
		overdue := age > e.Terms().Grace+exitAllowance
		switch {
		case exit.state == refused && age >= refusalPause:
			e.enter(w, staying)
		case exit.state == observed && e.Terms().Enforcing:
			e.enter(w, staying)
		case exit.state == leaving && overdue:
			e.enter(w, lingering)
			e.Table.SetVictim(w, false)
		case exit.state == hurried && overdue:
			e.enter(w, stuck)
			e.Table.SetVictim(w, false)
			e.Decide(w.Name(), fmt.Sprintf("It is still there %v after its eviction, so ebbd no longer counts on its memory.", age.Round(time.Second)))
		}
		if exit.state == stuck {
			problem = fmt.Errorf("%s was evicted, and its cgroup is still there", w.Name())
		}
	}
	e.Board.Set(health.EvictionStuck, problem)
	if now > e.refusedAt+2*refusalPause {
		e.Board.Set(health.EvictionBlocked, nil)
	}
}
