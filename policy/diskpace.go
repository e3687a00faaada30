package policy

import "time"

// The kernel holds a write against a cap on bytes before it splits it into requests, and so lets it through whole.
// XFS writes half a second's worth of dirty pages as one. A cap on operations counts each part, and so spreads them out.

const (
	// ext4's writes stay below this, and there a cap on operations holds up services for longer than one on bytes.
	hugeWrite = 16 * MiB
	// Requests of this size are likely to be such parts.
	leastPartBytes = 128 << 10
	// The kernel refuses a lower cap.
	leastOperations = 2

	partsFade = 3 * time.Second
)

// parts is the size of a workload's write requests while they are paced.
type parts struct {
	huge        bool  // its disk has had a huge write from batch. Once they are spread out, their size no longer shows
	recentBytes int64 // it falls slowly: a cap made for small parts would let too much through once they grow again
	bytes       int64 // it follows only real changes, since each one is a new cap; 0 for no pacing
}

func (p *parts) observe(use DiskRate, largest Bytes, user DiskUser, elapsed time.Duration) {
	p.huge = p.huge || largest >= hugeWrite
	if !p.huge || user.Memory.Dirty < MiB {
		*p = parts{huge: p.huge}
		return
	}
	if use[OperationsPerSecond] < leastOperations { // too few to tell
		return
	}
	size := use[BytesPerSecond] / use[OperationsPerSecond]
	p.recentBytes = max(size, blend(p.recentBytes, size, decay(elapsed, partsFade)))
	switch {
	case size < leastPartBytes:
		p.bytes = 0
	case distance(p.recentBytes, p.bytes) >= p.bytes/largeMovePercent:
		p.bytes = p.recentBytes
	}
}

// settleLimits keeps both kinds of cap for one reading when one replaces the other. They are written one by one, and
// a moment with neither would let all the waiting writes through.
func (s *DiskShare) settleLimits() {
	last, next := s.limits[Write], s.writeLimit()
	if both := last.atMost(next); last != (DiskRate{}) && both != last {
		next = both
	}
	s.limits = DiskTraffic{Read: s.Cap[Read], Write: next}
}

// writeLimit has one kind of cap where it can. Before Linux 6.16 the two share a queue, and together they would let the
// parts through in waves.
func (s *DiskShare) writeLimit() DiskRate {
	bytes := s.Cap[Write][BytesPerSecond]
	switch {
	case s.parts.bytes == 0 || bytes == Unlimited:
		return s.Cap[Write]
	case bytes/s.parts.bytes < leastOperations:
		return DiskRate{BytesPerSecond: bytes, OperationsPerSecond: leastOperations}
	default:
		return DiskRate{BytesPerSecond: Unlimited, OperationsPerSecond: bytes / s.parts.bytes}
	}
}
