package view

import (
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/loop"
)

// Decisions are what `ebbd explain` recounts. The lists are apart so that a busy node does not push out an eviction.
// A copy is not affected by later additions.
type Decisions struct{ Node, Pods []control.Decision }

const decisionsKept = 200

// Add notes a decision about a pod, or with "" about the node. One that repeats the last takes its place.
func (d *Decisions) Add(pod, text string) {
	list := &d.Node
	if pod != "" {
		list = &d.Pods
	}
	decision := control.Decision{At: time.Now(), Pod: pod, Text: text}
	if last := len(*list) - 1; last >= 0 && (*list)[last].Pod == pod && (*list)[last].Text == text {
		decision.Repeats = (*list)[last].Repeats + 1
		*list = slices.Clone((*list)[:last])
	}
	*list = loop.Recent(*list, decision, decisionsKept)
}

func (d *Decisions) all() []control.Decision {
	all := slices.Concat(d.Node, d.Pods)
	slices.SortStableFunc(all, func(a, b control.Decision) int { return a.At.Compare(b.At) })
	return all
}

func (d *Decisions) about(pod string) []control.Decision {
	return slices.DeleteFunc(slices.Clone(d.Pods), func(decision control.Decision) bool { return decision.Pod != pod })
}
