// Package sense reads the node: one snapshot a tick for policy, and the history of use for everything slower.
package sense

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Host is what the machine says outside its cgroups.
type Host interface {
	// Busy returns the CPU time used so far on the whole machine, and on some of its CPUs.
	Busy(some topology.CPUSet) (all, onSome time.Duration, err error)
	Memory() (policy.MachineMemory, error)
}

// Sensor reads one cgroup tree.
type Sensor struct {
	loop   *loop.Loop
	board  *health.Board
	host   Host
	tree   *cgroupfs.Tree
	waits  *Waits
	onKill func(w *workload.Workload, atPod bool)

	subjects map[*workload.Workload]*subject
	units    subjects
	cpu      cpuReader
	memory   memoryReader
	disks    diskReader
}

// Options are what a Sensor reads, and whom it tells.
type Options struct {
	Loop           *loop.Loop
	Board          *health.Board
	Host           Host
	Tree           *cgroupfs.Tree
	Waits          *Waits
	Sysfs          string
	StartDiskProbe StartDiskProbe

	// OnKill is called when the kernel has killed in a batch workload, at the pod's own limit or else a container's.
	OnKill func(w *workload.Workload, atPod bool)
	// OnUse is called with the CPU time that a suppressed workload has used since the last such call.
	OnUse func(*workload.Workload, time.Duration)
}

// NewSensor does no I/O.
func NewSensor(options Options) *Sensor {
	tree, layout := options.Tree, options.Tree.Layout()
	s := &Sensor{
		loop:     options.Loop,
		board:    options.Board,
		host:     options.Host,
		tree:     tree,
		waits:    options.Waits,
		onKill:   options.OnKill,
		subjects: map[*workload.Workload]*subject{},
		units:    subjects{},
		cpu: cpuReader{
			podsRoot:       tree.Meter(layout.Pods()),
			bestEffortRoot: tree.Meter(layout.BestEffort()),
			onUse:          options.OnUse,
			apart:          subjects{},
			active:         subjects{},
		},
		memory: memoryReader{batch: subjects{}},
		disks:  diskReader{sysfs: options.Sysfs, source: FromNothing, byID: map[uint64]*subject{}, users: subjects{}},
	}
	s.disks.bpf = loader[DiskProbe]{
		loop:   s.loop,
		board:  s.board,
		code:   health.NoBPF,
		part:   "disks",
		start:  options.StartDiskProbe,
		loaded: func(probe DiskProbe) { s.disks.use(FromBPF, probe) },
	}
	return s
}

// Close is for after the workloads have been removed.
func (s *Sensor) Close() {
	s.cpu.podsRoot.Close()
	s.cpu.bestEffortRoot.Close()
	s.ConfigureDisks(DiskSettings{})
}

// Request is what a snapshot needs to know that cannot be read from the node.
type Request struct {
	Last    *policy.Plan
	Layout  *Layout
	Pressed bool // the kernel says that memory is short

	Suppressible, Held bool
	KubeletThreshold   func(total policy.Bytes) policy.Bytes
}

// Snapshot reads the node. It has none to give on the first call, and while the CPU's counters cannot be read.
func (s *Sensor) Snapshot(request Request) (policy.Snapshot, bool) {
	now := s.loop.Now()
	use, elapsed, err := s.readCPU(now, request)
	s.board.SetPart(health.ReadFailing, "cpu", err)
	if err != nil || elapsed == 0 {
		return policy.Snapshot{}, false
	}
	if s.memoryIsDue(now, request) {
		s.board.SetPart(health.ReadFailing, "memory", s.readMemory(now, request))
	}
	s.readDisks(now, request)
	cpu := policy.CPUInput{
		Now:          now,
		Elapsed:      elapsed,
		Use:          use,
		Picker:       request.Layout.Picker,
		Reserved:     request.Layout.Reserved.CPU,
		Confined:     request.Layout.Confined,
		Suppressible: request.Suppressible,
		Held:         request.Held,
	}
	s.waits.read(&cpu)
	return policy.Snapshot{CPU: cpu, Active: s.activities(), Memory: s.memory.reading, Disks: s.disks.reading}, true
}
