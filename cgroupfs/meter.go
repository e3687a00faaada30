package cgroupfs

import (
	"errors"
	"strings"
	"time"

	"github.com/ebbd/ebbd/policy"
)

// Meter reads one cgroup's counters often, through descriptors that it keeps open.
type Meter struct {
	dir         Dir
	cpuDir      Dir   // the same group, where its CPU time is counted
	cpu, memory Gauge // nil until first used

	ooms podOOMs // for v1
}

// MemoryEvents counts what a group's memory limits have done.
type MemoryEvents struct {
	Stalls         int64 // at its soft bound, which v1 lacks
	Kills          int64 // at its own hard limit
	ContainerKills int64 // at the limit of a group inside it
}

// Meter returns one that must be closed before the tree is.
func (t *Tree) Meter(dir Dir) *Meter {
	l := t.layout
	m := &Meter{dir: dir, cpuDir: dir, ooms: podOOMs{root: t.rootOOMs}}
	if strings.HasPrefix(dir.path+"/", l.Root+"/") {
		return m
	}
	m.ooms.root = noCounter{}
	// systemd makes no groups in a cpuacct that is mounted by itself. A hybrid host has the count in v2's hierarchy too.
	if !l.V2 && l.Unified != "" && !dir.exists(cpuacctController) {
		m.cpuDir.layout = l.unified()
	}
	return m
}

// ReadOnce reads the use of a cgroup that is named as for Layout.Resolve. Any goroutine may call it.
func (t *Tree) ReadOnce(name string) (cpuTime time.Duration, anonymous policy.Bytes, err error) {
	meter := t.Meter(t.layout.Resolve(name))
	defer meter.Close()
	cpuTime, cpuErr := meter.CPUTime()
	memory, memoryErr := meter.dir.Memory()
	return cpuTime, memory.Anonymous, errors.Join(cpuErr, memoryErr)
}

// Close closes the descriptors.
func (m *Meter) Close() {
	for _, gauge := range []Gauge{m.cpu, m.memory} {
		if gauge != nil {
			gauge.Close()
		}
	}
	m.ooms.close()
}

// CPUTime reads the CPU time used so far.
func (m *Meter) CPUTime() (time.Duration, error) {
	if m.cpuDir.layout.V2 {
		micros, err := m.cpuDir.readOften(&m.cpu, cpuacctController, "cpu.stat")
		return time.Duration(micros) * time.Microsecond, err
	}
	nanos, err := m.cpuDir.readOften(&m.cpu, cpuacctController, "cpuacct.usage")
	return time.Duration(nanos), err
}

// MemoryTotal reads the memory in use, page cache included. It costs far less than Dir.Memory.
func (m *Meter) MemoryTotal() (policy.Bytes, error) {
	total, err := m.dir.readOften(&m.memory, memoryController, m.dir.layout.memoryTotalFile())
	return policy.Bytes(total), err
}

// readOften returns the number that ends a file's first line. It opens the gauge if need be.
func (d Dir) readOften(gauge *Gauge, c controller, file string) (int64, error) {
	if *gauge == nil {
		opened, err := d.layout.kernel.Open(d.in(c), file)
		if err != nil {
			return 0, err
		}
		*gauge = opened
	}
	line, err := (*gauge).FirstLine()
	if err != nil {
		// v2 makes a controller's files anew each time that it is turned on.
		(*gauge).Close()
		*gauge = nil
		return 0, err
	}
	number, err := parseInt(line[strings.LastIndexByte(line, ' ')+1:])
	return number, d.naming(c, file, err)
}

// MemoryEvents reads the counts. They start at the group's birth on v2, and on v1 at the first call that finds it.
func (m *Meter) MemoryEvents() (MemoryEvents, error) {
	if !m.dir.layout.V2 {
		return m.ooms.read(m.dir)
	}
	local, err := m.dir.readKeys(memoryController, localEventsFile, "high", "oom")
	if err != nil {
		return MemoryEvents{}, err
	}
	all, err := m.dir.readKeys(memoryController, "memory.events", "oom")
	return MemoryEvents{Stalls: local[0], Kills: local[1], ContainerKills: max(0, all[0]-local[1])}, err
}
