package policy

import "time"

// diskSearch looks for the highest rate at which batch does not make services late on one disk.
//
// When they are late, batch is paused, which also shows whether it was the cause. It then goes on below the rate that
// did the harm, and tries for more after a while.
type diskSearch struct {
	safe    DiskRate // the cap outside a pause
	harmful DiskRate // what batch moved when services were last late

	debt  time.Duration // lateness beyond the allowance, as in a leaky bucket
	onset DiskWaits     // since the debt was last zero
	burst int64         // the most bytes that batch has moved in a reading since then
	pause diskPause

	// usual is how late a request is whatever the cap. It is measured anew once it has expired.
	usual, usualUntil, usualFor time.Duration

	cutAt, raisedAt time.Duration
	patience        time.Duration // after a cut, until the harmful rate is tried again
	servedAt        time.Duration // when services last used the disk
	reachedAt       time.Duration // when batch last came near its cap
}

type diskReading struct {
	now, elapsed     time.Duration
	services         DiskWaits
	batch, smoothed  DiskRate
	queue, tolerated time.Duration
}

const (
	// Services may be late for one part in this many of the time, and for diskBurst at once.
	diskLateParts = 100
	diskBurst     = 50 * time.Millisecond

	// What batch keeps of the harmful rate: at first, and if services are late again within diskRelapse.
	cutPercent     = 85
	deepCutPercent = 50
	diskRelapse    = 500 * time.Millisecond

	// A stuck request is not counted until it ends. So services that have just fallen silent beside such a queue are
	// taken to be stuck in it.
	stuckQueue  = 50 * time.Millisecond
	stuckWithin = time.Second

	// The kernel lets through at once what a cap allows in this time.
	capPeriod = 100 * time.Millisecond

	// A pause ends this long after the queue has emptied, even if services are still late.
	diskTrial    = time.Second
	longestPause = 10 * time.Second

	raisePause      = 500 * time.Millisecond
	reachedPercent  = 80
	climbPercent    = 20 // a rise, well below the harmful rate
	probePercent    = 5  // the first rise near it
	minDiskPatience = time.Second

	// The cap goes once services have left the disk alone, or batch has not needed it. Dirty pages are written in
	// bursts, about half a minute apart.
	servicesGone = 10 * time.Second
	batchGone    = time.Minute
)

func newDiskSearch() diskSearch { return diskSearch{safe: NoDiskCap(), harmful: NoDiskCap()} }

func (s *diskSearch) paused() bool { return s.pause.since != 0 }

func (s *diskSearch) cap() DiskRate {
	if s.paused() {
		return DiskFloor()
	}
	return s.safe
}

func (s *diskSearch) step(r diskReading) {
	if r.services.Requests > 0 {
		s.servedAt = r.now
	}
	if r.now >= s.usualUntil {
		s.usual = 0
	}
	switch {
	case s.paused():
		s.watchPause(r)
	case s.hurt(r):
		s.react(r)
	case s.safe == NoDiskCap():
	case r.now-s.servedAt >= servicesGone || r.now-s.reachedAt >= batchGone:
		s.lift()
	default:
		s.raise(r)
	}
}

// hurt takes a reading into the debt. On a disk that is slow by itself, services may be twice as late as usual.
func (s *diskSearch) hurt(r diskReading) bool {
	if s.debt == 0 {
		s.onset = DiskWaits{}
		s.burst = 0
	}
	s.onset = s.onset.Plus(r.services)
	s.burst = max(s.burst, int64(float64(r.batch[BytesPerSecond])*min(r.elapsed, capPeriod).Seconds()))
	fellSilent := r.services.Requests == 0 && s.servedAt != 0 && r.now-s.servedAt < stuckWithin
	if fellSilent && r.queue >= stuckQueue+r.tolerated+2*s.usual {
		s.debt += r.elapsed
	}
	allowance := r.elapsed/diskLateParts + 2*s.usual*time.Duration(r.services.Requests)
	s.debt = max(0, s.debt+r.services.Late-allowance)
	return s.debt >= diskBurst+50*s.usual
}

