package sense

import (
	"cmp"
	"os"
	"path/filepath"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/blockio"
	"github.com/ebbd/ebbd/policy"
)

// diskFiles is the DiskProbe for cgroup v2 without BPF. It has each group's counts from io.stat. For services' waits
// it has only their pressure, which it spreads evenly over their requests, whichever disk those went to.
type diskFiles struct {
	sensor   *Sensor
	totals   map[cgroupfs.Dir]map[policy.Device]cgroupfs.DiskTotals
	pressure counter
}

func (f *diskFiles) SetRunning(running bool) error {
	if !running {
		*f = diskFiles{sensor: f.sensor}
	}
	return nil
}

func (*diskFiles) Close() {}

func (f *diskFiles) Take(terms blockio.Terms) ([]blockio.Count, error) {
	s := f.sensor
	last := f.totals
	f.totals = map[cgroupfs.Dir]map[policy.Device]cgroupfs.DiskTotals{}
	var counts []blockio.Count
	for _, group := range s.tree.Layout().ServiceGroups() {
		counts = append(counts, f.read(group, 0, last[group])...)
	}
	waited, _ := s.tree.Layout().ServicePressure("io")
	waited, elapsed := f.pressure.advance(waited, s.loop.Now())
	spread(waited, terms.ToleratedWait, counts)
	// Services that are stalled for most of the time may be waiting for any writer's pages.
	if waited > elapsed/2 {
		for each := range s.disks.users {
			counts = append(counts, blockio.Count{CgroupID: each.disk.id, Awaited: true})
		}
	}

	// A workload that does I/O has run lately, or still has pages to write.
	for _, candidates := range []subjects{s.cpu.active, s.disks.users} {
		for each := range candidates {
			if each.disk.id == 0 {
				s.disks.identify(each)
			}
			if f.totals[each.Dir] == nil && each.disk.id != 0 {
				counts = append(counts, f.read(each.Dir, each.disk.id, last[each.Dir])...)
			}
		}
	}
	return counts, nil
}

// read returns nothing for a group's first reading.
func (f *diskFiles) read(group cgroupfs.Dir, id uint64, last map[policy.Device]cgroupfs.DiskTotals) (counts []blockio.Count) {
	f.totals[group] = group.DiskTotals()
	for device, totals := range f.totals[group] {
		old := last[device]
		if last == nil || totals == old {
			continue
		}
		count := blockio.Count{CgroupID: id, Device: device, Name: f.name(device)}
		for direction := range totals.Bytes {
			count.Bytes[direction] = totals.Bytes[direction] - min(old.Bytes[direction], totals.Bytes[direction])
			count.Operations[direction] = totals.Operations[direction] - min(old.Operations[direction], totals.Operations[direction])
		}
		counts = append(counts, count)
	}
	return counts
}

func (f *diskFiles) name(device policy.Device) string {
	target, _ := os.Readlink(filepath.Join(f.sensor.disks.sysfs, "dev/block", string(device))) // the number will do
	return filepath.Base(cmp.Or(target, string(device)))
}

func spread(waited, tolerated time.Duration, counts []blockio.Count) {
	var all time.Duration
	for _, count := range counts {
		all += time.Duration(count.Operations[policy.Read] + count.Operations[policy.Write])
	}
	each := waited / max(all, 1)
	for i, count := range counts {
		requests := time.Duration(count.Operations[policy.Read] + count.Operations[policy.Write])
		counts[i].Waits = policy.DiskWaits{Requests: int64(requests), Waited: requests * each, Late: requests * max(0, each-tolerated), Longest: each}
	}
}
