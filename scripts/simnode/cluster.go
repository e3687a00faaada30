package simnode

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
)

// Event is an Event that was sent to the API server.
type Event struct {
	Reason  string
	Pod     string // its name; empty for an Event about something else
	Message string
}

// Events returns the Events so far, in order.
func (n *Node) Events() []Event {
	n.lock()
	defer n.unlock()
	return slices.Clone(n.api.events)
}

// RefuseEvictions answers evictions with an HTTP status, such as 429 for a disruption budget. 0 allows them again.
func (n *Node) RefuseEvictions(code int) {
	n.lock()
	defer n.unlock()
	n.api.evictionCode = code
}

func (n *Node) newNodeObject() object {
	cpus := strconv.Itoa(n.options.CPUs)
	return object{
		"metadata": object{"name": NodeName, "uid": "00000000-0000-4000-8000-000000000000"},
		"status": object{
			"capacity":    object{"cpu": cpus, "memory": decimal(n.options.Memory)},
			"allocatable": object{"cpu": cpus, "memory": decimal(n.options.PodsLimit)},
			"nodeInfo":    object{"kubeletVersion": "v1.34.0"},
			"conditions":  []object{{"type": "Ready", "status": "True"}},
		},
	}
}

// Capacity returns the Node's status.capacity, which has cpu and memory from the start.
func (n *Node) Capacity() map[string]string { return n.nodeStrings("status", "capacity") }

// Annotations returns the Node's annotations.
func (n *Node) Annotations() map[string]string { return n.nodeStrings("metadata", "annotations") }

// nodeStrings takes the mutex.
func (n *Node) nodeStrings(keys ...string) map[string]string {
	n.lock()
	defer n.unlock()
	return stringsOf(lookup(n.get(nodesPath, NodeName), keys...))
}

// Condition returns the fields of one of the Node's conditions, such as status and reason, or nil.
func (n *Node) Condition(kind string) map[string]string {
	n.lock()
	defer n.unlock()
	conditions, _ := lookup(n.get(nodesPath, NodeName), "status", "conditions").([]any)
	for _, condition := range conditions {
		if field(condition, "type") == kind {
			return stringsOf(condition)
		}
	}
	return nil
}

func stringsOf(value any) map[string]string {
	fields, _ := value.(object)
	texts := map[string]string{}
	for key, each := range fields {
		texts[key] = fmt.Sprint(each)
	}
	return texts
}

// PatchNode changes the Node with a strategic merge patch, as kubelet or an operator would.
func (n *Node) PatchNode(patchJSON string) {
	var patch object
	n.check(json.Unmarshal([]byte(patchJSON), &patch))
	n.lock()
	defer n.unlock()
	n.patch(nodesPath, NodeName, patch)
}

// SetNodeSLO sets the spec of Koordinator's NodeSLO for this node. An empty text deletes the object.
func (n *Node) SetNodeSLO(specJSON string) {
	n.lock()
	defer n.unlock()
	if specJSON == "" {
		n.remove(slosPath, NodeName)
		return
	}
	n.put(slosPath, NodeName, object{"metadata": object{"name": NodeName}, "spec": json.RawMessage(specJSON)})
}
