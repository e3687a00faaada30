package policy

import (
	"cmp"
	"math"

	"github.com/ebbd/ebbd/topology"
)

// Limits are the values for one cgroup. A zero field is not ebbd's to write.
type Limits struct {
	Shares Shares          `json:"cpu_shares,omitzero"`
	Quota  QuotaMicros     `json:"cpu_quota_us,omitzero"`
	Burst  QuotaMicros     `json:"cpu_burst_us,omitzero"`
	Memory Bytes           `json:"memory_bytes,omitzero"`
	CPUs   topology.CPUSet `json:"cpus,omitzero"`
}

// GroupPlan is what one cgroup should hold, and what kubelet would have it hold, which is what an undo goes back to.
type GroupPlan struct {
	Want  Limits `json:"want"`
	Stock Limits `json:"stock"`
}

// PodPlan is a pod's own limits, and its containers'. The node's plan restricts it further.
type PodPlan struct {
	Kind        Kind
	Pod         GroupPlan
	Containers  map[string]GroupPlan // by name; the others are left alone
	CPUs        topology.CPUSet      // a pinned service's CPUs, for each of its containers and its sandbox
	Entitlement Entitlement

	// RuntimeQuota is the largest quota that the runtime, or its period, will bring about inside the pod.
	RuntimeQuota QuotaMicros
	// KubeletThrottles says that kubelet's MemoryQoS may give the pod itself a soft memory limit.
	KubeletThrottles bool

	Reasons Reasons

	unitMemory Bytes
}

// PodInput is all that a pod's plan depends on.
type PodInput struct {
	Pod      *Pod // nil when only the cgroup is known
	Tier     Tier
	Starting bool    // one of its cgroups has just appeared
	Victim   bool    // ebbd has just evicted it
	CPURatio float64 // Koordinator's normalization; at most 1 means none
	Pools    *Pools  // nil unless ebbd pins CPUs for Koordinator

	Burst BurstAsk // the node's

	InSystemNamespace bool // by kubelet's logs, for a pod that no list has
	Kubelet           Kubelet
	ExclusiveCPUs     bool // kubelet's CPU manager has given it some
}

const (
	// runc's own start-up runs inside the new cgroup. It is killed at 2 MiB, and takes 7 s at 5 millicores.
	startMemory            = 32 * MiB
	startCPU    Millicores = 100
)

// PlanPod makes the plan for one pod.
func PlanPod(in PodInput) PodPlan {
	kind, reason := Classify(in.Pod, in.Tier)
	// It may be kube-proxy or the CNI's agent, and to suppress those is worse than to miss some batch.
	if in.Pod == nil && kind == KindBestEffort && in.InSystemNamespace {
		kind = KindCritical
		reason = "it is not in the pod list, and kubelet's logs show it in a system namespace"
	}
	plan := PodPlan{Kind: kind, Entitlement: in.entitlement(), Reasons: Reasons{"It is " + string(kind) + ": " + reason + "."}}
	switch kind {
	case KindBatch:
		if in.Pod.Unit {
			plan.planUnit(in)
		} else {
			plan.limit(in)
		}
	case KindCritical:
		plan.weigh(in, MaxShares, "the highest, so that batch cannot starve it")
	case KindBestEffort:
		plan.weigh(in, OneCPU.Shares(), "that of one CPU, so that batch cannot starve it")
	case KindService:
		plan.pin(in)
		plan.burst(in)
	}
	return plan
}

// AdoptPod stands in for the plan of a pod that is not in the pod list yet, but has limits from an earlier process.
func AdoptPod(in PodInput, kind Kind, own Limits) PodPlan {
	plan := PodPlan{
		Kind:        kind,
		Pod:         GroupPlan{Want: own},
		Entitlement: in.entitlement(),
		Reasons:     Reasons{"It is not in the pod list yet, so it keeps what an earlier ebbd gave it."},
	}
	if own.Quota != 0 {
		plan.Entitlement.Limit = own.Quota.Millicores()
	}
	return plan
}

// MemoryLimit is a unit's own, or a pod's as far as ebbd sets it.
func (plan *PodPlan) MemoryLimit() Bytes {
	return cmp.Or(plan.Pod.Want.Memory, plan.unitMemory, Unlimited)
}

// TightensMemory reports whether one of the pod's memory limits is lower than kubelet would have it.
func (plan *PodPlan) TightensMemory() bool {
	tightens := func(group GroupPlan) bool {
		return group.Want.Memory != 0 && group.Want.Memory < cmp.Or(group.Stock.Memory, Unlimited)
	}
	for _, container := range plan.Containers {
		if tightens(container) {
			return true
		}
	}
	return tightens(plan.Pod)
}

