package cgroupfs

import (
	"strings"
	"time"

	"github.com/ebbd/ebbd/policy"
)

// Meter reads one cgroup's counters often, through descriptors that it keeps open.
type Meter struct {
	dir         Dir
	cpu, memory Gauge // nil until first used

	ooms podOOMs // for v1
}

// MemoryEvents counts what a group's memory limits have done.
type MemoryEvents struct {
	Stalls         int64 // at its soft bound, which v1 lacks
	Kills          int64 // at its own hard limit
	ContainerKills int64 // at the limit of a group inside it
}

// Meter does no I/O. The meter must be closed before the tree is.
func (t *Tree) Meter(dir Dir) *Meter { return &Meter{dir: dir, ooms: podOOMs{root: t.rootOOMs}} }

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
	if m.dir.layout.V2 {
		micros, err := m.read(&m.cpu, cpuacctController, "cpu.stat")
		return time.Duration(micros) * time.Microsecond, err
	}
	nanos, err := m.read(&m.cpu, cpuacctController, "cpuacct.usage")
	return time.Duration(nanos), err
}

// MemoryTotal reads the memory in use, page cache included. It costs far less than Dir.Memory.
func (m *Meter) MemoryTotal() (policy.Bytes, error) {
	total, err := m.read(&m.memory, memoryController, m.dir.layout.memoryTotalFile())
	return policy.Bytes(total), err
}

// read returns the number that ends a file's first line. It opens the gauge if need be.
func (m *Meter) read(gauge *Gauge, c controller, file string) (int64, error) {
	if *gauge == nil {
		opened, err := m.dir.layout.kernel.Open(m.dir.in(c), file)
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
	return number, m.dir.naming(c, file, err)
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
