package policy

import (
	"maps"
	"slices"
	"time"
)

// DiskShare is one workload's part of a disk's cap.
type DiskShare struct {
	Cap DiskTraffic
	Use DiskTraffic // smoothed

	// filled is the smoothed use in percent of the cap. Unlike the use, it does not lag behind a cap that has moved.
	filled       DiskTraffic
	limits       DiskTraffic // the cap as the kernel gets it
	parts        parts
	usedAt       time.Duration
	awaitedSince time.Duration // zero while nobody waits for its writes
}

// flow is one workload's reads, or its writes. Flows compete for the cap alike.
type flow struct {
	uid       string
	direction int
}

const (
	// DiskQuietAfter is how long after its last request a workload keeps its share.
	DiskQuietAfter = 10 * time.Second
	// The kernel lets capped requests through in bursts, so even a hungry flow does not fill every reading.
	diskHungryPercent = 75

	largeRequestBytes = 32 << 10
)

// leastFlow lets any one request through within seconds.
func leastFlow() DiskRate { return DiskRate{BytesPerSecond: int64(MiB / 2), OperationsPerSecond: 10} }

// quietShare does not follow the cap, so that quiet workloads need no visit when the cap moves.
func quietShare() DiskTraffic {
	bytesAlone := DiskRate{BytesPerSecond: DiskFloor()[BytesPerSecond], OperationsPerSecond: Unlimited}
	return DiskTraffic{Read: bytesAlone, Write: bytesAlone}
}

// SharesOf returns a suppressed workload's share of each disk that is capped.
func (plan *DisksPlan) SharesOf(uid string) map[Device]DiskTraffic {
	if !plan.Capped() {
		return nil
	}
	shares := map[Device]DiskTraffic{}
	for device, disk := range plan.Disks {
		share, active := disk.Shares[uid]
		switch {
		case disk.Bound == BoundNothing:
		case active:
			shares[device] = share.limits
		default:
			shares[device] = quietShare()
		}
	}
	return shares
}

// Named lists the workloads that have a share of their own.
func (plan *DisksPlan) Named() (uids []string) {
	for _, disk := range plan.Disks {
		if disk.Bound != BoundNothing {
			uids = slices.AppendSeq(uids, maps.Keys(disk.Shares))
		}
	}
	return uids
}

// holdsBack returns the cause of a cap that the workload fills, or BoundNothing.
func (plan *DisksPlan) holdsBack(uid string) Bound {
	for _, disk := range plan.Disks {
		for _, filled := range disk.Shares[uid].filled {
			if disk.Bound != BoundNothing && slices.Max(filled[:]) >= diskHungryPercent {
				return disk.Bound
			}
		}
	}
	return BoundNothing
}

// share takes in the workloads' use, and shares the cap out by request. What one flow does not use goes to the others.
func (disk *DiskPlan) share(in DisksInput, use DiskUse, capMoved bool) {
	last := disk.Shares
	disk.Shares = map[string]DiskShare{}
	for uid, user := range in.Users {
		share, known := last[uid]
		traffic, used := use.Batch[uid]
		if !known {
			share.Cap = quietShare()
		}
		if used || (user.Leaving && known) {
			share.usedAt = in.Now
		}
		if share.usedAt != 0 && in.Now-share.usedAt < DiskQuietAfter {
			share.observe(traffic, decay(in.Elapsed, diskSmoothing), !known)
			share.parts.observe(share.Use[Write], use.LargestWrite, user, in.Elapsed)
			share.noteAwaited(user.AwaitedAt, in.Now)
			disk.Shares[uid] = share
		}
	}
	for measure := range disk.Cap {
		disk.divide(measure, in, capMoved)
	}
	for uid, share := range disk.Shares {
		share.settleLimits()
		disk.Shares[uid] = share
	}
}

// observe takes a flow that is new, or has had no cap, to be hungry if it moves more than a trickle.
func (s *DiskShare) observe(traffic DiskTraffic, weight float64, isNew bool) {
	for direction, rate := range traffic {
		s.Use[direction] = s.Use[direction].blend(rate, weight)
		for measure, figure := range rate {
			filled, limit := &s.filled[direction][measure], s.Cap[direction][measure]
			switch {
			case !isNew && limit != Unlimited:
				*filled = blend(*filled, min(100*figure/limit, 200), weight)
			case max(figure, s.Use[direction][measure]) > leastFlow()[measure]:
				*filled = 100
			default:
				*filled = 0
			}
		}
	}
}

// capsOperations reports whether a flow has small requests that do not come from the page cache. For the others a cap
// on bytes is enough, and one on operations does harm. Before Linux 6.16 it lets the parts of large requests through
// in waves. And it charges the file system's own writes to the workload, whose data then holds up the journal.
func (s *DiskShare) capsOperations(user DiskUser, direction int) bool {
	use := s.Use[direction]
	small := use[BytesPerSecond] < use[OperationsPerSecond]*largeRequestBytes
	direct := user.Memory.Total > 0 && user.Memory.Dirty < MiB
	return small && (direction == Read || direct)
}

func (disk *DiskPlan) divide(measure int, in DisksInput, capMoved bool) {
	assign := func(f flow, quota int64) {
		share := disk.Shares[f.uid]
		held := &share.Cap[f.direction][measure]
		if capMoved || distance(quota, *held) >= *held/largeMovePercent {
			*held = quota
		}
		disk.Shares[f.uid] = share
	}
	var all bids[flow, int64]
	for uid, share := range disk.Shares {
		for direction := range share.Cap {
			f := flow{uid: uid, direction: direction}
			user := in.Users[uid]
			exempt := (direction == Write && share.letGo(in.Now)) || (measure == OperationsPerSecond && !share.capsOperations(user, direction))
			if disk.Bound == BoundNothing || exempt {
				assign(f, Unlimited)
				continue
			}
			wanted := share.Use[direction][measure]
			if share.filled[direction][measure] >= diskHungryPercent {
				wanted = disk.Cap[measure]
			}
			least := disk.leastFor(user, share, direction)
			all = append(all, bid[flow, int64]{bidder: f, request: float64(max(user.Request, 1)), least: least[measure], wanted: wanted})
		}
	}
	if len(all) > 0 {
		all.divide(disk.Cap[measure], assign)
	}
}
