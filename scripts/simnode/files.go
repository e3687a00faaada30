package simnode

import (
	"fmt"
	"math"
	"os"
	"strconv"

	"github.com/ebbd/ebbd/policy"
)

// The v1 mounts.
const (
	cpuMount    = mountPoint + "/cpu,cpuacct"
	memoryMount = mountPoint + "/memory"
	cpusetMount = mountPoint + "/cpuset"
	blkioMount  = mountPoint + "/blkio"
)

// controlFile is one file of a cgroup.
type controlFile struct {
	mount string // empty for a file that every hierarchy has
	read  func(*Node, *cgroup) string
	write func(*Node, *cgroup, string) error // nil for a file that is only read
}

func filesFor(v2 bool) map[string]*controlFile {
	if v2 {
		return v2Files
	}
	return v1Files
}

var v1Files = map[string]*controlFile{
	"cgroup.procs":               {read: readProcs},
	"tasks":                      {read: readProcs},
	"cpu.shares":                 {mount: cpuMount, read: readWeight, write: writeShares},
	"cpu.idle":                   {mount: cpuMount, read: readIdle, write: writeIdle},
	"cpu.cfs_quota_us":           {mount: cpuMount, read: readQuota, write: writeQuota},
	"cpu.cfs_period_us":          {mount: cpuMount, read: readPeriod, write: writePeriod},
	"cpu.cfs_burst_us":           {mount: cpuMount, read: readBurst, write: writeBurst},
	"cpu.stat":                   {mount: cpuMount, read: readV1CPUStat},
	"cpuacct.usage":              {mount: cpuMount, read: readCPUNanos},
	"cpuset.cpus":                {mount: cpusetMount, read: readCPUs, write: writeCPUs},
	"cpuset.effective_cpus":      {mount: cpusetMount, read: readEffectiveCPUs},
	"memory.limit_in_bytes":      {mount: memoryMount, read: readMemoryMax, write: writeV1MemoryLimit},
	"memory.soft_limit_in_bytes": {mount: memoryMount, read: readSoftLimit, write: writeSoftLimit},
	"memory.usage_in_bytes":      {mount: memoryMount, read: readMemoryTotal},
	"memory.kmem.usage_in_bytes": {mount: memoryMount, read: readKernelMemory},
	"memory.stat":                {mount: memoryMount, read: readV1MemoryStat},
	"memory.oom_control":         {mount: memoryMount, read: readOOMControl},

	"blkio.throttle.read_bps_device":   throttleFile(capKeys[0]),
	"blkio.throttle.write_bps_device":  throttleFile(capKeys[1]),
	"blkio.throttle.read_iops_device":  throttleFile(capKeys[2]),
	"blkio.throttle.write_iops_device": throttleFile(capKeys[3]),
}

var v2Files = map[string]*controlFile{
	"cgroup.procs":           {read: readProcs},
	"cgroup.threads":         {read: readProcs},
	"cgroup.events":          {read: readGroupEvents},
	"cgroup.controllers":     {read: readControllers},
	"cgroup.subtree_control": {read: readSubtreeControl, write: writeSubtreeControl},
	"cpu.weight":             {read: readWeight, write: writeWeight},
	"cpu.idle":               {read: readIdle, write: writeIdle},
	"cpu.max":                {read: readCPUMax, write: writeCPUMax},
	"cpu.max.burst":          {read: readBurst, write: writeBurst},
	"cpu.stat":               {read: readV2CPUStat},
	"cpu.pressure":           {read: readCPUPressure},
	"cpuset.cpus":            {read: readCPUs, write: writeCPUs},
	"cpuset.cpus.effective":  {read: readEffectiveCPUs},
	"memory.max":             {read: readMemoryMax, write: writeMemoryMax},
	"memory.high":            {read: readMemoryHigh, write: writeMemoryHigh},
	"memory.current":         {read: readMemoryTotal},
	"memory.stat":            {read: readV2MemoryStat},
	"memory.events":          {read: readMemoryEvents},
	"memory.events.local":    {read: readLocalMemoryEvents},
	"io.max":                 {read: readIOMax, write: writeIOMax},
	"io.weight":              {read: readIOWeight, write: writeIOWeight},
	"io.bfq.weight":          {read: readBFQWeight, write: writeBFQWeight},
}

func decimal[T ~int64](value T) string { return strconv.FormatInt(int64(value), 10) }

func flag(set bool) string {
	if set {
		return "1"
	}
	return "0"
}

func wholePages(bytes policy.Bytes) policy.Bytes { return bytes - bytes%policy.Bytes(os.Getpagesize()) }

// limitText is a limit as it is written to the version's files.
func (n *Node) limitText(limit int64) string {
	switch {
	case limit != policy.Unlimited:
		return decimal(limit)
	case n.options.V2:
		return "max"
	default:
		return "-1"
	}
}

// bytesText is a memory limit as it is read. v1 shows none as the largest whole number of pages.
func (n *Node) bytesText(limit policy.Bytes) string {
	if n.options.V2 {
		return n.limitText(int64(limit))
	}
	return decimal(wholePages(limit))
}

func (n *Node) count(m meter, unitsPerSecond float64) int64 {
	return int64(math.Round(m.at(n.now) * unitsPerSecond))
}