func (s *diskSearch) react(r diskReading) {
	s.debt = 0
	switch {
	case s.safe == DiskFloor() || s.behindLargeRequests():
		s.takeAsUsual(s.onset.latePerRequest(), r.now)
	case !r.smoothed.within(DiskFloor()):
		s.pause = diskPause{since: r.now, rate: r.smoothed, before: r.services, movedAt: r.now, queue: r.queue}
	}
}

// behindLargeRequests reports whether services were late, for a short time, behind bursts of more than two periods of
// the cap. Those are single requests, which the kernel lets through whole under any cap.
func (s *diskSearch) behindLargeRequests() bool {
	periods := float64(s.burst) / (float64(s.safe[BytesPerSecond]) * capPeriod.Seconds())
	return periods > 2.25 && s.onset.Longest < shortQueue && s.onset.Late > 0
}

func (s *diskSearch) watchPause(r diskReading) {
	pause := &s.pause
	pause.observe(r)
	tried := pause.emptyAt != 0 && r.now-pause.emptyAt >= diskTrial
	switch {
	case pause.calm(r):
		s.cut(r.now)
	case tried && pause.helped():
		s.takeAsUsual(pause.after.latePerRequest(), r.now)
		s.cut(r.now)
	case tried || r.now-pause.since >= longestPause:
		s.takeAsUsual(pause.before.Plus(pause.after).latePerRequest(), r.now)
		s.lift()
	}
}

// takeAsUsual puts up with such lateness for a while, which is longer each time that it soon comes back.
func (s *diskSearch) takeAsUsual(late, now time.Duration) {
	if now-s.usualUntil > maxBackOff {
		s.usualFor = 0
	}
	s.usual = late
	s.usualFor = min(max(2*s.usualFor, minRest), maxBackOff)
	s.usualUntil = now + s.usualFor
}

// cut ends a pause that has helped.
func (s *diskSearch) cut(now time.Duration) {
	percent := int64(cutPercent)
	if s.safe != NoDiskCap() && s.pause.since-s.cutAt < diskRelapse {
		percent = deepCutPercent
	}
	s.harmful = s.harmfulRate()
	// Large requests say nothing of how many small ones the disk can take.
	s.harmful[OperationsPerSecond] = max(s.harmful[OperationsPerSecond], s.harmful[BytesPerSecond]/largeRequestBytes)

	// Each try for more that does harm again makes the next one wait longer.
	if s.raisedAt > s.cutAt+s.patience && s.patience > 0 {
		s.patience = min(4*s.patience, time.Minute)
	} else {
		s.patience = max(s.patience/2, minDiskPatience)
	}
	s.safe = s.harmful.percent(percent).atLeast(DiskFloor())
	s.pause = diskPause{}
	s.cutAt = now
	s.reachedAt = now
}

// harmfulRate is the cap, if batch had reached it and built up no queue. A short pause measures too little to say better.
func (s *diskSearch) harmfulRate() DiskRate {
	pause := &s.pause
	if s.safe != NoDiskCap() && pause.since-s.reachedAt < time.Second && pause.emptyAt-pause.since <= diskStill {
		return s.safe
	}
	return pause.rate.atMost(s.safe)
}

// raise lifts each figure that holds batch back, quickly up to what a cut would leave, and later on from there.
func (s *diskSearch) raise(r diskReading) {
	due := r.services.Requests > 0 && r.now-max(s.raisedAt, s.cutAt) >= raisePause
	probing := r.now - s.cutAt - s.patience
	for measure, figure := range s.safe {
		if r.smoothed[measure] < figure*reachedPercent/100 {
			continue
		}
		s.reachedAt = r.now
		next := min(figure+figure*climbPercent/100, s.harmful[measure]*cutPercent/100)
		if probing >= 0 {
			percent := min(probePercent+int64(probing/time.Second), climbPercent)
			next = max(next, figure+figure*percent/100)
		}
		if due && next > figure {
			s.safe[measure] = next
			s.raisedAt = r.now
		}
	}
}

func (s *diskSearch) lift() {
	s.safe = NoDiskCap()
	s.pause = diskPause{}
	s.patience = 0
}
