package kube

import "github.com/ebbd/ebbd/policy"

// A resize changes the spec at once, but kubelet sizes cgroups from what it has allocated, and may refuse or defer the
// change. It publishes the allocated requests, but not the allocated limits. Batch resources cannot be resized.

// specAccepted reports whether the spec is known to be what kubelet has allocated.
func (r podReader) specAccepted(pod *policy.Pod, statuses map[string]containerStatus) bool {
	if r.Status.resizePending() {
		return false
	}
	for _, c := range pod.Containers {
		// The status of a container that has ended can be left from an earlier allocation.
		status := statuses[c.Name]
		if status.running() && status.Allocated != nil && r.native(*status.Allocated) != c.Native.Request {
			return false
		}
	}
	if r.Status.ObservedGeneration == 0 && r.Status.resizing() {
		return true // such a kubelet does not say which spec it has seen
	}
	return r.Status.ObservedGeneration >= r.Metadata.Generation
}

// readAllocation turns the native resources of the spec into those that kubelet goes by. Where the status does not
// tell, the earlier reading of the pod stands in, if there is one.
func (r podReader) readAllocation(pod, earlier *policy.Pod, statuses map[string]containerStatus) {
	devices := r.readDevices()
	accepted := r.specAccepted(pod, statuses)
	resizing := r.Status.resizing()
	for i := range pod.Containers {
		c := &pod.Containers[i]
		c.Native.Limit = devices.addedTo(c.Name, c.Native.Limit)
		status := statuses[c.Name]
		switch {
		case !accepted:
			c.Native = r.allocatedTo(*c, status, devices, earlier)
		case resizing && status.Actual != nil:
			// Kubelet resizes memory first, and has the runtime write the old quota along with it. On cgroup v1 that
			// fails under a pod that has shrunk, as the new quota does under one that has not grown.
			c.Native.Limit = raised(c.Native.Limit, r.native(status.Actual.Limits))
		}
	}
	switch {
	case !accepted:
		pod.PodLevel = r.allocatedToPod(pod, earlier)
	case resizing && earlier != nil:
		pod.PodLevel.Limit = raised(pod.PodLevel.Limit, earlier.PodLevel.Limit)
	}
	if r.Status.QOSClass != policy.BestEffort { // whose cgroup gets nothing, whatever it claims
		devices.addToPod(pod)
	}
}

// allocatedTo returns a container's allocation while the spec may ask for another.
func (r podReader) allocatedTo(c policy.Container, status containerStatus, devices devices, earlier *policy.Pod) policy.Resources {
	before, isKnown := nativeIn(earlier, c.Name)
	allocated := c.Native
	switch {
	case status.Actual != nil:
		allocated = policy.Resources{Request: r.native(status.Actual.Requests), Limit: r.native(status.Actual.Limits)}
		if !status.running() {
			allocated.Limit = devices.addedTo(c.Name, allocated.Limit)
		}
	case isKnown:
		allocated = before
	}
	if status.Allocated != nil {
		allocated.Request = r.native(*status.Allocated)
	}
	if r.Status.resizing() {
		// The limits of the resize in progress are no longer in the spec, and not yet in the status.
		allocated.Limit = raised(allocated.Limit, before.Limit.Max(allocated.Request))
	}
	return allocated
}

func nativeIn(pod *policy.Pod, container string) (native policy.Resources, found bool) {
	if pod == nil {
		return policy.Resources{}, false
	}
	for _, c := range pod.Containers {
		if c.Name == container {
			return c.Native, true
		}
	}
	return policy.Resources{}, false
}

// allocatedToPod returns the allocation for the pod as a whole while the spec may ask for another.
func (r podReader) allocatedToPod(pod, earlier *policy.Pod) policy.Resources {
	allocated := pod.PodLevel
	if earlier != nil {
		allocated.Limit = whereSet(allocated.Limit, earlier.PodLevel.Limit)
	}
	if r.Status.Allocated != nil {
		allocated.Request = whereSet(allocated.Request, r.native(*r.Status.Allocated).Minus(pod.Overhead))
		allocated.Limit = raised(allocated.Limit, allocated.Request)
	}
	return allocated
}

// raised lifts each limit that is set to at least the floor.
func raised(limit, floor policy.Amounts) policy.Amounts { return whereSet(limit, limit.Max(floor)) }

// whereSet keeps the values of the resources that are set in the pattern.
func whereSet(pattern, values policy.Amounts) policy.Amounts {
	if pattern.CPU == 0 {
		values.CPU = 0
	}
	if pattern.Memory == 0 {
		values.Memory = 0
	}
	return values
}
