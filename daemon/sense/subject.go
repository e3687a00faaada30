package sense

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/bpf"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// subject is what the sensor keeps of one workload.
type subject struct {
	*workload.Workload
	meter *cgroupfs.Meter
	kind  policy.Kind // the one that it is being read as

	cpu     counter
	used    policy.Millicores // between the last two readings
	usedAt  time.Duration     // when it last used any
	surveys counter
	average policy.Millicores // between the last two surveys

	memory   policy.MemoryUse
	measured bool // memory has been read
	events   cgroupfs.MemoryEvents
	counting bool // events holds counts to compare with
	stalled  bool // since the last reading of memory

	disk diskSubject
}

func (s *subject) ranLately(now time.Duration) bool {
	return s.usedAt != 0 && now-s.usedAt < quietAfter
}

type subjects = workload.Set[*subject]

// Planned implements workload.Follower.
func (s *Sensor) Planned(w *workload.Workload) {
	each, known := s.subjects[w]
	if !known {
		each = &subject{Workload: w, meter: s.tree.Meter(w.Dir)}
		s.subjects[w] = each
		s.units.Keep(each, w.Unit)
	}
	if each.kind != w.Kind {
		s.takeKind(each)
	}
	// One that is starting or leaving has a least share, which only an active one is given.
	if w.Entitlement.Least > 0 && w.Kind.Suppressed() {
		s.cpu.active[each] = struct{}{}
	}
	s.waits.probe.Track(w.ID, w.Kind.Suppressed())
}

func (s *Sensor) takeKind(each *subject) {
	each.kind = each.Kind
	apart := each.Kind.Suppressed() != (each.Tier == policy.BestEffort)
	s.cpu.apart.Keep(each, apart)
	delete(s.cpu.active, each)
	// With a first reading, the next tick books just that tick's use to the new kind.
	each.cpu = counter{}
	if apart || each.Kind.Suppressed() {
		if total, err := each.meter.CPUTime(); err == nil {
			each.cpu.advance(total, s.loop.Now())
		}
	}

	isBatch := each.Kind == policy.KindBatch
	s.memory.keep(each, isBatch)
	if isBatch {
		s.checkEvents(each)
	}
}

// Removed implements workload.Follower.
func (s *Sensor) Removed(w *workload.Workload) {
	each := s.subjects[w]
	s.CheckKills(w)
	each.meter.Close()
	delete(s.subjects, w)
	delete(s.units, each)
	delete(s.cpu.apart, each)
	delete(s.cpu.active, each)
	s.memory.keep(each, false)
	s.disks.forget(each)
	s.waits.probe.Forget(w.ID)
}

// UnitIDs returns the ids by which BPF knows the units' tasks.
func (s *Sensor) UnitIDs() bpf.IDs {
	ids := make(bpf.IDs, len(s.units))
	for each := range s.units {
		ids[each.ID] = true
	}
	return ids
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
