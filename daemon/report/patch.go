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
	resources := object{}
	if plan := wanted.Capacity; plan != nil && !advertises(wanted.Node, plan.Offer) {
		// null removes a key.
		resources = object{kube.BatchCPU: nil, kube.BatchMemory: nil}
		if plan.Offer != nil {
			resources[kube.BatchCPU] = strconv.FormatInt(int64(plan.Offer.CPU), 10)
			resources[kube.BatchMemory] = strconv.FormatInt(int64(plan.Offer.Memory), 10)
		}
	}
	if hasOldOffer(wanted.Node) {
		patch["metadata"] = object{"annotations": object{oldOfferAnnotation: nil}}
		if !OfferedByOthers(wanted.Node) {
			resources[kube.KoordinatorCPU] = nil
			resources[kube.KoordinatorMemory] = nil
		}
	}
	if len(resources) > 0 {
		status["capacity"] = resources
		status["allocatable"] = resources
	}
	if condition := conditionPatch(wanted.Node.Condition(ConditionType), wanted.Condition); condition != nil {
		status["conditions"] = []any{condition}
	}
	if len(status) == 0 && !hasOldOffer(wanted.Node) {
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
	if offer == nil {
		return node.Published() == nil
	}
	return lists(node.Status.Capacity, *offer) && lists(node.Status.Allocatable, *offer)
}

const (
	// managerAnnotation is koord-manager's note of the figures that it computed.
	managerAnnotation = "node.koordinator.sh/originExtendedAllocatable"
	// With this annotation, release 0.1.0 marked Koordinator's resources on the Node as its own. Nothing else would
	// ever take them off.
	oldOfferAnnotation = "ebbd/batch-capacity"
)

func hasOldOffer(node *kube.Node) bool {
	_, has := node.Metadata.Annotations[oldOfferAnnotation]
	return has
}

// OfferedByOthers reports whether another program offers the Node's idle room, under Koordinator's names.
func OfferedByOthers(node *kube.Node) bool {
	_, managed := node.Metadata.Annotations[managerAnnotation]
	listed := node.Status.Capacity[kube.KoordinatorCPU] != "" || node.Status.Capacity[kube.KoordinatorMemory] != ""
	return managed || (listed && !hasOldOffer(node))
}

func lists(resources kube.ResourceList, offer policy.Amounts) bool {
	has, _ := resources.Batch() // the API server has checked it
	return has == offer && resources[kube.BatchCPU] != "" && resources[kube.BatchMemory] != ""
}
