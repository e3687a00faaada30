package koordinator

import (
	"cmp"

	"github.com/ebbd/ebbd/policy"
)

// defaultClasses are the QoS classes of pods without the label.
var defaultClasses = map[policy.Tier]string{
	policy.Guaranteed: "LSR",
	policy.Burstable:  "LS",
	policy.BestEffort: "BE",
}

// priorityClasses are keyed by the thousands of a pod's priority.
var priorityClasses = map[int32]string{9: "koord-prod", 7: "koord-mid", 5: "koord-batch", 3: "koord-free"}

func effectiveClass(pod *policy.Pod, tier policy.Tier) string {
	return cmp.Or(pod.Class, defaultClasses[tier])
}

// effectivePriority goes by the label, or without one by the priority. Failing that it goes by the QoS class.
func effectivePriority(pod *policy.Pod, class string) string {
	named := cmp.Or(pod.PriorityClass, priorityClasses[pod.Priority/1000])
	for _, known := range priorityClasses {
		if named == known {
			return named
		}
	}
	if class == "BE" {
		return "koord-batch"
	}
	return "koord-prod"
}
