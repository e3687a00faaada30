package policy

// suspectCPU is the batch-cpu value below which whole CPUs were more likely meant.
const suspectCPU Millicores = 65

// Hints points out likely mistakes in a pod's spec.
func Hints(pod *Pod, tier Tier) Reasons {
	var hints Reasons
	if pod.Fault != "" {
		hints.Addf("Part of its spec was passed over: %s.", pod.Fault)
	}
	if kind, _ := Classify(pod, tier); kind != KindBatch {
		if pod.hasBatchValues() {
			hints.Addf("It asks for batch resources, but its explicit class wins, so they set no limit.")
		}
		return hints
	}
	for _, c := range pod.Containers {
		if cpu := max(c.Batch.Request.CPU, c.Batch.Limit.CPU); pod.BatchLimit.CPU == 0 && cpu > 0 && cpu < suspectCPU {
			hints.Addf("Container %s has %d millicores. batch-cpu counts millicores, so %d and %d000m both mean that; for %d CPUs write %d000.",
				c.Name, cpu, cpu, cpu, cpu, cpu)
		}
		if memory := c.Batch.Limit.Memory; memory > 0 && memory < 4*MiB {
			hints.Addf("Container %s has %v of memory. batch-memory counts bytes; is a unit such as Mi missing?", c.Name, memory)
		}
		if c.Native != (Resources{}) && tier != BestEffort {
			hints.Addf("Container %s asks for native cpu or memory, which moved the pod out of BestEffort. Was it injected, or given a LimitRange default?", c.Name)
		}
		if limit := c.limit().Min(OrElse(pod.BatchLimit, c.limit())); pod.hasBatchValues() && (limit.CPU == Unlimited || limit.Memory == Unlimited) {
			hints.Addf("Container %s lacks a CPU or memory limit, so the pod as a whole lacks it too.", c.Name)
		}
	}
	return hints
}
