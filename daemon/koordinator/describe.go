package koordinator

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/prometheus/procfs"

	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// describe gives the object that koordlet would write.
func (l Layout) describe(sysfs, basicInfo string) *resourceTopology {
	division, _ := l.Divide() // the loop reports a bad annotation
	want := &resourceTopology{TopologyPolicies: []string{l.topologyPolicy()}}
	want.Metadata.Annotations = map[string]string{
		report.TopologyAnnotation:                   report.Topology(l.Machine),
		prefix + "cpu-shared-pools":                 l.pools(division.Pools.Shared),
		prefix + "be-cpu-shared-pools":              l.pools(division.batchShared),
		prefix + "pod-cpu-allocs":                   l.allocations(),
		"kubelet.koordinator.sh/cpu-manager-policy": l.cpuManagerPolicy(),
		prefix + "cpu-basic-info":                   basicInfo,
		reservationKey:                              report.ToJSON(division.reservation),
		systemQoSKey:                                cmp.Or(l.Node.Metadata.Annotations[systemQoSKey], "{}"),
	}
	want.Metadata.Labels = map[string]string{}
	label, hasLabel := l.Node.Metadata.Labels[numaReservationLabel]
	if hasLabel {
		want.Metadata.Labels[numaReservationLabel] = label
	}
	want.Zones = l.zones(sysfs, label == "true")
	return want
}

// zones describes each NUMA node. With reserve, what kubelet keeps back is taken from them in equal parts.
func (l Layout) zones(sysfs string, reserve bool) []object {
	nodes := l.numaNodes()
	var reserved policy.Amounts
	if reserve {
		reserved = l.Node.Reserved().DividedBy(len(nodes))
	}
	var zones []object
	for _, node := range nodes {
		cpus := l.Machine.Select(func(cpu topology.CPU) bool { return cpu.Node == node })
		size := policy.Amounts{CPU: policy.MillicoresOf(cpus), Memory: l.nodeMemory(sysfs, node)}
		size = size.Minus(reserved)
		zones = append(zones, object{
			"name": "node-" + strconv.Itoa(node),
			"type": "Node",
			"resources": []any{
				zoneResource("cpu", cpuQuantity(size.CPU)),
				zoneResource("hugepages-1Gi", "0"),
				zoneResource("hugepages-2Mi", "0"),
				zoneResource("memory", memoryQuantity(size.Memory)),
			},
		})
	}
	return zones
}

func zoneResource(name, quantity string) object {
	return object{"name": name, "capacity": quantity, "allocatable": quantity, "available": quantity}
}

func (l Layout) numaNodes() (nodes []int) {
	for _, cpu := range l.Machine.CPUs {
		nodes = append(nodes, cpu.Node)
	}
	slices.Sort(nodes)
	return slices.Compact(nodes)
}

func (l Layout) nodeMemory(sysfs string, node int) policy.Bytes {
	if size, known := topology.ReadNodeMemoryBytes(sysfs, node); known {
		return policy.Bytes(size)
	}
	whole, _ := l.Node.Status.Capacity.Native() // a kernel without NUMA has one node
	return whole.Memory
}

func (l Layout) pools(shared topology.CPUSet) string {
	type pool struct {
		Socket int             `json:"socket"`
		Node   int             `json:"node"`
		CPUs   topology.CPUSet `json:"cpuset"`
	}
	var pools []pool
	for _, node := range l.numaNodes() {
		cpus := l.Machine.Select(func(cpu topology.CPU) bool { return cpu.Node == node && shared.Has(cpu.ID) })
		if cpus.IsZero() {
			continue
		}
		first := slices.IndexFunc(l.Machine.CPUs, func(cpu topology.CPU) bool { return cpus.Has(cpu.ID) })
		pools = append(pools, pool{Socket: l.Machine.CPUs[first].Socket, Node: node, CPUs: cpus})
	}
	slices.SortStableFunc(pools, func(a, b pool) int { return a.Socket - b.Socket })
	return report.ToJSON(pools)
}

func (l Layout) allocations() string {
	var allocations []object
	for _, pod := range l.Pods {
		cpus := l.Assigned.ByPod[pod.UID]
		if cpus.IsZero() || pod.Class == "LS" || pod.Class == "BE" || !pod.Pin.IsZero() {
			continue
		}
		allocations = append(allocations, object{
			"namespace":        pod.Namespace,
			"name":             pod.Name,
			"uid":              pod.UID,
			"cpuset":           cpus,
			"managedByKubelet": true,
		})
	}
	return report.ToJSON(allocations)
}

func (l Layout) cpuManagerPolicy() string {
	if !l.Assigned.Static {
		return `{"policy":"none"}`
	}
	reserved := l.Kubelet.ReservedCPUs()
	if reserved.IsZero() {
		reserved = lowestCPUs(l.Machine, l.Kubelet.Reserved().CPU)
	}
	described := object{"policy": "static", "reservedCPUs": reserved}
	if options := l.Kubelet.CPUManagerOptions; len(options) > 0 {
		described["options"] = options
	}
	return report.ToJSON(described)
}

func (l Layout) topologyPolicy() string {
	level := "ContainerLevel"
	if l.Kubelet.TopologyManagerScope == "pod" {
		level = "PodLevel"
	}
	switch l.Kubelet.TopologyManagerPolicy {
	case "single-numa-node":
		return "SingleNUMANode" + level
	case "restricted":
		return "Restricted" + level
	case "best-effort":
		return "BestEffort" + level
	default:
		return "None"
	}
}

func readBasicInfo(sysfs, proc string) string {
	features := topology.ReadFeatures(sysfs)
	info := struct {
		Model       string `json:"cpuModel,omitempty"`
		HyperThread bool   `json:"hyperThreadEnabled,omitempty"`
		Turbo       bool   `json:"turboEnabled,omitempty"`
		CacheMask   string `json:"catL3CbmMask,omitempty"`
		Vendor      string `json:"vendorID,omitempty"`
	}{HyperThread: features.SMT, Turbo: features.Turbo, CacheMask: features.L3Mask}
	cpu := readFirstCPU(proc)
	info.Model = cpu.ModelName
	info.Vendor = cpu.VendorID
	return report.ToJSON(info)
}

// readFirstCPU returns the zero value where /proc/cpuinfo says nothing.
func readFirstCPU(proc string) procfs.CPUInfo {
	mount, err := procfs.NewFS(proc)
	if err != nil {
		return procfs.CPUInfo{}
	}
	cpus, _ := mount.CPUInfo()
	if len(cpus) == 0 {
		return procfs.CPUInfo{}
	}
	return cpus[0]
}
