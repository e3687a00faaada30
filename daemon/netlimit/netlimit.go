// Package netlimit counts and limits, with BPF on their cgroups, what batch workloads exchange with other machines.
// Nothing is pinned, so every limit ends with the process.
package netlimit

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/daemon/bpf"
	"github.com/ebbd/ebbd/policy"
)

//go:generate go tool bpf2go -target bpfel -type flow -type workload bpf netlimit.c -- -Wall -Werror -idirafter /usr/include/x86_64-linux-gnu -idirafter /usr/include/aarch64-linux-gnu

// lease is for how long limits hold. It spans a few of the daemon's slowest ticks.
const lease = 3 * time.Second

// Count is what one flow has done.
type Count struct {
	policy.Flow
	Direction      int
	Bytes          policy.Bytes
	DroppedPackets int64
}

// Limiter is the loaded programs.
type Limiter struct {
	objects  bpfObjects
	local    bpf.Set[[16]byte]
	mapped   []byte
	slots    []bpfWorkload // in that memory
	taken    map[uint32]bool
	attached map[string]*attachment // by UID
}

type attachment struct {
	slot    uint32
	links   []link.Link
	counted bpfWorkload // at the last reading
}

// Start loads the programs.
func Start() (*Limiter, error) {
	l := &Limiter{taken: map[uint32]bool{}, attached: map[string]*attachment{}}
	if err := loadBpfObjects(&l.objects, nil); err != nil {
		return nil, fmt.Errorf("load the BPF program for the network: %w", err)
	}
	l.local.Map = l.objects.Local
	workloads := l.objects.Workloads
	var err error
	l.mapped, err = unix.Mmap(workloads.FD(), 0, int(workloads.MaxEntries()*workloads.ValueSize()), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		l.objects.Close()
		return nil, fmt.Errorf("map the network's counts: %w", err)
	}
	l.slots = unsafe.Slice((*bpfWorkload)(unsafe.Pointer(&l.mapped[0])), workloads.MaxEntries())
	return l, nil
}

// Close lifts every limit.
func (l *Limiter) Close() {
	for uid := range l.attached {
		l.Detach(uid)
	}
	_ = unix.Munmap(l.mapped) // it fails only for a wrong address
	l.objects.Close()
}

// Attach begins to count for a directory of cgroup v2, and all below it. Other programs there run as before.
func (l *Limiter) Attach(uid, dir string) error {
	a := &attachment{slot: 1}
	for l.taken[a.slot] {
		a.slot++
	}
	if int(a.slot) == len(l.slots) {
		return fmt.Errorf("the network is limited for at most %d workloads", len(l.taken))
	}
	l.slots[a.slot] = bpfWorkload{}
	l.taken[a.slot] = true
	l.attached[uid] = a
	err := l.link(a, dir)
	if err != nil {
		l.Detach(uid)
	}
	return err
}

func (l *Limiter) link(a *attachment, dir string) error {
	cgroup, err := os.Open(dir)
	if err != nil {
		return err
	}
	defer cgroup.Close()
	hooks := map[ebpf.AttachType]*ebpf.Program{ebpf.AttachCGroupInetIngress: l.objects.OnReceive, ebpf.AttachCGroupInetEgress: l.objects.OnSend}
	for hook, program := range hooks {
		// link.AttachCgroup could fall back to a way that outlasts the process.
		made, err := link.AttachRawLink(link.RawLinkOptions{Target: int(cgroup.Fd()), Program: program, Attach: hook})
		if err != nil {
			return fmt.Errorf("attach to %s: %w", dir, err)
		}
		a.links = append(a.links, made)
	}
	var stat unix.Stat_t
	if err := unix.Fstat(int(cgroup.Fd()), &stat); err != nil {
		return err
	}
	return l.objects.Slots.Put(stat.Ino, a.slot) // the inode is the cgroup's id
}

// Detach does nothing for a workload that is not attached.
func (l *Limiter) Detach(uid string) {
	a := l.attached[uid]
	if a == nil {
		return
	}
	for _, each := range a.links {
		each.Close()
	}
	delete(l.taken, a.slot)
	delete(l.attached, uid)
}

// SetLocal gives the addresses whose traffic is neither counted nor limited.
func (l *Limiter) SetLocal(addresses []netip.Addr) {
	keys := make(map[[16]byte]bool, len(addresses))
	for _, address := range addresses {
		keys[address.As16()] = true
	}
	l.local.Replace(keys)
}

// Take returns what has been counted since the last call.
func (l *Limiter) Take() (counts []Count) {
	l.eachFlow(func(flow policy.Flow, direction int, live, counted *bpfFlow) {
		bytes, dropped := atomic.LoadUint64(&live.Bytes), atomic.LoadUint64(&live.DroppedPackets)
		if bytes != counted.Bytes || dropped != counted.DroppedPackets {
			counts = append(counts, Count{Flow: flow, Direction: direction, Bytes: policy.Bytes(bytes - counted.Bytes), DroppedPackets: int64(dropped - counted.DroppedPackets)})
			counted.Bytes = bytes
			counted.DroppedPackets = dropped
		}
	})
	return counts
}

// Limit gives each flow its share of a plan, for the length of the lease.
func (l *Limiter) Limit(plan *policy.NetworkPlan) error {
	l.eachFlow(func(flow policy.Flow, direction int, live, _ *bpfFlow) {
		const picosecondsPerByteAtOneBit = 8e12
		atomic.StoreUint64(&live.PicosecondsPerByte, uint64(picosecondsPerByteAtOneBit/plan.Directions[direction].ShareOf(flow)))
	})
	var now unix.Timespec
	return errors.Join(unix.ClockGettime(unix.CLOCK_MONOTONIC, &now), l.objects.LeaseEndsNs.Set(now.Nano()+lease.Nanoseconds()))
}

func (l *Limiter) eachFlow(visit func(flow policy.Flow, direction int, live, counted *bpfFlow)) {
	for uid, a := range l.attached {
		live := &l.slots[a.slot].Flows
		for direction := range live {
			for transport := range live[direction] {
				flow := policy.Flow{UID: uid, Transport: policy.Transport(transport)}
				visit(flow, direction, &live[direction][transport], &a.counted.Flows[direction][transport])
			}
		}
	}
}
