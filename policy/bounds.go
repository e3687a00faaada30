package policy

import (
	"fmt"
	"time"
)

// MemoryBound is how far one batch workload may grow. Each figure is Unlimited where it would not matter.
type MemoryBound struct {
	Soft Bytes // at this it gives up page cache and is slowed down, on cgroup v2
	Hard Bytes // at this the kernel kills in it
}

func unbounded() MemoryBound { return MemoryBound{Soft: Unlimited, Hard: Unlimited} }

// BoundOf returns a batch workload's bound.
func (plan *MemoryPlan) BoundOf(uid string) MemoryBound {
	if bound, has := plan.Bounds[uid]; has {
		return bound
	}
	return unbounded()
}

const (
	// Slack keeps a bound clear of the workload's own code and stacks, so that lowering it kills nothing.
	mostSlack  = 64 * MiB
	leastSlack = 8 * MiB

	// A bound further away than this cannot be reached before the next reading. Once set, it stays a little longer.
	boundComesAt = 4 * GiB
	boundGoesAt  = 5 * GiB

	// Batch that has stalled at a soft bound for this long loses a pod. If it stalls for as long again, the soft
	// bounds are lifted, and the kernel settles the matter at the hard ones.
	stallPatience = 20 * time.Second
	stallGap      = 5 * time.Second // the kernel's longest penalty is 2 s
)

// bound lets each workload grow into all of the room that is left, so that none is stopped while the node has any.
// What one of them takes comes off the others' bounds at the next reading.
func (plan *MemoryPlan) bound(last MemoryPlan, in MemoryInput, margin Bytes) {
	softRoom := plan.Headroom - plan.Reserve
	plan.Room = softRoom + margin/2
	plan.Reasons.Addf("Batch holds %v besides page cache. Any batch pod may take %v more before it is slowed down (cgroup v2), and %v before it is stopped.",
		in.BatchUse().Held(), max(0, softRoom), max(0, plan.Room))

	// Being held up with room left is ordinary reclaim, not a stall.
	plan.stall = last.stall.next(in.Now, softRoom < mostSlack, in.stalled())
	stalled := plan.stall.length(in.Now)
	if stalled >= stallPatience && plan.Release == 0 {
		plan.evict(1, fmt.Sprintf("batch has stalled at its memory bound for %v", stalled.Round(time.Second)))
	}
	if plan.stall.givenUp {
		plan.Reasons.Addf("Batch has stalled for too long, so only the hard bounds hold.")
	}

	// All the slack together should fit into what is left of the margin.
	slack := min(max(margin/4/Bytes(len(in.Batch)), leastSlack), mostSlack)
	caches := cachesOf(in.Batch)
	onMachine, _ := in.headroom()
	plan.Bounds = map[string]MemoryBound{}
	for _, holding := range in.Batch {
		held, old := holding.Use.Held(), last.BoundOf(holding.UID)
		var outside Bytes // the room that the machine has beyond the pods root's
		if holding.OnHost {
			outside = onMachine - plan.Headroom
		}
		soft := held + caches.roomFor(holding.Use, softRoom+outside)
		if !near(soft-holding.Use.Total, old) {
			continue
		}
		// The kernel lets nothing pass a hard bound, so one that has been passed was refused.
		if held > old.Hard {
			old.Hard = Unlimited
		}
		least := max(held+slack, startMemory)
		hard := held + plan.Room + outside
		// With no soft bound, the hard one has to take the cache. A workload with little of it keeps all of the room.
		if in.HardOnly && holding.Use.Cache() > mostSlack {
			hard = held + caches.roomFor(holding.Use, plan.Room+outside)
			plan.ReadIn = min(plan.ReadIn, timeToFill(hard-held))
		}
		bound := MemoryBound{
			Soft: settle(old.Soft, soft, least, held),
			Hard: settle(old.Hard, hard, least, held),
		}
		// A limit that the workload had passed before it could be written holds nothing back.
		if held <= holding.Limit {
			bound = bound.below(holding.Limit)
		}
		if plan.stall.givenUp {
			bound.Soft = Unlimited
		}
		if bound != unbounded() {
			plan.Bounds[holding.UID] = bound
		}
	}
}

// below drops the figures that a limit makes needless.
func (b MemoryBound) below(limit Bytes) MemoryBound {
	if b.Soft >= limit {
		b.Soft = Unlimited
	}
	if b.Hard >= limit {
		b.Hard = Unlimited
	}
	return b
}

// caches is batch's page cache. It counts as room, so without more ado each workload could fill all of the room with
// its own, and together they would push out the services'.
type caches struct {
	total Bytes
	large int
}

func cachesOf(batch []Holding) (c caches) {
	for _, holding := range batch {
		c.total += holding.Use.Cache()
		if holding.Use.Cache() > mostSlack {
			c.large++
		}
	}
	return c
}

// roomFor is what the others' caches leave of the room, but at least an equal part.
func (c caches) roomFor(use MemoryUse, room Bytes) Bytes {
	left := room - (c.total - use.Cache())
	return min(room, max(left, room/Bytes(max(c.large, 1))))
}

// near reports whether a bound at this distance from a workload's use is worth writing.
func near(distance Bytes, old MemoryBound) bool {
	if old == unbounded() {
		return distance < boundComesAt
	}
	return distance < boundGoesAt
}

// settle moves a bound towards want. It does not fall below least, yet does not follow least upwards either, or the
// workload could creep on for ever. The dead band widens with the room, so a roomy node is rarely written.
func settle(last, want, least, held Bytes) Bytes {
	want = max(want, min(least, last))
	if distance(want, last) < max(leastSlack, (want-held)/16) {
		return last
	}
	return want / MiB * MiB
}

// stall follows how long batch has been held up at its soft bounds.
type stall struct {
	since, seenAt time.Duration // since is zero while there is no stall
	givenUp       bool          // the soft bounds are lifted until there is room again
}

func (s stall) next(now time.Duration, full, seen bool) stall {
	switch {
	case !full:
		return stall{}
	case s.givenUp:
	case seen && s.since == 0:
		return stall{since: now, seenAt: now}
	case seen:
		s.seenAt = now
	case now-s.seenAt > stallGap:
		return stall{}
	}
	s.givenUp = s.length(now) >= 2*stallPatience
	return s
}

func (s stall) length(now time.Duration) time.Duration {
	if s.since == 0 {
		return 0
	}
	return now - s.since
}
