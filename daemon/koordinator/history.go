package koordinator

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/ebbd/ebbd/policy"
)

// Usage is one survey. Memory leaves out page cache.
type Usage struct {
	At   time.Time
	Node []policy.Amounts // a reading a second since the last survey
	Pods []PodUsage

	ReadCgroup ReadCgroup // for host applications
}

// PodUsage is one pod's average since the last survey. Pod is nil for a cgroup that is not in the pod list.
type PodUsage struct {
	Pod  *policy.Pod
	Tier policy.Tier
	Used policy.Amounts
}

// The histories are cut off here, whatever the NodeMetric asks for.
const (
	maxNodeHistory = time.Hour
	maxPodHistory  = 10 * time.Minute
)

// history holds the readings that the longest window needs.
type history struct {
	node         []policy.Amounts // one a second, oldest first
	host         []policy.Amounts // one a survey, as each pod's
	pods         map[string][]policy.Amounts
	applications []applicationHistory
	surveys      []time.Time
	last         Usage
}

func (h *history) add(usage Usage, applications []application, window time.Duration) {
	h.surveys = slices.DeleteFunc(h.surveys, func(at time.Time) bool { return usage.At.Sub(at) >= window })
	h.surveys = append(h.surveys, usage.At)
	h.node = tail(append(h.node, usage.Node...), int(maxNodeHistory.Seconds()))

	pods := make(map[string][]policy.Amounts, len(usage.Pods))
	host := mean(usage.Node).Minus(h.addApplications(usage, applications))
	for _, each := range usage.Pods {
		host = host.Minus(each.Used)
		if each.Pod != nil {
			pods[each.Pod.UID] = tail(append(h.pods[each.Pod.UID], each.Used), len(h.surveys))
		}
	}
	h.last = usage
	h.pods = pods
	h.host = tail(append(h.host, host), len(h.surveys))
}

// status gives the NodeMetric's status.
func (h *history) status(metric *nodeMetric) object {
	return object{
		"updateTime":            time.Now().UTC().Format(time.RFC3339),
		"podsMetric":            h.podUsages(),
		"hostApplicationMetric": h.applicationUsages(),
		"nodeMetric": object{
			"nodeUsage":            resources(mean(tail(h.node, int(metric.window().Seconds())))),
			"systemUsage":          resources(mean(h.host)),
			"aggregatedNodeUsages": h.aggregates(metric.Spec.MetricCollectPolicy.NodeAggregatePolicy.Durations),
		},
	}
}

// maxAggregates bounds the work that a NodeMetric can ask for.
const maxAggregates = 10

func (h *history) aggregates(durations []string) []object {
	if len(durations) == 0 {
		durations = []string{"5m", "10m", "30m"}
	}
	var aggregates []object
	for _, text := range durations[:min(len(durations), maxAggregates)] {
		length, _ := time.ParseDuration(text) // an unreadable one is 0, and left out
		seconds := int(min(length, maxNodeHistory).Seconds())
		// Koordinator leaves a window out until half of it has data.
		if seconds <= 0 || 2*len(h.node) < seconds {
			continue
		}
		readings := tail(h.node, seconds)
		usage := object{"avg": resources(mean(readings))}
		for _, percent := range []int{50, 90, 95, 99} {
			usage[fmt.Sprint("p", percent)] = resources(percentile(readings, percent))
		}
		aggregates = append(aggregates, object{"duration": length.String(), "usage": usage})
	}
	return aggregates
}

func (h *history) podUsages() []object {
	var usages []object
	for _, each := range h.last.Pods {
		pod := each.Pod
		if pod == nil || pod.Finished {
			continue
		}
		class := effectiveClass(pod, each.Tier)
		usages = append(usages, object{
			"namespace": pod.Namespace,
			"name":      pod.Name,
			"qos":       class,
			"priority":  effectivePriority(pod, class),
			"podUsage":  resources(mean(h.pods[pod.UID])),
		})
	}
	return usages
}

func resources(amounts policy.Amounts) object {
	return object{"resources": object{"cpu": cpuQuantity(amounts.CPU), "memory": memoryQuantity(amounts.Memory)}}
}

func tail[T any](list []T, count int) []T { return list[max(0, len(list)-count):] }

func mean(readings []policy.Amounts) policy.Amounts {
	var sum policy.Amounts
	for _, reading := range readings {
		sum = sum.Plus(reading)
	}
	return sum.DividedBy(max(1, len(readings)))
}

func percentile(readings []policy.Amounts, percent int) policy.Amounts {
	rank := int(math.Ceil(float64(len(readings)*percent)/100)) - 1
	cpu := make([]policy.Millicores, len(readings))
	memory := make([]policy.Bytes, len(readings))
	for i, reading := range readings {
		cpu[i] = reading.CPU
		memory[i] = reading.Memory
	}
	slices.Sort(cpu)
	slices.Sort(memory)
	return policy.Amounts{CPU: cpu[rank], Memory: memory[rank]}
}
