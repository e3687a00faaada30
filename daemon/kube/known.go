package kube

import "github.com/ebbd/ebbd/policy"

// knownPods is the last reading of each pod, by UID. It leaves out mirror pods, whose UID may be forged.
type knownPods map[string]*policy.Pod

func (k knownPods) update(update PodUpdate) {
	if update.Whole {
		clear(k)
	}
	for _, pod := range update.Pods {
		switch {
		case pod.Mirror:
		case update.Deleted:
			delete(k, pod.UID)
		default:
			k[pod.UID] = pod
		}
	}
}
