package report

import (
	"context"
	"net/http"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/policy"
)

// Close is for when no daemon runs any more. It takes the offer off the Node, and replaces ebbd's condition if the
// Node has it.
func Close(ctx context.Context, client *kube.Client, condition kube.Condition) error {
	node, err := client.GetNode(ctx)
	if err != nil {
		return err
	}
	wanted := Wanted{Node: node, Capacity: &policy.CapacityPlan{}}
	if node.Condition(ConditionType).Type != "" {
		wanted.Condition = &condition
	}
	_, err = Mend(ctx, client, wanted)
	return err
}

// Erase takes everything of ebbd's off the Node. The topology annotation is ebbd's if it says what ebbd would.
func Erase(ctx context.Context, client *kube.Client, topology string) error {
	node, err := client.GetNode(ctx)
	if err != nil {
		return err
	}
	if _, err := Mend(ctx, client, Wanted{Node: node, Capacity: &policy.CapacityPlan{}}); err != nil {
		return err
	}
	if has, annotated := node.Metadata.Annotations[TopologyAnnotation]; !annotated || !SameJSON(has, topology) {
		return nil
	}
	patch := object{"metadata": object{"annotations": object{TopologyAnnotation: nil}}}
	return client.Send(ctx, http.MethodPatch, node.Path(), kube.MergePatch, patch, nil)
}
