package workload

import (
	"cmp"
	"slices"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// List is the pod list, from kubelet or the API server. It outlasts a cgroup tree.
type List struct {
	Source kube.Source // empty while no source answers
	Known  bool        // a whole list has come

	pods    map[string]*policy.Pod // by UID
	mirrors map[string]*policy.Pod // by name, because the UID that they claim may be forged
}

// NewList returns an empty list.
func NewList() *List {
	return &List{pods: map[string]*policy.Pod{}, mirrors: map[string]*policy.Pod{}}
}

// Update takes in news from the pod source. After an error the last list stands.
func (l *List) Update(update kube.PodUpdate) {
	l.Source = update.Source
	if update.Whole {
		clear(l.pods)
		clear(l.mirrors)
		l.Known = true
	}
	for _, pod := range update.Pods {
		index, key := l.pods, pod.UID
		if pod.Mirror {
			index, key = l.mirrors, pod.FullName()
		}
		if update.Deleted {
			delete(index, key)
		} else {
			index[key] = pod
		}
	}
}

// Pods returns the listed pods by UID. The caller must not change the map.
func (l *List) Pods() map[string]*policy.Pod { return l.pods }

// Claims adds up the listed pods.
func (l *List) Claims() (claims policy.Claims) {
	for _, pod := range l.pods {
		claims = claims.With(pod)
	}
	return claims
}

// HoldingCPUs lists the pods with CPUs of their own. It includes those that have no cgroup yet, so that their CPUs
// are clear before they start.
func (l *List) HoldingCPUs(assigned topology.Assignments) []*policy.Pod {
	var holders []*policy.Pod
	for _, index := range []map[string]*policy.Pod{l.pods, l.mirrors} {
		for _, pod := range index {
			pinned := !pod.Mirror && !pod.PinnedCPUs().IsZero()
			if pinned || !assigned.ByPod[pod.UID].IsZero() {
				holders = append(holders, pod)
			}
		}
	}
	slices.SortFunc(holders, func(a, b *policy.Pod) int { return cmp.Compare(a.UID, b.UID) })
	return holders
}
