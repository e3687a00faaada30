package policy

import "time"

// DisksInput is one reading of the node's disks.
type DisksInput struct {
	Now, Elapsed  time.Duration
	Protect       bool // caps are wanted, can be written, and have a workload to go on
	Held          bool
	ToleratedWait time.Duration
	Disks         map[Device]DiskUse  // those that have finished a request since the last reading
	Users         map[string]DiskUser // by UID: the suppressed workloads that have used a disk lately
}

// DiskUse is what one disk has done since the last reading.
type DiskUse struct {
	Name     string
	Services DiskWaits
	Batch    map[string]DiskTraffic // by UID, for all that is suppressed
	Queue    time.Duration          // how long batch's latest requests took, without their waits for a cap
	// LargestWrite is batch's largest write of dirty pages, before the kernel split it into requests.
	LargestWrite Bytes
}

// DiskWaits sums up some requests that were waited for: reads, and writes that are not in the background.
type DiskWaits struct {
	Requests int64         `json:"requests"`
	Waited   time.Duration `json:"waited_ns"`
	Late     time.Duration `json:"late_ns"` // the part of each wait that passed the tolerated length
	Longest  time.Duration `json:"longest_ns"`
}

// Plus adds.
func (w DiskWaits) Plus(other DiskWaits) DiskWaits {
	return DiskWaits{
		Requests: w.Requests + other.Requests,
		Waited:   w.Waited + other.Waited,
		Late:     w.Late + other.Late,
		Longest:  max(w.Longest, other.Longest),
	}
}

func (w DiskWaits) latePerRequest() time.Duration { return w.Late / time.Duration(max(w.Requests, 1)) }

// DiskUser is a suppressed workload's standing when a disk's cap is shared out.
type DiskUser struct {
	Request   Millicores // shares are in proportion to its request for CPU
	Leaving   bool
	AwaitedAt time.Duration // when a service or the host last began to wait for one of its pages to be written
	Memory    MemoryUse     // read only while it writes to a capped disk
}

// DisksPlan is the node's plan for its disks. The next plan is made from it.
type DisksPlan struct {
	Disks       map[Device]DiskPlan // those that have been used lately
	CacheBounds map[string]Bytes    // by UID: soft bounds on memory, which keep dirty pages few
	ReadAt      time.Duration
}

// DiskPlan is the plan for one disk.
type DiskPlan struct {
	Name     string
	Cap      DiskRate // for all suppressed workloads together
	Bound    Bound    // nothing, wait or hold
	Batch    DiskRate // smoothed
	Services DiskWaits
	Shares   map[string]DiskShare // by UID, for the workloads that have used it lately

	search diskSearch
	usedAt time.Duration
	shared bool // batch has used it. A hold leaves the others alone, since a node can have hundreds
}

const (
	// diskSmoothing spans a few of the bursts in which the kernel lets capped requests through.
	diskSmoothing = 300 * time.Millisecond
	// A disk that has done nothing for this long may have gone.
	diskMemory = 5 * time.Minute
)

// DiskFloor is what batch always keeps of a disk.
func DiskFloor() DiskRate { return DiskRate{BytesPerSecond: int64(4 * MiB), OperationsPerSecond: 50} }

// PlanDisks makes the node's next plan for its disks.
func PlanDisks(last DisksPlan, in DisksInput) DisksPlan {
	plan := DisksPlan{Disks: map[Device]DiskPlan{}, ReadAt: in.Now}
	for device, disk := range last.Disks {
		if in.Now-disk.usedAt < diskMemory {
			plan.Disks[device] = disk
		}
	}
	for device, use := range in.Disks {
		disk, known := plan.Disks[device]
		if !known {
			disk = DiskPlan{Cap: NoDiskCap(), search: newDiskSearch()}
		}
		disk.Name = use.Name
		disk.usedAt = in.Now
		plan.Disks[device] = disk
	}
	for device, disk := range plan.Disks {
		plan.Disks[device] = disk.next(in, in.Disks[device])
	}
	plan.boundCaches(last, in.Users)
	return plan
}

func (disk DiskPlan) next(in DisksInput, use DiskUse) DiskPlan {
	var moved DiskRate
	for _, traffic := range use.Batch {
		moved = moved.Plus(traffic.Total())
	}
	disk.Batch = disk.Batch.blend(moved, decay(in.Elapsed, diskSmoothing))
	disk.Services = disk.Services.Plus(use.Services)
	disk.shared = disk.shared || len(use.Batch) > 0
	lastCap := disk.Cap

	switch {
	case !in.Protect:
		disk.search = newDiskSearch()
	case in.Held || disk.letsGo(in.Now):
		disk.search.pause = diskPause{}
	default:
		disk.search.step(diskReading{
			now:       in.Now,
			elapsed:   in.Elapsed,
			services:  use.Services,
			batch:     moved,
			smoothed:  disk.Batch,
			queue:     use.Queue,
			tolerated: in.ToleratedWait,
		})
	}
	disk.Cap = disk.search.cap()
	switch {
	case in.Protect && in.Held && disk.shared:
		disk.Cap = DiskFloor()
		disk.Bound = BoundHold
	case disk.Cap == NoDiskCap():
		disk.Bound = BoundNothing
	default:
		disk.Bound = BoundWait
	}
	disk.share(in, use, disk.Cap != lastCap)
	return disk
}

// Capped reports whether any disk has a cap.
func (plan *DisksPlan) Capped() bool {
	for _, disk := range plan.Disks {
		if disk.Bound != BoundNothing {
			return true
		}
	}
	return false
}

// Busy reports whether batch moves enough on some disk to have to give way at short notice.
func (plan *DisksPlan) Busy() bool {
	for _, disk := range plan.Disks {
		if disk.search.paused() || !disk.Batch.within(DiskFloor().percent(50)) {
			return true
		}
	}
	return false
}

// Reasons says why the disk has its cap, or none.
func (disk *DiskPlan) Reasons() (reasons Reasons) {
	search := &disk.search
	switch {
	case disk.Bound == BoundHold:
		reasons.Addf("On disk %s batch is on hold, at its floor of %v.", disk.Name, disk.Cap)
	case search.paused():
		reasons.Addf("On disk %s services are late, so batch is at its floor of %v until the disk's queue is empty.", disk.Name, disk.Cap)
	case disk.Bound == BoundWait:
		reasons.Addf("On disk %s batch is capped at %v. Services were last late when it moved %v.", disk.Name, disk.Cap, search.harmful)
	}
	if search.usual > 0 {
		reasons.Addf("On disk %s services are late by %v a request, and a lower cap does not help with that.",
			disk.Name, search.usual.Round(100*time.Microsecond))
	}
	return reasons
}
