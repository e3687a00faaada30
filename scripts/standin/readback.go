package standin

import "fmt"

// What kubelet and the scheduler do with a pod's cgroup from Kubernetes 1.36, as their source has it:
// convertToAPIPodLevelResourcesStatus and AggregateContainerRequests.

// SetRelease makes the node one of Kubernetes 1.MINOR. Call it before the daemon starts.
func (n *Node) SetRelease(minor int) { n.list.minor.Store(int64(minor)) }

// SyncPod publishes a running pod's status, as kubelet does about once a minute. It returns the millicores that the
// scheduler and kubelet's admission then count for the pod.
func (n *Node) SyncPod(pod *Pod) (countedMillicores int64, err error) {
	const firstToReadBack, firstToCount = 36, 37
	minor := n.list.minor.Load()
	status := map[string]any{"phase": "Running"}
	counted := pod.requestMillicores
	if minor >= firstToReadBack {
		request := pod.readRequest()
		status["resources"] = map[string]any{"requests": map[string]string{"cpu": fmt.Sprint(request, "m")}, "limits": pod.readLimits()}
		if minor >= firstToCount {
			counted = max(counted, request)
		}
	}
	pod.object["status"] = status
	return counted, n.publish(pod)
}

// readRequest keeps the spec's figure where the weight is what that figure comes to.
func (p *Pod) readRequest() (millicores int64) {
	shares := p.Weight()
	if shares == p.kubeletsWeight() {
		return p.requestMillicores
	}
	if p.Mounts.V2 {
		shares = 2 + (shares-1)*262142/9999
	}
	return (shares*1000 + 1023) / 1024
}

func (p *Pod) readLimits() map[string]string {
	limits := map[string]string{}
	if quota := p.QuotaMicros(); quota > 0 {
		limits["cpu"] = fmt.Sprint(quota/100, "m")
	}
	if memory := p.MemoryBytes(); memory > 0 {
		limits["memory"] = fmt.Sprint(memory)
	}
	return limits
}

func (p *Pod) kubeletsWeight() int64 { return p.WeightOf(max(2, p.requestMillicores*1024/1000)) }
