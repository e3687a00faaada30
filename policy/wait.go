package policy

import "time"

// waitLimiter takes steps against batch while services wait behind it. Each step is a trial: one that does not
// reduce the wait is taken back.
type waitLimiter struct {
	ladder
	exact bool // how the rates below were measured

	allowance Millicores  // the rate of late waiting that is put up with
	debt      bucket      // late waiting beyond that
	onset     observation // since the debt was last zero

	trial  observation // since the last step
	trying bool
	before Millicores // the rate of late waiting that led to the last step

	restUntil, rest time.Duration // after a failed trial
	futile          Millicores    // the rate of late waiting that the failed trial could not reduce
}

type observation struct{ since, late time.Duration }

func (o observation) rate(now time.Duration) Millicores { return RateOf(o.late, now-o.since) }

const (
	// Each step takes a quarter of the idle CPU from batch.
	stepPercent = 25
	maxSteps    = 2

	// Each second, and for each CPU that services use, late waits may add up to this many times the tolerated one.
	lateWaits = 10
	// lateBurst is how much of that allowance may be used at once. Kubelet's housekeeping should fit into it.
	lateBurst = 500 * time.Millisecond

	trialLength = time.Second
	minPatience = time.Second
	minRest     = 10 * time.Second
)

func (w *waitLimiter) alarmAfter(now time.Duration) time.Duration {
	if w.trying || w.steps == maxSteps || now < w.restUntil || w.debt.full() {
		return 0
	}
	return w.debt.alarmAfter()
}

func (w *waitLimiter) observe(in CPUInput, used Millicores, tolerated time.Duration) {
	// Pressure and BPF give rates that cannot be compared.
	if w.exact != in.WaitsExact {
		*w = waitLimiter{exact: in.WaitsExact}
	}
	w.allowance = max(1, RateOf(max(used, OneCPU).Over(lateWaits*tolerated), time.Second))
	if w.debt.level == 0 || in.Now-w.onset.since > trialLength {
		w.onset = observation{since: in.Now - in.Elapsed}
	}
	late := in.Use.Late.Over(in.Elapsed)
	w.onset.late += late
	w.trial.late += late
	w.debt.fill(in.Use.Late, w.allowance, in.Elapsed, w.allowance.Over(lateBurst))
}

// sharePercent returns how much of the idle CPU batch may have.
func (w *waitLimiter) sharePercent(now time.Duration) Millicores {
	switch {
	case w.trying:
		w.judge(now)
	case w.debt.full():
		w.tighten(now)
	default:
		w.ease(now)
	}
	return Millicores(100 - stepPercent*w.steps)
}

func (w *waitLimiter) tighten(now time.Duration) {
	rate := w.onset.rate(now)
	resting := now < w.restUntil && rate <= 2*w.futile
	if w.steps == maxSteps || resting {
		w.neededAt = now
		return
	}
	w.climb(now, minPatience)
	w.trying = true
	w.trial = observation{since: now}
	w.before = rate
}

func (w *waitLimiter) judge(now time.Duration) {
	if now-w.trial.since < trialLength {
		return
	}
	w.trying = false
	w.debt.empty()
	after := w.trial.rate(now)
	if after <= w.allowance || after <= w.before*9/10 {
		w.rest = 0
		return
	}
	w.steps--
	w.rest = min(max(2*w.rest, minRest), maxBackOff)
	w.restUntil = now + w.rest
	w.futile = max(after, w.before)
}
