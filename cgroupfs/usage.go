package cgroupfs

import (
	"strconv"
	"time"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Throttling reads how many quota periods have passed, and in how many of them the group ran out.
func (d Dir) Throttling() (periods, throttled int64, err error) {
	counts, err := d.readKeys(cpuController, "cpu.stat", "nr_periods", "nr_throttled")
	return counts[0], counts[1], err
}

func (l *Layout) memoryTotalFile() string {
	return l.byVersion("memory.usage_in_bytes", "memory.current")
}

// Memory reads the memory in use, by kind.
func (d Dir) Memory() (policy.MemoryUse, error) {
	total, err := d.readInt(memoryController, d.layout.memoryTotalFile())
	if err != nil {
		return policy.MemoryUse{}, err
	}
	prefix := d.layout.byVersion("total_", "")
	stat, err := d.readKeys(memoryController, "memory.stat",
		prefix+"active_anon", prefix+"inactive_anon", prefix+"unevictable", prefix+"active_file", prefix+"inactive_file",
		d.layout.byVersion("total_dirty", "file_dirty"), d.layout.byVersion("total_writeback", "file_writeback"))
	return policy.MemoryUse{
		Total:         policy.Bytes(total),
		Anonymous:     policy.Bytes(stat[0] + stat[1] + stat[2]),
		ActiveCache:   policy.Bytes(stat[3]),
		InactiveCache: policy.Bytes(stat[4]),
		Dirty:         policy.Bytes(stat[5] + stat[6]),
	}, err
}

// MemoryLimit reads the hard limit.
func (d Dir) MemoryLimit() (policy.Bytes, error) {
	limit, err := d.get(setting{knob: memoryKnob})
	return policy.Bytes(limit.number), err
}

// EffectiveCPUs reads where the group's tasks can run. It is empty while v2 has the controller off.
func (d Dir) EffectiveCPUs() topology.CPUSet {
	list, _ := d.read(cpusetController, d.layout.byVersion("cpuset.effective_cpus", "cpuset.cpus.effective"))
	cpus, _ := topology.ParseCPUSet(list)
	return cpus
}

// Limits reads what the files hold now. A file that cannot be read leaves its field zero.
func (d Dir) Limits() policy.Limits {
	weight, _ := d.get(setting{knob: weightKnob})
	quota, _ := d.get(setting{knob: quotaKnob})
	burst, _ := d.get(setting{knob: burstKnob})
	memory, _ := d.MemoryLimit()
	return policy.Limits{
		Shares: policy.Shares(weight.number),
		Quota:  policy.QuotaMicros(quota.number),
		Burst:  policy.QuotaMicros(burst.number),
		Memory: memory,
	}
}

// unified returns the v2 hierarchy, which a hybrid host has too.
func (l *Layout) unified() *Layout {
	if l.V2 {
		return l
	}
	return &Layout{Mounts: unifiedMounts(l.Unified), kernel: l.kernel}
}

// ServiceGroups returns the groups of the v2 hierarchy that hold Burstable pods and the host's services.
func (l *Layout) ServiceGroups() []Dir {
	unified := l.unified()
	return []Dir{{layout: unified, path: l.tier(policy.Burstable).path}, {layout: unified, path: systemSlice}}
}

// ServicePressure reads for how long those have waited for "cpu" or "io", whoever held it.
func (l *Layout) ServicePressure(resource string) (waited time.Duration, available bool) {
	for _, group := range l.ServiceGroups() {
		text, _ := group.read(cpuController, resource+".pressure")
		some, _ := lineWith(text, "some")
		if micros, err := strconv.ParseInt(fieldWith(some, "total"), 10, 64); err == nil {
			waited += time.Duration(micros) * time.Microsecond
			available = true
		}
	}
	return waited, available
}
