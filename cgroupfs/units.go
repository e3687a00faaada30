package cgroupfs

import (
	"path"
	"slices"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// A unit is a batch workload that is no pod: one of systemd's, or any other cgroup that is named to ebbd. It stands at
// a pod's level, with its path for a UID. There is no spec to say what it should hold, so whatever ebbd finds in its
// files and has not written is its own.

// Resolve returns a cgroup given by its path, or by a path inside one of kubelet's groups, such as "BestEffort/app".
func (l *Layout) Resolve(name string) Dir {
	tier, inside, _ := strings.Cut(name, "/")
	if tier == "" {
		return Dir{layout: l, path: path.Clean(name)}
	}
	return l.tier(policy.Tier(tier)).child(inside)
}

// machine is the root of all cgroups.
func (l *Layout) machine() Dir { return Dir{layout: l} }

// match says whether a directory is a unit, or else lies on the way to one.
func (t *Tree) match(dir Dir) (isUnit, leadsToUnit bool) {
	depth := strings.Count(dir.path, "/")
	for _, pattern := range t.options.Units {
		parts := strings.Split(t.layout.Resolve(pattern).path, "/")
		if len(parts) <= depth || !policy.MatchUnit(strings.Join(parts[:depth+1], "/"), dir.path) {
			continue
		}
		if len(parts) == depth+1 {
			isUnit = true
		} else {
			leadsToUnit = true
		}
	}
	return isUnit, leadsToUnit
}

// addUnit is addChild for a directory in a root that is no pod's.
func (t *Tree) addUnit(parent *group, dir Dir) *group {
	isUnit, leadsToUnit := t.match(dir)
	// Kubelet's own groups are mirrored as roots, and neither they nor one above them can be batch.
	isRoot := slices.ContainsFunc(t.roots, func(root *group) bool { return root.dir == dir })
	holdsPods := strings.HasPrefix(t.layout.Root, dir.path+"/")
	isUnit = isUnit && !holdsPods
	if isRoot || (!isUnit && !leadsToUnit) || dir.inode() == 0 {
		return nil
	}

	g := t.newGroup(parent, dir, parent.tier)
	g.children = map[string]*group{}
	if !isUnit {
		g.level = rootLevel
		return g
	}
	g.unit = true
	g.id = dir.path
	t.pods[g.id] = g
	t.note(Change{Kind: PodAdded, Pod: g.pod()})
	return g
}

// noteJoined is for when a process may have come into a unit, or a group for one. systemd has written the unit's limits by
// then. An earlier write of ebbd's could land on top of one that it never saw.
func (t *Tree) noteJoined(g *group) {
	if !g.turn.made && (g.dir.hasTasks() || len(g.dir.subgroups(cpuController)) > 0) {
		t.noteMade(g)
	}
	t.note(Change{Kind: UnitJoined, Pod: g.pod()})
}

// UnitLimits returns the limits that a unit has of its own.
func (t *Tree) UnitLimits(uid string) policy.Amounts {
	limits := policy.Amounts{CPU: policy.Unlimited, Memory: policy.Unlimited}
	if g := t.pods[uid]; g != nil {
		limits.CPU = policy.QuotaMicros(g.ownLimit(quotaKnob)).Millicores()
		limits.Memory = policy.Bytes(g.ownLimit(memoryKnob))
	}
	return limits
}

func (g *group) ownLimit(k knob) int64 {
	s := setting{knob: k}
	if g.owes(s) {
		return g.stockOf(s).number
	}
	found, err := g.dir.get(s)
	if err != nil {
		return policy.Unlimited // it is being made or removed
	}
	return found.number
}
