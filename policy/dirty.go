package policy

import "time"

// Whoever syncs a file system waits for batch's dirty pages, and the runtime does so whenever it unmounts a container.
// A pod's exit waits for its own requests. This file keeps a cap from making either wait for long.

const (
	// A workload may always write fast enough to be clean within this time.
	longestFlush = 10 * time.Second
	// A wait for one page shows only as it begins, and at the floor a large request takes this long.
	awaitedFor = 3 * time.Second

	// The kernel aims to keep a fifth of a cgroup's cache dirty. So a flush should take 2 s, and takes 10 at worst.
	cacheSeconds = 10
	dirtySeconds = cacheSeconds / 5
	leastCache   = 128 * MiB
)

// leastFor is what a flow gets however low the cap. It stops at half the harmful rate, which is as slow as a flush or
// an exit can get: twice its time without a cap.
func (disk *DiskPlan) leastFor(user DiskUser, share DiskShare, direction int) DiskRate {
	var needed DiskRate
	switch {
	case user.Leaving || (direction == Write && share.awaitedSince != 0 && !disk.search.paused()):
		needed = NoDiskCap()
	case direction == Write && !disk.search.paused():
		needed = DiskRateOf(uint64(user.Memory.Dirty), 0, longestFlush)
	}
	return needed.atMost(disk.search.harmful.percent(50)).atLeast(leastFlow())
}

func (s *DiskShare) noteAwaited(at, now time.Duration) {
	switch {
	case at == 0 || now-at >= awaitedFor:
		s.awaitedSince = 0
	case s.awaitedSince == 0:
		s.awaitedSince = now
	}
}

// letGo reports whether the workload's writes have no cap for the moment. A sync chases a file that keeps growing, and
// under a cap it may never catch up. It may not without one either, so the cap comes and goes by turns.
func (s *DiskShare) letGo(now time.Duration) bool {
	return s.awaitedSince != 0 && (now-s.awaitedSince)/longestFlush%2 == 1
}

// letsGo reports whether some workload is let go, so that services' lateness says nothing of the cap.
func (disk *DiskPlan) letsGo(now time.Duration) bool {
	for _, share := range disk.Shares {
		if share.letGo(now) {
			return true
		}
	}
	return false
}

// CacheBoundOf returns the soft bound that keeps a batch workload's dirty pages few, or Unlimited.
func (plan *DisksPlan) CacheBoundOf(uid string) Bytes {
	if bound, has := plan.CacheBounds[uid]; has {
		return bound
	}
	return Unlimited
}

// boundCaches bounds a workload from when it dirties pages faster than it may write them, until it has stopped.
func (plan *DisksPlan) boundCaches(last DisksPlan, users map[string]DiskUser) {
	plan.CacheBounds = map[string]Bytes{}
	for uid, user := range users {
		perSecond, capped := plan.cappedWrites(uid)
		old, memory := last.CacheBoundOf(uid), user.Memory
		cache := max(cacheSeconds*perSecond, leastCache)
		tooDirty := memory.Dirty > cache/cacheSeconds*dirtySeconds
		if !capped || user.Leaving || memory.Dirty < MiB || (old == Unlimited && !tooDirty) {
			continue
		}
		// Dirty pages cannot be reclaimed, and a bound below them would stall the workload's every allocation. Yet it
		// does not follow them upwards, or they could creep on for ever.
		cache = max(cache, min(memory.Dirty+mostSlack, old-memory.Held()))
		plan.CacheBounds[uid] = settle(old, memory.Held()+cache, 0, memory.Held())
	}
}

// cappedWrites returns what a workload may write each second to the capped disks that it writes to.
func (plan *DisksPlan) cappedWrites(uid string) (perSecond Bytes, capped bool) {
	for _, disk := range plan.Disks {
		share := disk.Shares[uid]
		if disk.Bound != BoundNothing && share.Use[Write][BytesPerSecond] > 0 {
			capped = true
			perSecond += disk.writeShare(share)
		}
	}
	return perSecond, capped
}

// writeShare does not drop in a pause, which is too short to be worth the workload's cache.
func (disk *DiskPlan) writeShare(share DiskShare) Bytes {
	if disk.search.paused() {
		return Bytes(disk.search.pause.rate[BytesPerSecond])
	}
	return Bytes(min(share.Cap[Write][BytesPerSecond], disk.Cap[BytesPerSecond]))
}
