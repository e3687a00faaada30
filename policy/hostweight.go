package policy

import "time"

// hostWeight raises system.slice's weight while its services wait behind batch. Against them, batch has the weight of
// the whole pods root, however low its own.
//
// Service pods and other slices lose as much against system.slice as batch does. So the weight goes back as
// soon as they wait behind it.
type hostWeight struct {
	ladder
	need      excess // the host's waits behind batch, in spite of the weight
	expense   excess // the others' waits behind the host
	restUntil time.Duration
	full      bool
}

// HostFactors lists what system.slice's weight is multiplied by at each step. One more would pass the kernel's range.
func HostFactors() []int { return []int{1, 4, 16, 64} }

const (
	// Either side may wait for one part in this many of the time, and for excessBurst at once.
	excessParts = 100
	excessBurst = 10 * time.Millisecond

	hostPatience = 10 * time.Second
	// Each new try can cost the others one excessBurst.
	hostRest = 2 * time.Second
)

// excess is waiting beyond that allowance, as in a leaky bucket.
type excess time.Duration

func (e *excess) add(waiting Millicores, elapsed time.Duration) {
	*e = max(0, *e+excess(waiting.Over(elapsed)-elapsed/excessParts))
}

func (e excess) tooMuch() bool { return e >= excess(excessBurst) }

func (h *hostWeight) factor() int { return HostFactors()[h.steps] }

func (h *hostWeight) atMost() bool { return h.steps == len(HostFactors())-1 }

// observe moves a weight that has been raised. It also stops on a full node, because a task that is starved outright
// reports its wait only when that ends.
func (h *hostWeight) observe(in CPUInput, full bool) {
	h.full = full
	if h.steps == 0 {
		h.need = 0
		h.expense = 0
		return
	}
	h.need.add(in.HostWaited, in.Elapsed)
	h.expense.add(in.BehindHost, in.Elapsed)
	switch {
	case full || h.expense.tooMuch():
		h.steps = 0
		h.restUntil = in.Now + hostRest
	case h.need.tooMuch():
		h.need = 0
		if !h.atMost() {
			h.climb(in.Now, hostPatience)
		}
		h.neededAt = in.Now
	default:
		h.ease(in.Now)
	}
}

// raise takes a step, if most of the late waits are the host's.
func (h *hostWeight) raise(in CPUInput) bool {
	if !in.HostWeighable || 2*in.HostLate <= in.Use.Late || h.atMost() || h.full || in.Now < h.restUntil {
		return false
	}
	h.climb(in.Now, hostPatience)
	return true
}

func (h *hostWeight) alarmAfter() time.Duration {
	return excessBurst - time.Duration(h.expense) + excessBurst/10
}
