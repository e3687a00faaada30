package policy

import "time"

// hostWeight raises system.slice's weight while its services wait behind batch. Against them, batch has the weight of
// the whole pods root, however low its own.
//
// Service pods and other slices lose as much against system.slice as batch does. So the weight goes back as
// soon as they wait behind it.
type hostWeight struct {
	ladder
	need      bucket // the host's waits behind batch, in spite of the weight
	expense   bucket // the others' waits behind the host
	restUntil time.Duration
}

// HostFactors lists what system.slice's weight is multiplied by at each step. One more would pass the kernel's range.
func HostFactors() []int { return []int{1, 4, 16, 64} }

const (
	// Either side may wait at this rate, and for hostBurst at once.
	hostAllowance = OneCPU / 100
	hostBurst     = 10 * time.Millisecond

	hostPatience = 10 * time.Second
	// Each new try can cost the others one hostBurst.
	hostRest = 2 * time.Second
)

func (h *hostWeight) factor() int { return HostFactors()[h.steps] }

// step moves the weight by at most one step up. It reports whether that answers the late waits, given that there are
// too many. A full node ends the weight too, because a task that is starved outright reports its wait only afterwards.
func (h *hostWeight) step(in CPUInput, tooLate, nodeIsFull bool) (answered bool) {
	if h.steps == 0 {
		h.need, h.expense = bucket{size: hostBurst}, bucket{size: hostBurst}
	} else {
		h.need.fill(in.HostWaited, hostAllowance, in.Elapsed, hostBurst)
		h.expense.fill(in.BehindHost, hostAllowance, in.Elapsed, hostBurst)
	}
	hostIsLate := tooLate && in.HostWeighable && 2*in.HostLate > in.Use.Late

	switch {
	case h.steps > 0 && (nodeIsFull || h.expense.full()):
		h.steps = 0
		h.restUntil = in.Now + hostRest
	case nodeIsFull || in.Now < h.restUntil:
	case !hostIsLate && !h.need.full():
		h.ease(in.Now)
	case h.steps == len(HostFactors())-1:
		h.need.empty()
		h.neededAt = in.Now
	default:
		h.need.empty()
		h.climb(in.Now, hostPatience)
		return hostIsLate
	}
	return false
}
