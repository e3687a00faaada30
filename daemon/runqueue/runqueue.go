// Package runqueue measures, with BPF, how long services wait for a CPU that batch holds.
package runqueue

import (
	"errors"
	"fmt"
	"time"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/cilium/ebpf/ringbuf"

	"github.com/ebbd/ebbd/daemon/mailbox"
)

//go:generate go tool bpf2go -target bpfel -type cpu -type pod bpf runqueue.c -- -Wall -Werror -idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include/aarch64-linux-gnu

// Probe is the running program.
type Probe struct {
	objects bpfObjects
	hook    link.Link
	reader  *ringbuf.Reader
	alarms  chan struct{}
}

// Start loads the program, given the cgroup ids of the pods root and of the Burstable and BestEffort roots.
func Start(pods, burstable, bestEffort uint64) (*Probe, error) {
	p := &Probe{alarms: make(chan struct{}, 1)}
	if err := loadBpfObjects(&p.objects, nil); err != nil {
		return nil, fmt.Errorf("load the BPF program: %w", err)
	}
	err := errors.Join(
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
	// A run of batch that was open at the last detach did not last until now.
	for i := range cpus {
		cpus[i].BatchFrom = 0
	}
	if err := p.objects.Cpus.Put(uint32(0), cpus); err != nil {
		return err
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

// Alarms delivers when the late waits have reached the level given to Arm.
func (p *Probe) Alarms() <-chan struct{} { return p.alarms }

// Late returns the sum of the waits that, alone or in close succession, passed the tolerated length.
// It reads mapped memory, with no system call.
func (p *Probe) Late() time.Duration {
	var nanos uint64
	_ = p.objects.LateNs.Get(&nanos) // fails only for a wrong size
	return time.Duration(nanos)
}

// Arm sets the tolerated wait, and the value of Late at which to raise an alarm; 0 means never.
func (p *Probe) Arm(tolerated, alarmAt time.Duration) {
	_ = p.objects.ToleratedNs.Set(uint64(tolerated)) // fails only for a wrong size
	_ = p.objects.AlarmAtNs.Set(uint64(alarmAt))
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
		for i, count := range cpu.Buckets {
			histogram.Buckets[i] += count
		}
	}
	return histogram, err
}

func (p *Probe) readCPUs() ([]bpfCpu, error) {
	cpus := make([]bpfCpu, ebpf.MustPossibleCPU())
	err := p.objects.Cpus.Lookup(uint32(0), cpus)
	return cpus, err
}
