package view

import (
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/loop"
)

// Decisions are what `ebbd explain` recounts. The lists are apart so that a busy node does not push out an eviction.
// A copy is not affected by later additions.
type Decisions struct{ node, pods []control.Decision }

const decisionsKept = 200

// Add notes a decision about a pod, or with "" about the node.
func (d *Decisions) Add(pod, text string) {
	list := &d.node
	if pod != "" {
		list = &d.pods
	}
	*list = loop.Recent(*list, control.Decision{At: time.Now(), Pod: pod, Text: text}, decisionsKept)
}

func (d *Decisions) all() []control.Decision {
	all := slices.Concat(d.node, d.pods)
	slices.SortStableFunc(all, func(a, b control.Decision) int { return a.At.Compare(b.At) })
	return all
}

func (d *Decisions) about(matches func(pod string) bool) []control.Decision {
	var found []control.Decision
	for _, decision := range d.pods {
		if matches(decision.Pod) {
			found = append(found, decision)
		}
	}
	return found
}
