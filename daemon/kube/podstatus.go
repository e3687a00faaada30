package kube

import (
	"fmt"
	"net/netip"
	"slices"

	"github.com/ebbd/ebbd/policy"
)

// podStatus is what kubelet says of a pod.
type podStatus struct {
	Phase                 string                 `json:"phase"`
	QOSClass              policy.Tier            `json:"qosClass"`
	InitContainerStatuses array[containerStatus] `json:"initContainerStatuses"`
	ContainerStatuses     array[containerStatus] `json:"containerStatuses"`
	PodIPs                array[podIP]           `json:"podIPs"`
	DeviceClaims          array[deviceClaim]     `json:"nodeAllocatableResourceClaimStatuses"`

	Resize             string           `json:"resize"`             // up to 1.32
	Conditions         array[condition] `json:"conditions"`         // which tell of resizes from 1.33
	ObservedGeneration int64            `json:"observedGeneration"` // from 1.34

	// The pod's requests, with its overhead.
	Allocated *nativeList `json:"allocatedResources"`
	// Only that it is there matters: kubelet reads it back from the pod's cgroup, which ebbd writes.
	Resources *struct{} `json:"resources"`
}

type podIP struct {
	IP string `json:"ip"`
}

// addresses keeps at most one of each family, as the API server does.
func (s *podStatus) addresses() (addresses []netip.Addr) {
	for _, each := range s.PodIPs[:min(len(s.PodIPs), 2)] {
		if address, err := netip.ParseAddr(each.IP); err == nil {
			addresses = append(addresses, address)
		}
	}
	return addresses
}

type condition struct {
	Type string `json:"type"`
}

type containerStatus struct {
	Name        string `json:"name"`
	ContainerID string `json:"containerID"`
	State       struct {
		Running *struct{} `json:"running"`
		Waiting struct {
			Reason string `json:"reason"`
		} `json:"waiting"`
	} `json:"state"`
	Allocated *nativeList `json:"allocatedResources"` // requests only

	// While the container runs, this is what the runtime was last told, whatever the cgroup holds. Otherwise it is the
	// allocation. Where kubelet sets no quota, the CPU limit stays as it was when the container started.
	Actual *struct {
		Requests nativeList `json:"requests"`
		Limits   nativeList `json:"limits"`
	} `json:"resources"`
}

func (s containerStatus) running() bool { return s.State.Running != nil }

// nativeList is a ResourceList that costs no map.
type nativeList struct {
	CPU    Quantity `json:"cpu"`
	Memory Quantity `json:"memory"`
}

func (r podReader) native(list nativeList) policy.Amounts {
	cpu, err := list.CPU.Milli()
	r.note("status: cpu", err)
	memory, err := list.Memory.Value()
	r.note("status: memory", err)
	return policy.Amounts{CPU: policy.Millicores(cpu), Memory: policy.Bytes(memory)}
}

func (s *podStatus) byContainer() map[string]containerStatus {
	statuses := map[string]containerStatus{}
	for _, status := range slices.Concat(s.InitContainerStatuses, s.ContainerStatuses) {
		statuses[status.Name] = status
	}
	return statuses
}

// waiting names the first container that kubelet has not started, with kubelet's word for the cause.
func (s *podStatus) waiting() string {
	for _, status := range slices.Concat(s.InitContainerStatuses, s.ContainerStatuses) {
		if reason := status.State.Waiting.Reason; reason != "" {
			return fmt.Sprintf("container %.63s is in %.63s", status.Name, reason)
		}
	}
	return ""
}

// resizing reports whether kubelet has accepted a resize, perhaps not the latest, and has yet to finish it.
func (s *podStatus) resizing() bool {
	return s.Resize == "InProgress" || slices.Contains(s.Conditions, condition{Type: "PodResizeInProgress"})
}

func (s *podStatus) resizePending() bool {
	return slices.Contains([]string{"Proposed", "Deferred", "Infeasible"}, s.Resize) ||
		slices.Contains(s.Conditions, condition{Type: "PodResizePending"})
}
