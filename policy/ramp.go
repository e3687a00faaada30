package policy

import (
	"math"
	"time"
)

// ramp is a limit that falls at once and rises at most once a second.
type ramp struct {
	value    Millicores
	movedAt  time.Duration
	neededAt time.Duration // when the limit was last wanted at or below its value
}

type pace struct {
	now, patience                  time.Duration
	step, deadBand, floor, ceiling Millicores
}

func (r *ramp) move(want Millicores, p pace) Millicores {
	want = max(want, p.floor)
	next := r.value
	if want <= r.value {
		r.neededAt = p.now
	}
	switch {
	case want < r.value && (r.value-want >= p.deadBand || want == p.floor):
		next = want
	case want > r.value && want-r.value >= p.deadBand && p.now-r.movedAt >= time.Second && p.now-r.neededAt >= p.patience:
		next = min(want, r.value+p.step)
	}
	next = max(next, p.floor)
	if next >= p.ceiling {
		next = Unlimited
	}
	if next != r.value {
		r.value = next
		r.movedAt = p.now
	}
	return next
}

func roundUpToCPUs(m Millicores) Millicores { return (m + OneCPU - 1) / OneCPU * OneCPU }

// decay is the weight that a moving average with the given time constant gives to a reading.
func decay(elapsed, constant time.Duration) float64 {
	return 1 - math.Exp(-float64(elapsed)/float64(constant))
}

func blend[T ~int64](old, fresh T, weight float64) T {
	return T(float64(old) + float64(fresh-old)*weight)
}
