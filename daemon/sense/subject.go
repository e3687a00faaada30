package sense

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// subject is what the sensor keeps of one workload.
type subject struct {
	*workload.Workload
	meter *cgroupfs.Meter

	cpu     counter
	used    policy.Millicores // between the last two readings
	usedAt  time.Duration     // when it last used any
	surveys counter
	average policy.Millicores // between the last two surveys

	memory   policy.MemoryUse
	memoryAt time.Duration
	events   cgroupfs.MemoryEvents
	counting bool // events holds counts to compare with
	stalled  bool // since the last reading of memory
}

type subjects = workload.Set[*subject]

// Planned implements workload.Follower.
func (s *Sensor) Planned(w *workload.Workload) {
	each := s.subjects[w]
	if each == nil {
		each = &subject{Workload: w, meter: s.tree.Meter(w.Dir)}
		s.subjects[w] = each
	}
	underBestEffort := w.Tier == policy.BestEffort
	isApart := w.Kind.Suppressed() != underBestEffort
	if _, was := s.cpu.apart[each]; was != isApart {
		s.cpu.apart.Keep(each, isApart)
		s.restartCount(each)
	}
	// Whatever has a new plan is worth watching for a while: it is starting, leaving or changing.
	s.cpu.active.Keep(each, w.Kind.Suppressed())
	each.usedAt = s.loop.Now()

	isBatch := w.Kind == policy.KindBatch
	if _, was := s.memory.batch[each]; was != isBatch {
		s.memory.batch.Keep(each, isBatch)
		s.memory.outdated = true
	}
	if isBatch && !each.counting {
		s.checkEvents(each)
	}
	s.waits.probe.Track(w.ID, w.Kind.Suppressed())
}

// restartCount takes a first reading, so that the next tick books just that tick's use to the workload's new kind.
func (s *Sensor) restartCount(each *subject) {
	each.cpu = counter{}
	if total, err := each.meter.CPUTime(); err == nil {
		each.cpu.advance(total, s.loop.Now())
	}
}

// Removed implements workload.Follower.
func (s *Sensor) Removed(w *workload.Workload) {
	each := s.subjects[w]
	s.CheckKills(w)
	each.meter.Close()
	delete(s.subjects, w)
	delete(s.cpu.apart, each)
	delete(s.cpu.active, each)
	if _, was := s.memory.batch[each]; was {
		delete(s.memory.batch, each)
		s.memory.outdated = true
	}
	s.waits.probe.Forget(w.ID)
}

// Average returns a workload's use of CPU between the last two surveys.
func (s *Sensor) Average(w *workload.Workload) policy.Millicores { return s.subjects[w].average }

// counter follows a growing total of time.
type counter struct{ total, at time.Duration }

// advance returns by how much the total has grown, and in what time. Both are zero for the first reading.
func (c *counter) advance(total, now time.Duration) (grown, elapsed time.Duration) {
	last := *c
	*c = counter{total: total, at: now}
	if last.at == 0 {
		return 0, 0
	}
	return max(0, total-last.total), now - last.at
}

func (c *counter) rate(total, now time.Duration) policy.Millicores {
	return policy.RateOf(c.advance(total, now))
}