func readWeight(_ *Node, g *cgroup) string            { return decimal(g.weight) }
func readIdle(_ *Node, g *cgroup) string              { return flag(g.idle) }
func readQuota(n *Node, g *cgroup) string             { return n.limitText(g.bandwidth.quota) }
func readPeriod(_ *Node, g *cgroup) string            { return decimal(g.bandwidth.period) }
func readBurst(_ *Node, g *cgroup) string             { return decimal(g.bandwidth.burst) }
func readCPUMax(n *Node, g *cgroup) string            { return readQuota(n, g) + " " + readPeriod(n, g) }
func readCPUNanos(n *Node, g *cgroup) string          { return decimal(n.count(g.used, 1e9)) }
func readCPUs(_ *Node, g *cgroup) string              { return g.cpus.String() }
func readEffectiveCPUs(n *Node, g *cgroup) string     { return n.effectiveCPUs(g).String() }
func readMemoryMax(n *Node, g *cgroup) string         { return n.bytesText(g.memoryMax) }
func readMemoryHigh(n *Node, g *cgroup) string        { return n.bytesText(g.memoryHigh) }
func readSoftLimit(n *Node, g *cgroup) string         { return n.bytesText(g.softMax) }
func readMemoryTotal(_ *Node, g *cgroup) string       { return decimal(g.held.total()) }
func readKernelMemory(_ *Node, g *cgroup) string      { return decimal(g.held.Kernel) }
func readMemoryEvents(_ *Node, g *cgroup) string      { return g.events.String() }
func readLocalMemoryEvents(_ *Node, g *cgroup) string { return g.localEvents.String() }
func readIOWeight(_ *Node, g *cgroup) string          { return "default " + decimal(g.ioWeight) }
func readBFQWeight(_ *Node, g *cgroup) string         { return "default " + decimal(g.bfqWeight) }
func readControllers(*Node, *cgroup) string           { return v2Controllers }

func readSubtreeControl(_ *Node, g *cgroup) string {
	if g.pid != 0 {
		return ""
	}
	return v2Controllers
}

func readProcs(_ *Node, g *cgroup) string {
	if g.pid == 0 {
		return ""
	}
	return strconv.FormatUint(g.pid, 10)
}

func readGroupEvents(_ *Node, g *cgroup) string {
	return "populated " + flag(g.populated()) + "\nfrozen 0"
}

func readV1CPUStat(n *Node, g *cgroup) string {
	return fmt.Sprintf("nr_periods %d\nnr_throttled %d\nthrottled_time %d",
		n.count(g.periods, 1), n.count(g.throttledPeriods, 1), n.count(g.throttledTime, 1e9))
}

func readV2Usage(n *Node, g *cgroup) string {
	return "usage_usec " + decimal(n.count(g.used, microsPerSecond))
}

func readV2CPUStat(n *Node, g *cgroup) string {
	return fmt.Sprintf("%s\nuser_usec %d\nsystem_usec 0\nnr_periods %d\nnr_throttled %d\nthrottled_usec %d",
		readV2Usage(n, g), n.count(g.used, microsPerSecond),
		n.count(g.periods, 1), n.count(g.throttledPeriods, 1), n.count(g.throttledTime, microsPerSecond))
}

func readCPUPressure(n *Node, g *cgroup) string {
	const averages = "avg10=0.00 avg60=0.00 avg300=0.00"
	return fmt.Sprintf("some %s total=%d\nfull %[1]s total=0", averages, n.count(g.waited, microsPerSecond))
}

// memoryLists has tmpfs on the anonymous lists, although the lines before them count it as cache.
func memoryLists(prefix string, m Memory) string {
	return fmt.Sprintf("%[1]sinactive_anon %[2]d\n%[1]sactive_anon %[3]d\n%[1]sinactive_file %[4]d\n%[1]sactive_file %[5]d\n%[1]sunevictable 0",
		prefix, m.Tmpfs, m.Anonymous, m.InactiveCache, m.ActiveCache)
}

func readV1MemoryStat(_ *Node, g *cgroup) string {
	lines := func(prefix string, m Memory) string {
		return fmt.Sprintf("%[1]scache %[2]d\n%[1]srss %[3]d\n%[1]sshmem %[4]d\n%[1]sdirty 0\n%[1]swriteback 0\n%[5]s",
			prefix, m.cache()+m.Tmpfs, m.Anonymous, m.Tmpfs, memoryLists(prefix, m))
	}
	var own Memory
	if len(g.children) == 0 {
		own = g.held
	}
	return lines("", own) + "\n" + lines("total_", g.held)
}

func readV2MemoryStat(_ *Node, g *cgroup) string {
	m := g.held
	return fmt.Sprintf("anon %d\nfile %d\nkernel %d\nkernel_stack 0\npagetables 0\nsock 0\nshmem %d\nfile_dirty 0\nfile_writeback 0\n%s\nslab_reclaimable 0\nslab_unreclaimable %[3]d\nslab %[3]d",
		m.Anonymous, m.cache()+m.Tmpfs, m.Kernel, m.Tmpfs, memoryLists("", m))
}

func readOOMControl(_ *Node, g *cgroup) string {
	return "oom_kill_disable 0\nunder_oom 0\noom_kill " + decimal(g.localEvents[killEvent])
}
