package policy

import "time"

// waitLimiter takes steps against batch while services wait behind it. Each step is a trial: one that does not
// reduce the wait is taken back.
type waitLimiter struct {
	steps     int
	allowance Millicores    // the rate of late waiting that is put up with
	debt      time.Duration // late waiting beyond the allowance, as in a leaky bucket
	onset     observation   // since the debt was last zero

	trial  observation // since the last step
	trying bool
	before Millicores // the rate of late waiting that led to the last step

	easedAt, calmSince time.Duration
	patience           time.Duration // how long a calm must last before a step is undone
	restUntil, rest    time.Duration // after a failed trial
	futile             Millicores    // the rate of late waiting that the failed trial could not reduce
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
	// Waits that return this soon after a step is undone show that it was still needed.
	relapse    = 4 * time.Second
	minRest    = 10 * time.Second
	maxBackOff = 2 * time.Minute
)

func (w *waitLimiter) burst() time.Duration { return w.allowance.Over(lateBurst) }

func (w *waitLimiter) alarmAfter(now time.Duration) time.Duration {
	if w.trying || w.steps == maxSteps || now < w.restUntil || w.debt >= w.burst() {
		return 0
	}
	return w.burst() - w.debt + w.burst()/10
}

// sharePercent returns how much of the idle CPU batch may have.
func (w *waitLimiter) sharePercent(in CPUInput, used Millicores, tolerated time.Duration) Millicores {
	w.allowance = max(1, RateOf(max(used, OneCPU).Over(lateWaits*tolerated), time.Second))
	w.observe(in)
	switch {
	case w.trying:
		w.judge(in.Now)
	case w.debt >= w.burst():
		w.calmSince = in.Now
		w.tighten(in.Now, used)
	case w.steps > 0:
		w.ease(in.Now, used)
	}
	return Millicores(100 - stepPercent*w.steps)
}

func (w *waitLimiter) observe(in CPUInput) {
	if w.debt == 0 || in.Now-w.onset.since > trialLength {
		w.onset = observation{since: in.Now - in.Elapsed}
	}
	late := in.Use.Late.Over(in.Elapsed)
	w.onset.late += late
	w.trial.late += late
	w.debt = min(max(0, w.debt+late-w.allowance.Over(in.Elapsed)), w.burst())
}

// patienceAt is short for nearly idle services. They wait only in brief bursts, such as kubelet's, and a lasting
// restriction is not worth those.
func (w *waitLimiter) patienceAt(used Millicores) time.Duration {
	if used < busyUse {
		return minPatience
	}
	return w.patience
}

func (w *waitLimiter) tighten(now time.Duration, used Millicores) {
	rate := w.onset.rate(now)
	resting := now < w.restUntil && rate <= 2*w.futile
	if w.steps == maxSteps || resting {
		return
	}
	// Waits that return as soon as a step is undone would make batch swing, so each return lengthens the pause.
	easedSinceLastStep := w.easedAt > w.trial.since
	switch {
	case easedSinceLastStep && now-w.easedAt < relapse:
		w.patience = min(4*w.patienceAt(used), maxBackOff)
	case easedSinceLastStep || w.patience == 0:
		w.patience = minPatience
	}
	w.steps++
	w.trying = true
	w.trial = observation{since: now}
	w.before = rate
}

func (w *waitLimiter) ease(now time.Duration, used Millicores) {
	if now-w.calmSince < w.patienceAt(used) || now-w.easedAt < minPatience {
		return
	}
	w.steps--
	w.easedAt = now
	// If the step is still needed, busy services should not have to sit through a whole burst to show it.
	if used >= busyUse {
		w.debt = w.burst() * 3 / 4
		w.onset = observation{since: now}
	}
}

func (w *waitLimiter) judge(now time.Duration) {
	if now-w.trial.since < trialLength {
		return
	}
	w.trying = false
	w.debt = 0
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
