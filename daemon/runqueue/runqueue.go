// Package runqueue measures, with BPF, how long services wait for a CPU that batch holds.
package runqueue

import (
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"

	"github.com/ebbd/ebbd/daemon/bpf"
	"github.com/ebbd/ebbd/daemon/mailbox"
)

//go:generate go tool bpf2go -target bpfel -type cpu -type pod bpf runqueue.c -- -Wall -Werror -idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include/aarch64-linux-gnu

// Probe is the running program.
type Probe struct {
	objects bpfObjects
	hook    link.Link
	reader  *ringbuf.Reader
	alarms  chan struct{}
	units   bpf.Units
}

// Start loads the program, given the cgroup ids of the pods root, the Burstable and BestEffort roots, and system.slice.
func Start(pods, burstable, bestEffort, systemSlice uint64) (*Probe, error) {
	p := &Probe{alarms: make(chan struct{}, 1)}
	cpuCount := uint32(ebpf.MustPossibleCPU())
	spec, err := loadBpf()
	if err == nil {
		spec.Maps["cpus"].MaxEntries = cpuCount
		err = spec.LoadAndAssign(&p.objects, nil)
	}
	if err != nil {
		return nil, fmt.Errorf("load the BPF program: %w", err)
	}
	err = errors.Join(
		p.objects.CpuCount.Set(cpuCount),
		p.objects.SystemSlice.Set(systemSlice),
		p.objects.PodsRoot.Set(pods),
		p.objects.BurstableRoot.Set(burstable),
		p.objects.BesteffortRoot.Set(bestEffort),
	)
	if err == nil {
		p.reader, err = ringbuf.NewReader(p.objects.Alarms)
	}
	if err != nil {
		p.objects.Close()
		return nil, fmt.Errorf("set up the BPF program: %w", err)
	}
	p.units = bpf.NewUnits(p.objects.Units, p.objects.UnitCount)
	go p.forwardAlarms()
	return p, nil
}

// forwardAlarms ends when the reader is closed.
func (p *Probe) forwardAlarms() {
	var record ringbuf.Record
	for {
		if err := p.reader.ReadInto(&record); err != nil {
			return
		}
		mailbox.Offer(p.alarms, struct{}{})
	}
}

// SetRunning attaches or detaches the program, so that a node without batch pays nothing per context switch.
func (p *Probe) SetRunning(running bool) (err error) {
	switch {
	case running && p.hook == nil:
		err = p.attach()
	case !running && p.hook != nil:
		err = p.hook.Close()
		p.hook = nil
	}
	return err
}

func (p *Probe) attach() error {
	cpus, err := p.readCPUs()
	if err != nil {
		return err
	}
	// A run that was open at the last detach did not last until now.
	for number, cpu := range cpus {
		cpu.Batch.From = 0
		cpu.Host.From = 0
		if err := p.objects.Cpus.Put(uint32(number), cpu); err != nil {
			return err
		}
	}
	p.hook, err = link.AttachTracing(link.TracingOptions{Program: p.objects.OnSwitch})
	return err
}

// Close unloads the program.
func (p *Probe) Close() {
	_ = p.SetRunning(false) // closing a link cannot fail in a way that could be mended
	p.reader.Close()
	p.objects.Close()
}

// Alarms delivers when a total has reached the level given to Arm.
func (p *Probe) Alarms() <-chan struct{} { return p.alarms }

// Totals are sums of services' waits.
type Totals struct {
	Late       time.Duration // behind batch, that alone or in close succession passed the tolerated length
	HostLate   time.Duration // the part of that which is system.slice's
	HostWaited time.Duration // system.slice's behind batch, late or not, but for the very short ones
	BehindHost time.Duration // the other services', for a CPU that system.slice held
}

// Totals reads mapped memory, with no system call.
func (p *Probe) Totals() Totals {
	read := func(variable *ebpf.Variable) time.Duration {
		var nanos uint64
		_ = variable.Get(&nanos) // fails only for a wrong size
		return time.Duration(nanos)
	}
	return Totals{
		Late:       read(p.objects.LateNs),
		HostLate:   read(p.objects.HostLateNs),
		HostWaited: read(p.objects.HostWaitedNs),
		BehindHost: read(p.objects.BehindHostNs),
	}
}

// Terms say which waits are late, and when to raise an alarm.
type Terms struct {
	// The second is for a wait together with its indirect part.
	Tolerated, ToleratedWithIndirect time.Duration
	// The values of Late and BehindHost at which to raise it; 0 means never.
	LateAlarm, BehindHostAlarm time.Duration
	Units                      bpf.IDs
}

// Arm sets the terms.
func (p *Probe) Arm(terms Terms) {
	p.units.Set(terms.Units)
	_ = p.objects.ToleratedNs.Set(uint64(terms.Tolerated)) // fails only for a wrong size
	_ = p.objects.ToleratedWithIndirectNs.Set(uint64(terms.ToleratedWithIndirect))
	_ = p.objects.LateAlarmNs.Set(uint64(terms.LateAlarm))
	_ = p.objects.BehindHostAlarmNs.Set(uint64(terms.BehindHostAlarm))
}

// Track starts the pod's own counters, and says whether it is batch. Until then, one under BestEffort is.
func (p *Probe) Track(cgroupID uint64, batch bool) {
	var pod bpfPod
	_ = p.objects.Pods.Lookup(cgroupID, &pod) // a new pod starts from zero
	pod.Batch = 0
	if batch {
		pod.Batch = 1
	}
	_ = p.objects.Pods.Put(cgroupID, pod) // past the map's size, a pod counts in the totals only
}

// Forget drops a pod's counters.
func (p *Probe) Forget(cgroupID uint64) { _ = p.objects.Pods.Delete(cgroupID) }

// Pod returns how long the pod has waited behind batch, and how long it has made services wait.
func (p *Probe) Pod(cgroupID uint64) (waited, caused time.Duration) {
	var pod bpfPod
	_ = p.objects.Pods.Lookup(cgroupID, &pod) // an untracked pod has no figures
	return time.Duration(pod.WaitedNs), time.Duration(pod.CausedNs)
}

// Histogram sums all CPUs.
func (p *Probe) Histogram() (Histogram, error) {
	cpus, err := p.readCPUs()
	histogram := Histogram{Buckets: make([]uint64, len(bpfCpu{}.Buckets))}
	for _, cpu := range cpus {
		histogram.Total += time.Duration(cpu.WaitedNs)
		histogram.Indirect += time.Duration(cpu.IndirectNs)
		for i, count := range cpu.Buckets {
			histogram.Buckets[i] += count
		}
	}
	return histogram, err
}

func (p *Probe) readCPUs() ([]bpfCpu, error) {
	cpus := make([]bpfCpu, ebpf.MustPossibleCPU())
	for number := range cpus {
		if err := p.objects.Cpus.Lookup(uint32(number), &cpus[number]); err != nil {
			return nil, err
		}
	}
	return cpus, nil
}
