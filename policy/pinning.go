package policy

import (
	"slices"

	"github.com/ebbd/ebbd/topology"
)

// Pools divides the CPUs as koord-scheduler expects the node's agent to.
type Pools struct {
	Machine       *topology.Machine
	Shared        topology.CPUSet // for services that have no CPUs of their own
	System        topology.CPUSet // for pods of class SYSTEM; may be empty
	KubeletStatic bool
}

// PinnedCPUs returns the CPUs that koord-scheduler gave the pod. Anyone can write that annotation, so it counts only
// for the classes that get one, and only for as many CPUs as the pod's request pays for.
func (p *Pod) PinnedCPUs() topology.CPUSet {
	if p.Finished || (p.Class != "LSE" && p.Class != "LSR") || MillicoresOf(p.Pin) > p.NativeRequest().CPU {
		return topology.CPUSet{}
	}
	return p.Pin
}

// pin applies the first of Koordinator's cpuset rules that matches a service.
func (plan *PodPlan) pin(in PodInput) {
	pod := in.Pod
	pools := in.Pools
	if pod == nil || pools == nil {
		return
	}
	onItsNodes := pools.Shared.Intersect(pools.Machine.Select(func(cpu topology.CPU) bool {
		return slices.Contains(pod.NUMANodes, cpu.Node)
	}))
	switch pinned := pod.PinnedCPUs().Intersect(pools.Machine.Online); {
	case !pinned.IsZero():
		plan.placeOn(pinned, "koord-scheduler gave them to it, so it needs no quota")
		plan.liftQuotas(in.asEnforced())
	case !onItsNodes.IsZero():
		plan.placeOn(onItsNodes, "the shared pools of the NUMA nodes that koord-scheduler chose")
	case pod.Class == "SYSTEM" && !pools.System.IsZero():
		plan.placeOn(pools.System, "the node's system-QoS CPUs")
	case pod.Class == "LS" || !pools.KubeletStatic:
		plan.placeOn(pools.Shared, "all shared pools")
	}
}

func (plan *PodPlan) placeOn(cpus topology.CPUSet, why string) {
	plan.CPUs = cpus
	plan.Reasons.Addf("CPUs %v: %s.", plan.CPUs, why)
}

func (plan *PodPlan) liftQuotas(pod *Pod) {
	lifted := func(stock Limits) GroupPlan {
		return GroupPlan{Want: Limits{Quota: Unlimited}, Stock: Limits{Quota: stock.Quota}}
	}
	plan.Pod = lifted(pod.stock())
	plan.Containers = map[string]GroupPlan{}
	for _, c := range pod.Containers {
		plan.Containers[c.Name] = lifted(pod.stockOf(c))
	}
}
