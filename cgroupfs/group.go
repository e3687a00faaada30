package cgroupfs

import (
	"maps"

	"github.com/ebbd/ebbd/policy"
)

type level uint8

const (
	rootLevel level = iota
	podLevel
	containerLevel // anything directly inside a pod
	innerLevel     // where crun keeps a container's processes
)

// group mirrors one cgroup.
type group struct {
	dir      Dir
	inode    uint64 // 0 once it has gone
	level    level
	tier     policy.Tier
	unit     bool
	id       string // a pod's UID or a container's ID
	name     string // a container's name, once known
	parent   *group
	children map[string]*group // by directory name; nil unless ebbd looks inside
	watches  [watchedControllers]int32

	controllers string // those that v2 hands down from it, as last read

	plan        *policy.PodPlan    // a pod's
	restriction policy.Restriction // a pod's

	record  record
	unsaved bool // the journal lacks a change of the record
	adopted bool // the record comes from an earlier process

	files []*file
	turn  turn
}

func (t *Tree) newGroup(parent *group, dir Dir, tier policy.Tier) *group {
	g := &group{
		dir:         dir,
		inode:       dir.inode(),
		tier:        tier,
		parent:      parent,
		restriction: policy.Unrestricted(),
	}
	g.record, g.adopted = t.journal.take(dir.path, g.inode)
	if parent != nil {
		g.level = parent.level + 1
		parent.children[dir.base()] = g
	}
	if g.level == rootLevel || (g.level == podLevel && (tier == policy.BestEffort || g.adopted)) {
		g.children = map[string]*group{}
	}
	return g
}

// podGroup returns the pod that a container is in. Any other group stands for itself.
func (g *group) podGroup() *group {
	for g.level > podLevel {
		g = g.parent
	}
	return g
}

func (g *group) pod() Pod {
	pod := Pod{UID: g.id, Unit: g.unit, Tier: g.tier, Dir: g.dir, ID: g.inode}
	if g.adopted {
		pod.Adopted = g.record.Kind
	}
	return pod
}

// walk visits a group before its children.
func (g *group) walk(visit func(*group)) {
	visit(g)
	for _, child := range g.children {
		child.walk(visit)
	}
}

// takePlan gives the group its own limits. An undo stays owed for a value that the new plan no longer sets.
func (g *group) takePlan(plan policy.GroupPlan) {
	if want := valuesOf(plan.Want); !maps.Equal(want, g.record.Want) {
		g.record.Want = want
		g.unsaved = true
	}
	// Under BestEffort kubelet sets nothing from the spec.
	if g.tier != policy.BestEffort {
		for s, stock := range valuesOf(plan.Stock) {
			g.setStock(s, stock)
		}
	}
}

// file returns nil for a setting that ebbd has never had any business with.
func (g *group) file(s setting) *file {
	for _, f := range g.files {
		if f.setting == s {
			return f
		}
	}
	return nil
}

// dropOwn makes one of the group's own limits no longer ebbd's.
func (g *group) dropOwn(s setting) {
	delete(g.record.Want, s)
	g.unsaved = true
}
