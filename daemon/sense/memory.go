package sense

import (
	"errors"
	"fmt"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// memoryReader reads memory as often as the room that is left calls for.
type memoryReader struct {
	reading  policy.MemoryInput
	lookedAt time.Duration // when the totals were last compared with the reading
	batch    subjects
	outdated bool // the reading cannot wait
	changed  bool // a batch workload has come or gone since the reading

	// bestEffort is that root's total when its quiet workloads were last looked at.
	bestEffort policy.Bytes
}

func (m *memoryReader) keep(each *subject, isBatch bool) {
	if _, was := m.batch[each]; was != isBatch {
		m.batch.Keep(each, isBatch)
		m.changed = true
		// Without batch, the last plan did not say how long the next reading can wait.
		m.outdated = m.outdated || (isBatch && len(m.reading.Batch) == 0)
	}
}

const (
	// While the totals move by less than this, a full reading is good for that long.
	stillBytes = 16 * policy.MiB
	stillAge   = 3 * time.Second
)

// Outdate makes the next snapshot read memory.
func (s *Sensor) Outdate() { s.memory.outdated = true }

func (s *Sensor) memoryIsDue(now time.Duration, request Request) bool {
	m := &s.memory
	urgent := request.Pressed || m.outdated || m.reading.Now == 0
	if !urgent && now-m.lookedAt < request.Last.Memory.ReadIn-loop.Early {
		return false
	}
	m.lookedAt = now
	return urgent || m.changed || now-m.reading.Now >= stillAge-loop.Early || !s.memoryIsStill(&request.Last.Memory)
}

// memoryIsStill looks at the totals alone. Adding up the kinds of memory over a hundred pods costs the kernel a
// millisecond each time.
func (s *Sensor) memoryIsStill(plan *policy.MemoryPlan) bool {
	last := &s.memory.reading
	if plan.Headroom < plan.Reserve+4*stillBytes || plan.Release > 0 {
		return false
	}
	machine, err := s.host.Memory()
	if err != nil || last.Machine.Available-machine.Available >= stillBytes {
		return false
	}
	if !s.tree.Layout().NoPods && moved(s.cpu.podsRoot, last.Pods.Total, stillBytes) {
		return false
	}
	// One workload can take what another gives back, and its bound has to follow.
	for each := range s.cpu.active {
		_, bounded := plan.Bounds[each.UID]
		if bounded && moved(each.meter, each.memory.Total, stillBytes) {
			return false
		}
	}
	return true
}

func moved(meter *cgroupfs.Meter, last, by policy.Bytes) bool {
	total, err := meter.MemoryTotal()
	return err != nil || max(total-last, last-total) >= by
}

func (s *Sensor) readMemory(now time.Duration, request Request) error {
	reading := policy.MemoryInput{Now: now, HardOnly: !s.tree.Layout().V2, Batch: make([]policy.Holding, 0, len(s.memory.batch))}
	// Batch comes first: memory that a leaving pod frees between the readings must count twice rather than not at all.
	short := request.Last.Memory.Headroom < request.Last.Memory.Reserve
	rootMoved := s.bestEffortMoved()
	for each := range s.memory.batch {
		stirred := short || each.ranLately(now)
		// A quiet workload that has grown or shrunk shows in its root's total.
		if stirred || rootMoved || !each.measured || each.Tier != policy.BestEffort {
			s.readHolding(each, stirred)
		}
		reading.Batch = append(reading.Batch, policy.Holding{
			UID:     each.UID,
			Limit:   each.MemoryLimit,
			Use:     each.memory,
			OnHost:  each.Tier == policy.Host,
			Stalled: each.stalled,
		})
		each.stalled = false
	}

	var machineErr, limitErr, podsErr error
	reading.Machine, machineErr = s.host.Memory()
	reading.PodsLimit = policy.Unlimited
	if layout := s.tree.Layout(); !layout.NoPods {
		reading.PodsLimit, limitErr = layout.Pods().MemoryLimit()
		reading.Pods, podsErr = layout.Pods().Memory()
		reading.KubeletThreshold = request.KubeletThreshold(reading.Machine.Total)
	}
	if err := errors.Join(machineErr, limitErr, podsErr); err != nil {
		return fmt.Errorf("read memory: %w", err)
	}
	s.memory.reading = reading
	s.memory.outdated = false
	s.memory.changed = false
	return nil
}

func (s *Sensor) bestEffortMoved() bool {
	total, err := s.cpu.bestEffortRoot.MemoryTotal()
	if err == nil && max(total-s.memory.bestEffort, s.memory.bestEffort-total) < policy.MiB {
		return false
	}
	s.memory.bestEffort = total
	return true
}

// readHolding reads a workload's kinds of memory only if they can have changed.
func (s *Sensor) readHolding(each *subject, stirred bool) {
	// At its limit, a workload turns page cache into memory that it holds, and its total stays the same.
	mayConvert := stirred && each.memory.Cache() >= policy.MiB
	changed := !each.measured || mayConvert || moved(each.meter, each.memory.Total, policy.MiB)
	if changed {
		var err error
		each.memory, err = each.Dir.Memory() // a group that is being made or removed holds nothing
		each.measured = err == nil
	}
	if changed || stirred {
		s.checkEvents(each)
	}
}

// CheckKills is for when a container comes, so that its kills are counted, and when one ends, since the pod may follow.
func (s *Sensor) CheckKills(w *workload.Workload) {
	if w.Kind == policy.KindBatch {
		s.checkEvents(s.subjects[w])
	}
}

func (s *Sensor) checkEvents(each *subject) {
	events, err := each.meter.MemoryEvents()
	if err != nil {
		return // it is being made or removed, or the kernel is older than 5.2
	}
	last, counting := each.events, each.counting
	each.events = events
	each.counting = true
	if !counting {
		return
	}
	each.stalled = each.stalled || events.Stalls > last.Stalls
	atPod := events.Kills > last.Kills
	if atPod || events.ContainerKills > last.ContainerKills {
		s.onKill(each.Workload, atPod)
	}
}
