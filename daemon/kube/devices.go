package kube

import "github.com/ebbd/ebbd/policy"

// deviceClaim is the node's CPU and memory that comes with a claim of dynamic resource allocation (DRA).
type deviceClaim struct {
	Containers array[string]       `json:"containers"`
	Mapping    array[deviceAmount] `json:"mapping"`
	Overhead   array[deviceAmount] `json:"overhead"`
}

type deviceAmount struct {
	Name         string   `json:"name"`
	Quantity     Quantity `json:"quantity"` // in a mapping; the others are in an overhead
	PerPod       Quantity `json:"perPod"`
	PerContainer Quantity `json:"perContainer"`
}

// devices adds up a pod's claims. Containers can share one: each may use all of it, and the pod counts it once.
type devices struct {
	shared policy.Amounts
	own    map[string]policy.Amounts // by container
	usable map[string]policy.Amounts // its own, and the shared part of each claim that names it
}

func (r podReader) readDevices() devices {
	if len(r.Status.DeviceClaims) == 0 {
		return devices{}
	}
	d := devices{own: map[string]policy.Amounts{}, usable: map[string]policy.Amounts{}}
	for _, claim := range r.Status.DeviceClaims {
		var shared, each policy.Amounts
		for _, mapped := range claim.Mapping {
			shared = shared.Plus(r.amountOf(mapped.Name, mapped.Quantity))
		}
		for _, overhead := range claim.Overhead {
			shared = shared.Plus(r.amountOf(overhead.Name, overhead.PerPod))
			each = each.Plus(r.amountOf(overhead.Name, overhead.PerContainer))
		}
		d.shared = d.shared.Plus(shared)
		for _, name := range claim.Containers {
			d.own[name] = d.own[name].Plus(each)
			d.usable[name] = d.usable[name].Plus(each).Plus(shared)
		}
	}
	return d
}

func (r podReader) amountOf(resource string, quantity Quantity) policy.Amounts {
	amounts, err := ResourceList{resource: quantity}.Native()
	r.note("resource claim", err)
	return amounts
}

// addedTo gives a container's limits as kubelet sets them. Its requests gain nothing.
func (d devices) addedTo(container string, limit policy.Amounts) policy.Amounts {
	return whereSet(limit, limit.Plus(d.usable[container]))
}

// addToPod sets the pod's own resources, which are no longer its containers' totals. Those that the spec gives for the
// pod as a whole cover its claims already.
func (d devices) addToPod(pod *policy.Pod) {
	if d.usable == nil {
		return
	}
	bare := policy.Pod{Containers: pod.Containers}
	request := bare.Total(func(c policy.Container) policy.Amounts { return c.Native.Request.Plus(d.own[c.Name]) })
	limit := bare.Total(func(c policy.Container) policy.Amounts {
		return c.Native.Limit.Minus(d.usable[c.Name]).Plus(d.own[c.Name])
	})
	limit = limit.Plus(d.shared)
	for _, c := range pod.Containers {
		limit = whereSet(c.Native.Limit, limit) // one container without a limit leaves the pod without
	}
	pod.PodLevel.Request = policy.OrElse(pod.PodLevel.Request, request.Plus(d.shared))
	pod.PodLevel.Limit = policy.OrElse(pod.PodLevel.Limit, limit)
}
