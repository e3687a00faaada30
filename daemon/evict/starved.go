package evict

import (
	"fmt"
	"time"

	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// starvedPause lets the pods that stay show what they get now. It holds after a start too.
const starvedPause = 20 * time.Second

// FreeCPU evicts starved pods, so that they can run elsewhere. Nothing is short, so they keep their own grace periods.
func (e *Evictor) FreeCPU(plan *policy.StarvationPlan, used func(*workload.Workload) policy.Millicores) {
	if plan.Release == 0 || e.Loop.Now()-e.starvedAt < starvedPause {
		return
	}
	terms := e.Terms()
	release := plan.Release
	var candidates []policy.Starving
	for _, w := range e.Table.All() {
		switch {
		case w.Leaving() || !policy.EvictableWhenStarved(w.Spec, w.Tier):
		case e.stateOf(w) == observed:
			release -= w.Spec.Request().CPU
		case e.mayAsk(w, terms):
			candidates = append(candidates, policy.Starving{Pod: w.Spec, Used: used(w)})
		}
	}
	for _, victim := range policy.ChooseStarving(candidates, release) {
		e.starvedAt = e.Loop.Now()
		why := fmt.Sprintf("batch is starved of CPU here, so requests of %v must go; the pod has priority %d and requests %v",
			release, victim.Pod.Priority, victim.Pod.Request().CPU)
		e.ask(e.Table.All()[victim.Pod.UID], request{why: why, grace: ownGrace, count: &e.Counts.ForStarvation})
	}
}
