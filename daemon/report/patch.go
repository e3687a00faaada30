package report

import (
	"strconv"
	"time"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/policy"
)

type object = map[string]any

// topologyPatch returns nil if there is nothing to change.
func topologyPatch(wanted Wanted) object {
	if wanted.Topology == "" || SameJSON(wanted.Node.Metadata.Annotations[TopologyAnnotation], wanted.Topology) {
		return nil
	}
	return object{"metadata": object{"annotations": object{TopologyAnnotation: wanted.Topology}}}
}

// statusPatch returns nil if there is nothing to change.
func statusPatch(wanted Wanted) object {
	status := object{}
	patch := object{"status": status}
	if plan := wanted.Capacity; plan != nil && !advertises(wanted.Node, plan.Offer) {
		// null removes a key.
		resources := object{kube.BatchCPU: nil, kube.BatchMemory: nil}
		annotations := object{OwnerAnnotation: nil}
		if plan.Offer != nil {
			resources[kube.BatchCPU] = strconv.FormatInt(int64(plan.Offer.CPU), 10)
			resources[kube.BatchMemory] = strconv.FormatInt(int64(plan.Offer.Memory), 10)
			annotations[OwnerAnnotation] = "advertised"
		}
		status["capacity"] = resources
		status["allocatable"] = resources
		patch["metadata"] = object{"annotations": annotations}
	}
	if condition := conditionPatch(wanted.Node.Condition(ConditionType), wanted.Condition); condition != nil {
		status["conditions"] = []any{condition}
	}
	if len(status) == 0 {
		return nil
	}
	return patch
}

// conditionPatch returns nil if there is nothing to change.
func conditionPatch(has kube.Condition, want *kube.Condition) any {
	if want == nil {
		if has.Type == "" {
			return nil
		}
		return object{"type": ConditionType, "$patch": "delete"}
	}
	if has.Status == want.Status && has.Reason == want.Reason && has.Message == want.Message {
		return nil
	}
	next := *want
	if has.Status != want.Status {
		next.LastTransitionTime = time.Now().UTC().Format(time.RFC3339)
	}
	return next
}

// advertises reports whether the Node already says exactly this. A nil offer stands for no keys.
func advertises(node *kube.Node, offer *policy.Amounts) bool {
	_, owned := node.Metadata.Annotations[OwnerAnnotation]
	if offer == nil {
		return !owned && node.Published() == nil
	}
	return owned && lists(node.Status.Capacity, *offer) && lists(node.Status.Allocatable, *offer)
}

func lists(resources kube.ResourceList, offer policy.Amounts) bool {
	has, _ := resources.Batch() // the API server has checked it
	return has == offer && resources[kube.BatchCPU] != "" && resources[kube.BatchMemory] != ""
}
