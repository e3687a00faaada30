package kube

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/ebbd/ebbd/policy"
)

// NodesPath is the collection of Nodes.
const NodesPath = "/api/v1/nodes"

// Node is the part of a Node that ebbd reads.
type Node struct {
	Object
	Status struct {
		Capacity    ResourceList `json:"capacity"`
		Allocatable ResourceList `json:"allocatable"`
		Conditions  []Condition  `json:"conditions"`
		NodeInfo    struct {
			KubeletVersion string `json:"kubeletVersion"`
		} `json:"nodeInfo"`
	} `json:"status"`
}

// Condition is one of a Node's conditions.
type Condition struct {
	Type               string `json:"type"`
	Status             string `json:"status"`
	Reason             string `json:"reason"`
	Message            string `json:"message"`
	LastTransitionTime string `json:"lastTransitionTime,omitempty"`
}

// GetNode reads this node's Node.
func (c *Client) GetNode(ctx context.Context) (*Node, error) {
	name, err := c.NodeName(ctx)
	if err != nil {
		return nil, err
	}
	var node Node
	err = c.Send(ctx, http.MethodGet, NodesPath+"/"+url.PathEscape(name), "", nil, &node)
	return &node, err
}

// Path is the Node's URL path.
func (n *Node) Path() string { return NodesPath + "/" + url.PathEscape(n.Metadata.Name) }

// KubeletMinor returns the 37 of v1.37.2-eks-1, or 0 if the version has another form.
func (n *Node) KubeletMinor() int {
	var minor int
	_, _ = fmt.Sscanf(n.Status.NodeInfo.KubeletVersion, "v1.%d", &minor) // it stays 0
	return minor
}

// Condition returns the condition of a type, or the zero value.
func (n *Node) Condition(kind string) Condition {
	for _, condition := range n.Status.Conditions {
		if condition.Type == kind {
			return condition
		}
	}
	return Condition{}
}

// Pressure returns the first of kubelet's pressure conditions that holds, or "".
func (n *Node) Pressure() string {
	for _, kind := range []string{"MemoryPressure", "DiskPressure", "PIDPressure"} {
		if n.Condition(kind).Status == "True" {
			return kind
		}
	}
	return ""
}

// Reserved returns what kubelet keeps back from pods.
func (n *Node) Reserved() policy.Amounts {
	capacity, _ := n.Status.Capacity.Native() // the API server has checked both
	allocatable, _ := n.Status.Allocatable.Native()
	return capacity.Minus(allocatable)
}

// AllocatableBatchCPU returns 0 if there is no Node or no such figure, and at least 1 otherwise.
func (n *Node) AllocatableBatchCPU() policy.Millicores {
	if n == nil {
		return 0
	}
	figure := cmp.Or(n.Status.Allocatable[KoordinatorCPU], n.Status.Allocatable[BatchCPU])
	if figure == "" {
		return 0
	}
	millicores, _ := figure.Value() // the API server has checked it
	return policy.Millicores(max(1, millicores))
}

// Published returns ebbd's batch resources in the Node's capacity, or nil if it has neither.
func (n *Node) Published() *policy.Amounts {
	if n.Status.Capacity[BatchCPU] == "" && n.Status.Capacity[BatchMemory] == "" {
		return nil
	}
	amounts, _ := n.Status.Capacity.Batch() // the API server has checked it
	return &amounts
}
