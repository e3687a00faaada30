package policy

import (
	"fmt"
	"slices"
	"time"
)

// MemoryUse is one cgroup's memory.
type MemoryUse struct {
	Total         Bytes `json:"total_bytes"`
	Anonymous     Bytes `json:"anonymous_bytes"` // with tmpfs and locked pages
	ActiveCache   Bytes `json:"active_cache_bytes"`
	InactiveCache Bytes `json:"inactive_cache_bytes"`
	Dirty         Bytes `json:"dirty_bytes"` // the part of the cache that is not on disk yet
}

// Held is what cannot be counted on to come back: all but the page cache, so the kernel's own memory too.
func (u MemoryUse) Held() Bytes { return max(u.Anonymous, u.Total-u.ActiveCache-u.InactiveCache) }

// Cache is what the kernel can take back.
func (u MemoryUse) Cache() Bytes { return max(0, u.Total-u.Held()) }

// WorkingSet follows kubelet's definition.
func (u MemoryUse) WorkingSet() Bytes { return max(0, u.Total-u.InactiveCache) }

func (u MemoryUse) plus(other MemoryUse) MemoryUse {
	return MemoryUse{
		Total:         u.Total + other.Total,
		Anonymous:     u.Anonymous + other.Anonymous,
		ActiveCache:   u.ActiveCache + other.ActiveCache,
		InactiveCache: u.InactiveCache + other.InactiveCache,
		Dirty:         u.Dirty + other.Dirty,
	}
}

// MachineMemory is what /proc/meminfo says.
type MachineMemory struct{ Total, Available Bytes }

// Used leaves out what the kernel could free.
func (m MachineMemory) Used() Bytes { return m.Total - m.Available }

// MemorySettings are the operator's choices.
type MemorySettings struct {
	Protect        bool
	ReservePercent int
	// Koordinator's rule: evict at this share of the machine in use, down to that one. Zero turns it off.
	EvictAbovePercent, EvictToPercent int
}

// Holding is one batch workload's memory.
type Holding struct {
	UID    string
	Limit  Bytes // its own
	Use    MemoryUse
	OnHost bool // it is outside the pods root
	// Stalled says that its soft bound has held it up since the last reading.
	Stalled bool
}

// MemoryInput is one reading of the node.
type MemoryInput struct {
	Now              time.Duration
	Machine          MachineMemory
	PodsLimit        Bytes
	Pods             MemoryUse
	Batch            []Holding
	KubeletThreshold Bytes // kubelet evicts when less than this is available
	HardOnly         bool  // there are no soft bounds, as on cgroup v1
}

func (in MemoryInput) stalled() bool {
	return slices.ContainsFunc(in.Batch, func(holding Holding) bool { return holding.Stalled })
}

// BatchUse adds up the batch workloads.
func (in MemoryInput) BatchUse() (sum MemoryUse) {
	for _, holding := range in.Batch {
		sum = sum.plus(holding.Use)
	}
	return sum
}

// BatchInPods adds up those inside the pods root.
func (in MemoryInput) BatchInPods() (sum MemoryUse) {
	for _, holding := range in.Batch {
		if !holding.OnHost {
			sum = sum.plus(holding.Use)
		}
	}
	return sum
}

// MemoryPlan is the node's plan for memory. The next plan is made from it.
type MemoryPlan struct {
	Headroom Bytes                  // what services can take before anything they use is lost
	Reserve  Bytes                  // the headroom that ebbd keeps
	Room     Bytes                  // what batch may still take before the kernel kills in it; may be negative
	Bounds   map[string]MemoryBound // by UID, for the batch workloads that need one
	Release  Bytes                  // how much evictions should free
	Why      string                 // for the release
	PodsOnly bool                   // only the pods root is short, so ending a workload outside it would not help
	ReadAt   time.Duration
	ReadIn   time.Duration // how long the next reading can wait
	Reasons  Reasons

	stall stall
}

const (
	// The reserve lasts for the few seconds that an eviction takes while a service grows by 200 MiB a second.
	minReserve = GiB
	// fastestGrowth is above what one machine's cores can fault in, per second.
	fastestGrowth = 16 * GiB
)

// PlanMemory makes the node's next plan for memory. It places three lines in the reserve: the soft bounds at its
// start, eviction a quarter of the margin in, and the hard bounds half of it.
func PlanMemory(last MemoryPlan, in MemoryInput, settings MemorySettings) MemoryPlan {
	capacity := min(in.Machine.Total, in.PodsLimit)
	margin := max(capacity*Bytes(settings.ReservePercent)/100, min(minReserve, capacity/3))
	onMachine, inPodsRoot := in.headroom()
	plan := MemoryPlan{Headroom: min(onMachine, inPodsRoot), Reserve: in.KubeletThreshold + margin, Room: Unlimited, ReadAt: in.Now, ReadIn: time.Second}
	if in.KubeletThreshold == 0 {
		plan.Reasons.Addf("Memory headroom is %v, and the reserve is %v.", plan.Headroom, margin)
	} else {
		plan.Reasons.Addf("Memory headroom is %v, the lesser of the machine's and the pods root's. The reserve is %v above kubelet's threshold of %v.",
			plan.Headroom, margin, in.KubeletThreshold)
	}
	if len(in.Batch) == 0 {
		return plan
	}

	plan.ReadIn = timeToFill(plan.Headroom - plan.Reserve)
	if settings.Protect {
		if line := plan.Reserve - margin/4; plan.Headroom < line {
			plan.evict(line-plan.Headroom, fmt.Sprintf("memory headroom is %v, below the threshold of %v", plan.Headroom, line))
			plan.PodsOnly = onMachine >= line
		}
		plan.bound(last, in, margin)
	}
	if settings.EvictAbovePercent > 0 {
		plan.evictByPercent(in.Machine, settings)
	}
	return plan
}

// headroom counts pods' active cache as their working set, as kubelet does, but for batch's, which can all be taken
// back. The host's is left to the kernel: it is mostly old images and logs, which stay active until memory is needed.
func (in MemoryInput) headroom() (onMachine, inPodsRoot Bytes) {
	batchCache := min(in.BatchInPods().ActiveCache, in.Pods.ActiveCache)
	onMachine = max(0, in.Machine.Available-in.Pods.ActiveCache+batchCache)
	inPodsRoot = max(0, min(in.PodsLimit, in.Machine.Total)-in.Pods.WorkingSet()+batchCache)
	return onMachine, inPodsRoot
}

// evictByPercent is Koordinator's rule.
func (plan *MemoryPlan) evictByPercent(machine MachineMemory, settings MemorySettings) {
	threshold := machine.Total * Bytes(settings.EvictAbovePercent) / 100
	plan.ReadIn = min(plan.ReadIn, timeToFill(threshold-machine.Used()))

	percent := int(machine.Used() * 100 / machine.Total)
	release := machine.Total * Bytes(percent-settings.EvictToPercent) / 100
	if percent >= settings.EvictAbovePercent && release > plan.Release {
		plan.evict(release, fmt.Sprintf("the node's memory is %d%% used, and the threshold is %d%%", percent, settings.EvictAbovePercent))
	}
}

func (plan *MemoryPlan) evict(release Bytes, why string) {
	plan.Release = release
	plan.Why = why
	plan.PodsOnly = false
	plan.Reasons.Addf("Evictions should free %v: %s.", release, why)
}

// timeToFill is at most a second.
func timeToFill(room Bytes) time.Duration {
	return time.Duration(float64(time.Second) * float64(min(room, fastestGrowth)) / float64(fastestGrowth))
}
