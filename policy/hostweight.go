package policy

import "time"

// hostWeight raises system.slice's weight while its services wait behind batch. Against them, batch has the weight of
// the whole pods root, however low its own.
//
// Service pods and other slices lose as much against system.slice as batch does. So the weight goes back as
// soon as they wait behind it.
type hostWeight struct {
	ladder
	expense   time.Duration // their waits beyond the allowance, as in a leaky bucket
	restUntil time.Duration
	full      bool
}

const (
	hostStepFactor = 4
	maxHostSteps   = 3 // one more would pass the kernel's range

	// Others may wait behind system.slice for one part in this many of the time, and for expenseBurst at once.
	expenseParts = 100
	expenseBurst = 10 * time.Millisecond

	hostPatience = 10 * time.Second
	// Each new try can cost the others one expenseBurst.
	hostRest = 2 * time.Second
)

func (h *hostWeight) factor() int {
	factor := 1
	for range h.steps {
		factor *= hostStepFactor
	}
	return factor
}

// observe also stops on a full node, because a task that is starved outright reports its wait only when that ends.
func (h *hostWeight) observe(in CPUInput, full bool) {
	h.full = full
	if h.steps == 0 {
		h.expense = 0
		return
	}
	h.expense = max(0, h.expense+in.BehindHost.Over(in.Elapsed)-in.Elapsed/expenseParts)
	if full || h.expense >= expenseBurst {
		h.steps = 0
		h.restUntil = in.Now + hostRest
	}
	h.ease(in.Now)
}

// raise takes a step, if most of the late waits are the host's.
func (h *hostWeight) raise(in CPUInput) bool {
	if !in.HostWeighable || 2*in.HostLate <= in.Use.Late || h.steps == maxHostSteps || h.full || in.Now < h.restUntil {
		return false
	}
	h.climb(in.Now, hostPatience)
	return true
}

func (h *hostWeight) alarmAfter() time.Duration { return expenseBurst - h.expense + expenseBurst/10 }
