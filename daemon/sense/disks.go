package sense

import (
	"time"

	"github.com/ebbd/ebbd/daemon/blockio"
	"github.com/ebbd/ebbd/daemon/bpf"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// DiskProbe counts what pods do on disks. blockio.Probe is the real one, and explains the methods.
type DiskProbe interface {
	SetRunning(running bool) error
	Take(terms blockio.Terms) ([]blockio.Count, error)
	Close()
}

// StartDiskProbe loads a probe.
type StartDiskProbe func() (DiskProbe, error)

// DiskSettings are the operator's choices.
type DiskSettings struct {
	Protect, BPF  bool
	ToleratedWait time.Duration
}

// diskReader reads the disks with the best source that there is.
type diskReader struct {
	settings DiskSettings
	sysfs    string
	bpf      loader[DiskProbe]
	source   string
	probe    DiskProbe // nil if the source is FromNothing
	cappable bool
	lacks    string

	terms       blockio.Terms
	rootLookups loop.Periodic

	reading      policy.DisksInput
	byID         map[uint64]*subject
	identifiedAt time.Duration // when that was last filled
	users        subjects      // the suppressed workloads that have used a disk lately
}

// DiskRecord is what a workload has done on all disks together.
type DiskRecord struct {
	Bytes [2]policy.Bytes // by direction
	Waits policy.DiskWaits
}

// diskSubject is what the reader keeps of one workload.
type diskSubject struct {
	id                uint64
	record            DiskRecord
	usedAt, awaitedAt time.Duration
	memory            policy.MemoryUse
	memoryAt          time.Duration
}

const (
	diskPeriod = 100 * time.Millisecond
	// How often a capped writer's dirty pages are counted.
	dirtyPeriod = 500 * time.Millisecond
)

// DiskSource is FromBPF, FromPressure or FromNothing.
func (s *Sensor) DiskSource() string { return s.disks.source }

// DiskLacks says what was asked for and cannot be done on this node, if anything.
func (s *Sensor) DiskLacks() string {
	switch d := &s.disks; {
	case !d.settings.Protect:
		return ""
	case d.source == FromNothing:
		return "nothing is capped: that needs BPF, or else cgroup v2 with pressure"
	default:
		return d.lacks
	}
}

// DiskRecord counts from when the workload came, or ebbd did.
func (s *Sensor) DiskRecord(w *workload.Workload) DiskRecord { return s.subjects[w].disk.record }

// ConfigureDisks chooses the source. The cgroups' own files stand in while BPF is loading, and where it cannot be.
func (s *Sensor) ConfigureDisks(settings DiskSettings) {
	d, layout := &s.disks, s.tree.Layout()
	d.settings = settings
	d.cappable = layout.CanCapDisks()
	d.lacks = layout.DiskLacks()
	d.bpf.want(settings.Protect && settings.BPF)
	_, hasPressure := layout.ServicePressure("io")
	switch {
	case d.bpf.wanted && d.source == FromBPF:
	case !settings.Protect || !layout.V2 || !hasPressure:
		d.use(FromNothing, nil)
	case d.source != FromPressure:
		d.use(FromPressure, &diskFiles{sensor: s})
	}
}

func (d *diskReader) use(source string, probe DiskProbe) {
	if d.probe != nil {
		d.probe.Close()
	}
	d.source = source
	d.probe = probe
}

func (d *diskReader) forget(each *subject) {
	delete(d.byID, each.disk.id)
	delete(d.users, each)
}

func (s *Sensor) readDisks(now time.Duration, request Request) {
	d := &s.disks
	elapsed := now - d.reading.Now
	if elapsed < diskPeriod-loop.Early {
		return
	}
	d.reading = policy.DisksInput{Now: now, Elapsed: elapsed, Held: request.Held, ToleratedWait: d.settings.ToleratedWait}
	if d.probe == nil {
		return
	}
	d.bpf.reportAttach(d.probe.SetRunning(request.Suppressible))
	if !request.Suppressible {
		return
	}
	terms := &d.terms
	// On v1 the roots' I/O cgroups can be made late, or anew.
	if terms.Pods == 0 || d.rootLookups.Due(now, time.Second) {
		terms.Pods, terms.Burstable, terms.BestEffort = s.tree.Layout().DiskRootIDs()
	}
	terms.ToleratedWait = d.settings.ToleratedWait
	terms.Units = bpf.IDs{}
	for each := range s.units {
		if each.disk.id == 0 {
			d.identify(each)
		}
		terms.Units[each.disk.id] = true
	}
	counts, err := d.probe.Take(*terms)
	s.board.SetPart(health.ReadFailing, "disks", err)
	d.reading.Protect = d.cappable
	d.reading.Disks = map[policy.Device]policy.DiskUse{}
	for _, count := range counts {
		s.book(count)
	}
	d.reading.Users = s.diskUsers(now, request.Last.Disks.Capped())
}

// book adds a count to the reading, as batch's or as the services'.
func (s *Sensor) book(count blockio.Count) {
	d := &s.disks
	each := s.diskSubject(count.CgroupID)
	if each == nil && (count.CgroupID != 0 || count.Awaited) {
		return // a pod that has gone
	}
	if count.Awaited {
		each.disk.awaitedAt = d.reading.Now
		return
	}
	use, known := d.reading.Disks[count.Device]
	if !known {
		use = policy.DiskUse{Name: count.Name, Batch: map[string]policy.DiskTraffic{}}
	}
	if each != nil {
		each.disk.record.add(count)
	}
	if each != nil && each.Kind.Suppressed() {
		traffic := use.Batch[each.UID]
		for direction, rate := range traffic {
			traffic[direction] = rate.Plus(policy.DiskRateOf(count.Bytes[direction], count.Operations[direction], d.reading.Elapsed))
		}
		use.Batch[each.UID] = traffic
		use.Queue = max(use.Queue, count.LastWait)
		use.LargestWrite = max(use.LargestWrite, count.LargestWrite)
		each.disk.usedAt = d.reading.Now
		d.users[each] = struct{}{}
	} else {
		use.Services = use.Services.Plus(count.Waits)
	}
	d.reading.Disks[count.Device] = use
}

func (r *DiskRecord) add(count blockio.Count) {
	for direction, bytes := range count.Bytes {
		r.Bytes[direction] += policy.Bytes(bytes)
	}
	r.Waits = r.Waits.Plus(count.Waits)
}

// diskSubject looks for ids only when it meets a new one. On v1 a pod's I/O cgroup can be made late, or anew.
func (s *Sensor) diskSubject(id uint64) *subject {
	d := &s.disks
	if id != 0 && d.byID[id] == nil && d.identifiedAt != d.reading.Now {
		d.identifiedAt = d.reading.Now
		for _, each := range s.subjects {
			d.identify(each)
		}
	}
	return d.byID[id]
}

func (d *diskReader) identify(each *subject) {
	delete(d.byID, each.disk.id)
	each.disk.id = each.Dir.DiskID()
	if each.disk.id != 0 {
		d.byID[each.disk.id] = each
	}
}

func (s *Sensor) diskUsers(now time.Duration, capped bool) map[string]policy.DiskUser {
	users := make(map[string]policy.DiskUser, len(s.disks.users))
	for each := range s.disks.users {
		disk := &each.disk
		if now-disk.usedAt >= policy.DiskQuietAfter || !each.Kind.Suppressed() {
			delete(s.disks.users, each)
			continue
		}
		switch {
		case !capped:
			disk.memory = policy.MemoryUse{}
			disk.memoryAt = 0
		case disk.record.Bytes[policy.Write] > 0 && now-disk.memoryAt >= dirtyPeriod-loop.Early:
			disk.memory, _ = each.Dir.Memory() // a group that is being removed holds nothing
			disk.memoryAt = now
		}
		users[each.UID] = policy.DiskUser{Request: each.Entitlement.Request, Leaving: each.Leaving(), AwaitedAt: disk.awaitedAt, Memory: disk.memory}
	}
	return users
}
