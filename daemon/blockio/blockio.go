// Package blockio measures, with BPF, what each pod moves on each disk, and how long it waits for that.
package blockio

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/daemon/bpf"
	"github.com/ebbd/ebbd/policy"
)

//go:generate go tool bpf2go -target bpfel -type user -type count bpf blockio.c -- -Wall -Werror -idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include/aarch64-linux-gnu

// Count is what one pod, or the host, has done on one disk. Or it says only that the pod is awaited.
type Count struct {
	CgroupID          uint64 // 0 for the host
	Awaited           bool   // a service or the host has waited for its pages to be written
	Device            policy.Device
	Name              string
	Bytes, Operations [2]uint64 // by direction
	Waits             policy.DiskWaits
	LastWait          time.Duration // of its latest request, awaited or not
	LargestWrite      policy.Bytes  // in the background, before the kernel split it into requests
}

// Probe is the running programs.
type Probe struct {
	objects bpfObjects
	hooks   []link.Link
	sysfs   string
	units   bpf.Units

	users  []bpfUser
	counts []bpfCount
}

// Terms say what the programs count.
type Terms struct {
	// The ids that the I/O controller has for the pods root and for the Burstable and BestEffort roots. They can change:
	// on cgroup v1, systemd removes that controller's empty groups at each reload.
	Pods, Burstable, BestEffort uint64
	Units                       bpf.IDs

	ToleratedWait time.Duration
}

// Start loads the programs.
func Start(sysfs string) (*Probe, error) {
	p := &Probe{sysfs: sysfs}
	if err := p.load(); err != nil {
		return nil, fmt.Errorf("load the BPF program for disks: %w", err)
	}
	p.units = bpf.NewUnits(p.objects.Units, p.objects.UnitCount)
	p.users = make([]bpfUser, p.objects.Counts.MaxEntries())
	p.counts = make([]bpfCount, len(p.users))
	return p, nil
}

func (p *Probe) load() error {
	spec, err := loadBpf()
	if err != nil {
		return err
	}
	err = spec.LoadAndAssign(&p.objects, nil)
	if errors.Is(err, ebpf.ErrNotSupported) {
		spec.Programs["on_wait"].AttachTo = "wait_on_page_writeback" // its name before Linux 5.16
		err = spec.LoadAndAssign(&p.objects, nil)
	}
	return err
}

// SetRunning attaches or detaches the programs, so that a node without batch pays nothing per request.
func (p *Probe) SetRunning(running bool) error {
	if !running {
		for _, hook := range p.hooks {
			hook.Close()
		}
		p.hooks = nil
		return nil
	}
	programs := []*ebpf.Program{p.objects.OnComplete, p.objects.OnWait}
	for _, program := range programs[len(p.hooks):] {
		hook, err := link.AttachTracing(link.TracingOptions{Program: program})
		if err != nil {
			return err
		}
		p.hooks = append(p.hooks, hook)
	}
	return nil
}

// Close unloads the program.
func (p *Probe) Close() {
	_ = p.SetRunning(false) // only attaching can fail
	p.objects.Close()
}

// Take returns what has been counted since the last call, and sets the terms from now on.
func (p *Probe) Take(terms Terms) ([]Count, error) {
	p.units.Set(terms.Units)
	err := errors.Join(
		p.objects.PodsRoot.Set(terms.Pods),
		p.objects.BurstableRoot.Set(terms.Burstable),
		p.objects.BesteffortRoot.Set(terms.BestEffort),
		p.objects.ToleratedNs.Set(uint64(terms.ToleratedWait)),
	)
	if err != nil {
		return nil, fmt.Errorf("set up the BPF program for disks: %w", err)
	}
	taken, err := p.objects.Counts.BatchLookupAndDelete(new(ebpf.MapBatchCursor), p.users, p.counts, nil)
	if err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
		return nil, fmt.Errorf("read the disks' counts: %w", err)
	}
	counts := make([]Count, taken)
	for i, count := range p.counts[:taken] {
		user := p.users[i]
		counts[i] = Count{
			CgroupID:   user.Pod,
			Awaited:    user.Major == 0,
			Device:     policy.Device(fmt.Sprintf("%d:%d", user.Major, user.Minor)),
			Name:       unix.ByteSliceToString(count.DiskName[:]),
			Bytes:      count.Bytes,
			Operations: count.Operations,
			Waits: policy.DiskWaits{
				Requests: int64(count.Requests),
				Waited:   time.Duration(count.WaitedNs),
				Late:     time.Duration(count.LateNs),
				Longest:  time.Duration(count.LongestNs),
			},
			LastWait:     time.Duration(count.LastWaitNs),
			LargestWrite: policy.Bytes(count.LargestWriteBytes),
		}
		counts[i].leavePath(p.sysfs)
	}
	return counts, nil
}

// nvmePath matches the hidden disk that is one path to a shared NVMe namespace, such as nvme0c1n2 for nvme0n2.
var nvmePath = regexp.MustCompile(`^(nvme\d+)c\d+(n\d+)$`)

// leavePath books a count from such a path to its namespace, because only that can be capped.
func (c *Count) leavePath(sysfs string) {
	parts := nvmePath.FindStringSubmatch(c.Name)
	if parts == nil {
		return
	}
	name := parts[1] + parts[2]
	if number, err := os.ReadFile(filepath.Join(sysfs, "block", name, "dev")); err == nil {
		c.Name = name
		c.Device = policy.Device(strings.TrimSpace(string(number)))
	}
}
