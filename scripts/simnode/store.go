package simnode

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
)

// The collections that can be listed and watched.
const (
	podsPath       = "/api/v1/pods"
	nodesPath      = "/api/v1/nodes"
	slosPath       = "/apis/slo.koordinator.sh/v1alpha1/nodeslos"
	metricsPath    = "/apis/slo.koordinator.sh/v1alpha1/nodemetrics"
	topologiesPath = "/apis/topology.node.k8s.io/v1alpha1/noderesourcetopologies"
)

// historyLength is how many changes a watch may be behind before it has to list again.
const historyLength = 512

type object = map[string]any

// collection holds the objects of one kind. All of them belong to this node, so selectors are not read.
type collection struct {
	objects map[string]json.RawMessage // by name
	version int
	history [][]byte      // the watch events that led up to the version
	changed chan struct{} // closed and replaced at each change
}

func newCollection() *collection {
	return &collection{objects: map[string]json.RawMessage{}, version: 1, changed: make(chan struct{})}
}

// get returns a copy, or nil.
func (n *Node) get(path, name string) (found object) {
	if text := n.api.collections[path].objects[name]; text != nil {
		n.check(json.Unmarshal(text, &found))
	}
	return found
}

func (n *Node) put(path, name string, item object) {
	c := n.api.collections[path]
	kind := "MODIFIED"
	if c.objects[name] == nil {
		kind = "ADDED"
	}
	c.objects[name] = n.record(c, kind, item)
}

func (n *Node) remove(path, name string) {
	if item := n.get(path, name); item != nil {
		c := n.api.collections[path]
		n.record(c, "DELETED", item)
		delete(c.objects, name)
	}
}

// record gives the object the next version, and tells the watches.
func (n *Node) record(c *collection, kind string, item object) json.RawMessage {
	c.version++
	merge(item, object{"metadata": object{"resourceVersion": strconv.Itoa(c.version)}})
	text, err := json.Marshal(item)
	n.check(err)
	c.history = append(c.history, fmt.Appendf(nil, `{"type":%q,"object":%s}`+"\n", kind, text))
	c.history = c.history[max(0, len(c.history)-historyLength):]
	close(c.changed)
	c.changed = make(chan struct{})
	return text
}

func (c *collection) list() object {
	items := []json.RawMessage{}
	for _, name := range slices.Sorted(maps.Keys(c.objects)) {
		items = append(items, c.objects[name])
	}
	return object{"metadata": object{"resourceVersion": strconv.Itoa(c.version)}, "items": items}
}

// after returns the events since a version, if they are all still known.
func (c *collection) after(version int) (events [][]byte, known bool) {
	behind := c.version - version
	if behind < 0 || behind > len(c.history) {
		return nil, false
	}
	return c.history[len(c.history)-behind:], true
}

// merge applies a merge patch. Conditions are merged by type, as in a strategic one.
func merge(target, patch object) {
	for key, value := range patch {
		inner, isObject := value.(object)
		switch {
		case value == nil:
			delete(target, key)
		case isObject:
			if _, exists := target[key].(object); !exists {
				target[key] = object{}
			}
			merge(target[key].(object), inner)
		case key == "conditions":
			target[key] = mergeConditions(target[key], value)
		default:
			target[key] = value
		}
	}
}

func mergeConditions(old, patches any) []any {
	conditions, _ := old.([]any)
	list, _ := patches.([]any)
	for _, each := range list {
		patch, _ := each.(object)
		merged := object{}
		if i := slices.IndexFunc(conditions, func(c any) bool { return field(c, "type") == field(patch, "type") }); i >= 0 {
			merged = conditions[i].(object)
			conditions = slices.Delete(conditions, i, i+1)
		}
		if field(patch, "$patch") != "delete" {
			merge(merged, patch)
			conditions = append(conditions, merged)
		}
	}
	return conditions
}

// lookup returns what is at a path in decoded JSON, or nil.
func lookup(value any, keys ...string) any {
	for _, key := range keys {
		inner, _ := value.(object)
		value = inner[key]
	}
	return value
}

// field is lookup for a string.
func field(value any, keys ...string) string {
	text, _ := lookup(value, keys...).(string)
	return text
}