// entitlement is that of a pod which names no figures.
func (in PodInput) entitlement() Entitlement {
	entitlement := Entitlement{Request: OneCPU, Limit: Unlimited}
	switch {
	case in.Victim:
		entitlement.Least = OneCPU // a killed process needs CPU to free its memory
	case in.Starting:
		entitlement.Least = startCPU
	}
	return entitlement
}

func (plan *PodPlan) weigh(in PodInput, shares Shares, why string) {
	if reason := in.Kubelet.keepsWeight(in.Pod); reason != "" {
		plan.Pod.Want.Shares = 0
		plan.Reasons.Addf("Its weight is left alone: %s.", reason)
		return
	}
	plan.Pod.Want.Shares = shares
	plan.Reasons.Addf("Weight %d: %s.", shares, why)
}

func (plan *PodPlan) limit(in PodInput) {
	pod := in.asEnforced()
	request := pod.Request()
	limit := pod.limit()
	want := in.batchLimits(request, limit)
	// Every restart of a container runs runc under the pod's limit, before ebbd can hear of it.
	want.Memory = max(limit.Memory, startMemory)
	plan.Pod = tightened(want, pod.stock())
	plan.KubeletThrottles = pod.PodLevel != Resources{}
	plan.limitContainers(in, pod)

	plan.Entitlement.Limit = plan.Pod.Want.Quota.Millicores()
	if pod.hasBatchValues() {
		plan.Entitlement.Request = request.CPU
	} else {
		plan.Entitlement.Request = max(request.CPU, OneCPU)
	}
	switch {
	case in.Tier != BestEffort:
		plan.weigh(in, MinShares, "the minimum, because it competes with services directly")
	case in.Victim || !pod.hasBatchValues():
		plan.weigh(in, max(want.Shares, OneCPU.Shares()), "at least that of one CPU, so that other batch cannot starve it")
	default:
		plan.weigh(in, want.Shares, "its request in millicores x 1024 / 1000")
	}
	plan.explainLimits(in, limit)
}

func (plan *PodPlan) limitContainers(in PodInput, enforced *Pod) {
	plan.Containers = map[string]GroupPlan{}
	for _, c := range enforced.Containers {
		stock := enforced.stockOf(c)
		if c.Batch == (Resources{}) {
			plan.Containers[c.Name] = GroupPlan{Stock: stock}
		} else {
			plan.Containers[c.Name] = tightened(in.batchLimits(c.request(), c.limit()), stock)
		}
	}
	// Every limit counts here, in case kubelet's settings are not what its files say.
	plan.RuntimeQuota = in.Kubelet.leastQuota()
	for _, c := range in.Pod.Containers {
		plan.RuntimeQuota = max(plan.RuntimeQuota, runtimeQuota(in.Pod.stockOf(c).Quota))
	}
}

func (plan *PodPlan) explainLimits(in PodInput, limit Amounts) {
	if in.Pod.BatchLimit == (Amounts{}) {
		plan.Reasons.Addf("Limits %v: the total of its containers and overhead. One container without a limit leaves the pod without.", limit)
	} else {
		plan.Reasons.Addf("Limits %v, by its annotation ebbd/limits.", limit)
	}
	if limit.Memory < startMemory {
		plan.Reasons.Addf("The pod as a whole keeps %v, which the runtime needs to start a container.", startMemory)
	}
	if in.CPURatio > 1 {
		plan.Reasons.Addf("CPU quotas are divided by the node's normalization ratio, %.2f.", in.CPURatio)
	}
	if in.Victim {
		plan.Reasons.Addf("It has been evicted, so its CPU limit is lifted: it needs CPU to exit and free its memory.")
	}
	if in.Starting {
		plan.Reasons.Addf("While it starts, it has at least %v and %v.", startCPU, startMemory)
	}
}

// batchLimits applies Koordinator's formulas.
func (in PodInput) batchLimits(request, limit Amounts) Limits {
	if in.Starting {
		request.CPU = max(request.CPU, startCPU)
		limit = limit.Max(Amounts{CPU: startCPU, Memory: startMemory})
	}
	limits := stockLimits(request, limit)
	switch {
	case in.Victim:
		limits.Quota = Unlimited
	case in.CPURatio > 1 && limits.Quota != Unlimited:
		limits.Quota = max(MinQuota, QuotaMicros(math.Ceil(float64(limits.Quota)/in.CPURatio)))
	}
	return limits
}

func stockLimits(request, limit Amounts) Limits {
	return Limits{Shares: request.CPU.Shares(), Quota: limit.CPU.Quota(), Memory: limit.Memory}
}

func tightened(want, stock Limits) GroupPlan {
	want.Quota = min(want.Quota, stock.Quota)
	want.Memory = min(want.Memory, stock.Memory)
	return GroupPlan{Want: want, Stock: stock}
}
