package policy

import (
	"cmp"
	"slices"
	"time"
)

// Supply is what batch pods ask for, what they could have, and what they use.
type Supply struct{ Request, Limit, Used Millicores }

// StarvationSettings are the operator's choices, in Koordinator's terms.
type StarvationSettings struct {
	// Batch is starved if it can have BelowPercent of its request or less. Evictions then free what it lacks of ToPercent.
	BelowPercent, ToPercent int
	// It counts only while batch uses this much of what it can have.
	BusyPercent int
	Window      time.Duration
}

// release is Koordinator's rule: the requests that have to go.
func (s Supply) release(settings StarvationSettings) Millicores {
	if s.Limit <= 0 || s.Request <= 0 {
		return 0
	}
	busy := s.Limit < OneCPU || s.Used*100 >= s.Limit*Millicores(settings.BusyPercent)
	satisfaction := float64(s.Limit) / float64(s.Request)
	if !busy || satisfaction > float64(settings.BelowPercent)/100 {
		return 0
	}
	return Millicores(float64(s.Request) * (float64(settings.ToPercent)/100 - satisfaction))
}

// StarvedRelease needs both the window's average and the latest second to be starved, and takes the lesser answer.
func StarvedRelease(average, latest Supply, settings StarvationSettings) Millicores {
	return min(average.release(settings), latest.release(settings))
}

// Supplied returns what batch could have had: its budget, unless services leave less than that.
func Supplied(plan *CPUPlan, node Millicores) Millicores {
	idle := node - plan.Use.Services - plan.Use.Host
	// Nothing at all would read as "not known".
	return max(1, min(plan.Budget, max(idle, plan.Use.Batch)))
}

// StarvationPlan says whether batch pods would be better off on another node. The next plan is made from it.
type StarvationPlan struct {
	Starved bool       // over the whole window
	Release Millicores // the requests that evictions should free
	Reasons Reasons

	seconds []Supply // oldest first
}

// PlanStarvation takes one second's supply. A hold starts the window again, since that starves batch on purpose.
func PlanStarvation(last StarvationPlan, latest Supply, held bool, settings StarvationSettings) StarvationPlan {
	if held || latest.Request == 0 || settings.BelowPercent == 0 {
		return StarvationPlan{}
	}
	length := int(settings.Window.Seconds())
	plan := StarvationPlan{seconds: slices.Concat(last.seconds[max(0, len(last.seconds)+1-length):], []Supply{latest})}
	if len(plan.seconds) < length {
		return plan
	}

	var sum Supply
	for _, second := range plan.seconds {
		sum = Supply{Request: sum.Request + second.Request, Limit: sum.Limit + second.Limit, Used: sum.Used + second.Used}
	}
	count := Millicores(length)
	average := Supply{Request: sum.Request / count, Limit: sum.Limit / count, Used: sum.Used / count}
	plan.Starved = average.release(settings) > 0
	plan.Release = StarvedRelease(average, latest, settings)
	if plan.Starved {
		plan.Reasons.Addf("Batch is starved: for %v its pods could have %v of the %v that they request, which is %d%% or less.",
			settings.Window, average.Limit, average.Request, settings.BelowPercent)
	}
	return plan
}

// Starving is a pod that could be evicted for starvation, with the CPU that it uses.
type Starving struct {
	Pod  *Pod
	Used Millicores
}

// ChooseStarving returns pods whose requests add up to the release: lowest priority first, then most use for its request.
func ChooseStarving(candidates []Starving, release Millicores) (victims []Starving) {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(c Starving) bool { return c.Pod.Request().CPU == 0 })
	use := func(c Starving) float64 { return float64(c.Used) / float64(c.Pod.Request().CPU) }
	slices.SortFunc(candidates, func(a, b Starving) int {
		return cmp.Or(cmp.Compare(a.Pod.Priority, b.Pod.Priority), cmp.Compare(use(b), use(a)), cmp.Compare(a.Pod.UID, b.Pod.UID))
	})
	for _, candidate := range candidates {
		if release > 0 {
			victims = append(victims, candidate)
			release -= candidate.Pod.Request().CPU
		}
	}
	return victims
}
