package koordinator

import (
	"context"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/report"
)

type resourceTopology struct {
	kube.Object
	TopologyPolicies []string
	Zones            []object // untyped, so that what others wrote there is kept
}

const numaReservationLabel = prefix + "enable-numa-reservation"

// reportTopology keeps the NodeResourceTopology current.
func (a *Agent) reportTopology(ctx context.Context, updates <-chan *resourceTopology) {
	var layout *Layout
	var current *resourceTopology
	var listed bool
	var backoff kube.Backoff
	var again <-chan time.Time
	basicInfo := readBasicInfo(a.sysfs, a.proc)
	for {
		select {
		case <-ctx.Done():
			return
		case next := <-a.layouts:
			layout = &next
		case current = <-updates:
			listed = true
		case <-again:
			again = nil
		}
		if layout == nil || !listed || !a.writes || again != nil {
			continue
		}
		wrote, err := a.mendTopology(ctx, current, layout.describe(a.sysfs, basicInfo), layout.Node)
		a.setAccess("NodeResourceTopology's update", err)
		switch {
		case err != nil:
			again = time.After(backoff.Next(err))
		case wrote:
			// A pause after a success too, so that a second writer cannot make the two spin.
			again = time.After(time.Second)
			backoff.Reset()
		}
	}
}

func (a *Agent) mendTopology(ctx context.Context, current, want *resourceTopology, node *kube.Node) (bool, error) {
	if current == nil {
		return true, a.client.Send(ctx, http.MethodPost, topologyPath, kube.JSON, want.creation(node), nil)
	}
	if current.agreesWith(want) {
		return false, nil
	}
	path := topologyPath + "/" + url.PathEscape(node.Metadata.Name)
	return true, a.client.Send(ctx, http.MethodPatch, path, kube.MergePatch, current.patchTo(want), nil)
}

// creation is the whole object, owned by the Node so that it goes with it.
func (t *resourceTopology) creation(node *kube.Node) object {
	labels := map[string]string{"app.kubernetes.io/managed-by": "Koordinator"}
	maps.Copy(labels, t.Metadata.Labels)
	owner := object{
		"apiVersion":         "v1",
		"kind":               "Node",
		"name":               node.Metadata.Name,
		"uid":                node.Metadata.UID,
		"controller":         true,
		"blockOwnerDeletion": true,
	}
	return object{
		"apiVersion": "topology.node.k8s.io/v1alpha1",
		"kind":       "NodeResourceTopology",
		"metadata": object{
			"name":            node.Metadata.Name,
			"annotations":     t.Metadata.Annotations,
			"labels":          labels,
			"ownerReferences": []object{owner},
		},
		"topologyPolicies": t.TopologyPolicies,
		"zones":            t.Zones,
	}
}

func (t *resourceTopology) agreesWith(want *resourceTopology) bool {
	for key, value := range want.Metadata.Annotations {
		if !report.SameJSON(t.Metadata.Annotations[key], value) {
			return false
		}
	}
	return slices.Equal(t.TopologyPolicies, want.TopologyPolicies) &&
		t.Metadata.Labels[numaReservationLabel] == want.Metadata.Labels[numaReservationLabel] &&
		report.ToJSON(t.Zones) == report.ToJSON(mergeZones(t.Zones, want.Zones))
}

func (t *resourceTopology) patchTo(want *resourceTopology) object {
	labels := object{numaReservationLabel: nil} // null removes it
	if label := want.Metadata.Labels[numaReservationLabel]; label != "" {
		labels[numaReservationLabel] = label
	}
	return object{
		"metadata": object{
			"annotations": want.Metadata.Annotations,
			"labels":      labels,
			// A merge patch replaces the zones whole, so it must be of the version that they were merged with.
			"resourceVersion": t.Metadata.ResourceVersion,
		},
		"topologyPolicies": want.TopologyPolicies,
		"zones":            mergeZones(t.Zones, want.Zones),
	}
}
