package policy

import (
	"cmp"
	"slices"
)

// MostBurstPercent is all that the kernel takes: a burst may not exceed the quota.
const MostBurstPercent = 100

// BurstAsk is what a pod, or the node, says of bursts. What a pod leaves at zero, the node decides.
type BurstAsk struct {
	On, Off bool
	Percent int // of the CPU limit
}

// burst lets a service save up the part of its CPU limit that it has not used.
func (plan *PodPlan) burst(in PodInput) {
	// Koordinator gives those classes CPUs of their own instead.
	if in.Pod == nil || slices.Contains([]string{"LSE", "LSR"}, in.Pod.Class) {
		return
	}
	own, node := in.Pod.Burst, in.Burst
	if own.Off || (!own.On && !node.On) {
		return
	}
	percent := cmp.Or(own.Percent, node.Percent, MostBurstPercent)
	// The kernel refuses a quota below the burst. So the burst goes by the spec at once, ahead of a resize.
	of := func(allocated, inSpec Limits) QuotaMicros {
		if allocated.Quota == Unlimited {
			return 0
		}
		return min(allocated.Quota, inSpec.Quota) * QuotaMicros(percent) / 100
	}

	pod := in.asEnforced()
	resized := pod.asInSpec()
	containers := map[string]GroupPlan{}
	for i, c := range pod.Containers {
		if burst := of(pod.stockOf(c), resized.stockOf(resized.Containers[i])); burst > 0 {
			containers[c.Name] = GroupPlan{Want: Limits{Burst: burst}}
		}
	}
	if len(containers) == 0 {
		plan.Reasons.Addf("It has no CPU limit, so it needs no burst.")
		return
	}
	plan.Containers = containers
	plan.Pod.Want.Burst = of(pod.stock(), resized.stock())
	plan.Reasons.Addf("It may save up %d%% of one period's CPU limit, and use that in a burst.", percent)
}

// asInSpec returns the pod with the CPU limits of its spec.
func (p *Pod) asInSpec() *Pod {
	pod := *p
	pod.PodLevel.Limit.CPU = p.SpecCPULimit
	pod.Containers = slices.Clone(p.Containers)
	for i, c := range pod.Containers {
		pod.Containers[i].Native.Limit.CPU = c.SpecCPULimit
	}
	return &pod
}
