package kube

import (
	"fmt"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// An extended resource's limit has to equal its request, so a higher one travels in an annotation.
const (
	podLimitsAnnotation       = "ebbd/limits"
	containerLimitsAnnotation = "limits.ebbd/" // and the container's name
)

func (r podReader) readLimits(pod *policy.Pod) {
	pod.BatchLimit = r.limitsIn(podLimitsAnnotation)
	for i := range pod.Containers {
		limit := &pod.Containers[i].Batch.Limit
		// A limit on the pod makes a container's resource a mere request.
		if pod.BatchLimit.CPU != 0 {
			limit.CPU = 0
		}
		if pod.BatchLimit.Memory != 0 {
			limit.Memory = 0
		}
		*limit = limit.Max(r.limitsIn(containerLimitsAnnotation + pod.Containers[i].Name))
	}
}

// limitsIn returns no limits for an annotation that is absent, or that cannot be read in full.
func (r podReader) limitsIn(annotation string) policy.Amounts {
	limits, err := parseLimits(r.Metadata.Annotations[annotation])
	if err != nil {
		r.note("annotation "+annotation, err)
		return policy.Amounts{}
	}
	return limits
}

// parseLimits reads "cpu=2,memory=4Gi", in the units of the native resources.
func parseLimits(text string) (policy.Amounts, error) {
	given := ResourceList{}
	for item := range strings.SplitSeq(text, ",") {
		if strings.TrimSpace(item) == "" {
			continue
		}
		name, amount, _ := strings.Cut(item, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		amount = strings.TrimSpace(amount)
		if (name != "cpu" && name != "memory") || amount == "" || given[name] != "" {
			return policy.Amounts{}, fmt.Errorf("%.40q is not of the form cpu=2,memory=4Gi", text)
		}
		given[name] = Quantity(amount)
	}
	return given.Native()
}
