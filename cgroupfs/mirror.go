package cgroupfs

import "github.com/ebbd/ebbd/policy"

// handle repairs what other writers changed, and notes what came and went.
func (t *Tree) handle(notices []Notice) {
	for _, n := range notices {
		at, isGroup := t.watches.groups[n.Watch]
		switch {
		case n.Op == Overflowed:
			t.counters.Overflows++
			t.scanAll()
			t.note(Change{Kind: LinksMissed})
		case n.Watch == t.watches.links:
			t.handleLink(n)
		case !isGroup:
		case n.Op == Created:
			t.handleCreation(at.group, at.hierarchy, n.Name)
		case n.Op == Deleted:
			t.handleDeletion(at.group, at.hierarchy, n.Name)
		case n.Op == Modified:
			t.handleWrite(at.group, n.Name)
		}
	}
}

func (t *Tree) handleLink(n Notice) {
	switch n.Op {
	case Created:
		t.note(Change{Kind: LogLinked, Name: n.Name})
	case Unwatched:
		t.watches.watcher.Remove(n.Watch)
		t.watches.links = 0
	}
}

// handleCreation can get news of a known group, because v1 makes a group in one hierarchy after another.
func (t *Tree) handleCreation(parent *group, hierarchy controller, name string) {
	if child := t.addChild(parent, name); child != nil {
		t.scan(child)
		t.syncAll(child, everyFile)
	}
	if parent.unit {
		t.noteJoined(parent)
	}
	if hierarchy == memoryController && parent.level == podLevel {
		t.note(Change{Kind: ContainerAccounted, Pod: parent.pod()})
	}
}

func (t *Tree) handleDeletion(parent *group, hierarchy controller, name string) {
	child := parent.children[name]
	if child == nil {
		if parent.level == rootLevel && podUID(name) == "" {
			t.checkRoots()
		}
		return
	}
	t.unwatch(child, hierarchy)
	if hierarchy == cpuController && child.dir.inode() != child.inode {
		t.remove(child)
	}
}

func (t *Tree) handleWrite(g *group, name string) {
	k, isKnob := t.layout.knobIn(name)
	switch {
	case isKnob:
		g.turn.noteWrite(k, g.level)
		file := t.layout.file(k)
		// In a file that ebbd has left to others, the next restriction finds the new value.
		for s := range g.record.Stock {
			if t.layout.file(s.knob) == file && !g.owes(s) {
				g.forgetLearned(s)
			}
		}
		if t.resized(g, k) {
			t.note(Change{Kind: PodResized, Pod: g.podGroup().pod()})
		}
		for _, f := range g.files {
			if t.layout.file(f.knob) == file || (f.knob == burstKnob && k == quotaKnob) {
				t.repair(f)
			}
		}
	case name == subtreeFile && (g.level == podLevel || g.controllersChanged()):
		// v2 may have given the groups inside other controllers, whose files start from their defaults.
		t.retrySoon(g)
		t.syncAll(g, everyFile)
	case g.unit && (name == procsFile || name == eventsFile):
		t.noteJoined(g)
	case name == localEventsFile && g.level == rootLevel:
		t.note(Change{Kind: MemoryPressure})
	}
}

// controllersChanged spares a pass over all of a root's pods: runc writes the file for every container that it starts.
func (g *group) controllersChanged() bool {
	last := g.controllers
	g.controllers, _ = g.dir.read(cpuController, subtreeFile)
	return g.controllers != last
}

// Scan compares every directory and file with the mirror. It is the net under the watch.
func (t *Tree) Scan() {
	t.scanAll()
	t.report()
}

func (t *Tree) scanAll() {
	t.startWatching()
	t.checkRoots()
	for _, root := range t.roots {
		t.scan(root)
		t.syncAll(root, everyFile)
	}
}

func (t *Tree) checkRoots() {
	for _, root := range t.roots {
		if root.dir.inode() != root.inode {
			t.note(Change{Kind: TreeRemoved})
		}
	}
}

// scan adds the watches first and lists the directory after, so that no child is missed.
func (t *Tree) scan(g *group) {
	if g.children == nil {
		return
	}
	for c := range watchedControllers {
		t.watch(g, c)
	}
	if g.unit {
		t.noteJoined(g)
		return
	}
	for _, child := range g.children {
		if child.dir.inode() != child.inode {
			t.remove(child)
		}
	}
	for _, name := range g.dir.subgroups(cpuController) {
		if child := t.addChild(g, name); child != nil {
			t.scan(child)
		}
	}
}

// addChild returns the named child, new or known, or nil if it is none of ebbd's business.
func (t *Tree) addChild(parent *group, name string) *group {
	if child := parent.children[name]; child != nil {
		return child
	}
	dir := parent.dir.child(name)
	if parent.level == rootLevel && (parent.tier == policy.Host || podUID(name) == "") {
		return t.addUnit(parent, dir)
	}
	if !parent.mirrors(name) || dir.inode() == 0 {
		return nil
	}
	g := t.newGroup(parent, dir, parent.tier)
	if g.level == podLevel {
		g.id = podUID(name)
		t.pods[g.id] = g
		t.note(Change{Kind: PodAdded, Pod: g.pod()})
		return g
	}
	if g.level == innerLevel {
		t.planInner(g)
		return g
	}
	g.id = containerID(name)
	if g.id != "" {
		t.containers[g.id] = g
	}
	t.planContainer(g)
	t.noteMade(parent)
	t.note(Change{Kind: ContainerAdded, Pod: parent.pod()})
	return g
}

// mirrors reports whether a directory in the group is any of ebbd's business.
func (g *group) mirrors(name string) bool {
	return g.children != nil && !g.unit && (g.level <= podLevel || name == innerName)
}

func (t *Tree) remove(g *group) {
	for _, child := range g.children {
		t.remove(child)
	}
	for c := range watchedControllers {
		t.unwatch(g, c)
	}
	for _, f := range g.files {
		delete(t.failures, f)
	}
	delete(g.parent.children, g.dir.base())
	switch {
	case t.pods[g.id] == g:
		delete(t.pods, g.id)
		t.note(Change{Kind: PodRemoved, Pod: g.pod()})
	case t.containers[g.id] == g:
		delete(t.containers, g.id)
		t.note(Change{Kind: ContainerRemoved, Pod: g.parent.pod()})
	}
	g.inode = 0
}

// lookInside starts to mirror the containers of a pod that needed none of that so far.
func (t *Tree) lookInside(pod *group, plan *policy.PodPlan) {
	if pod.children != nil || (plan.Kind != policy.KindBatch && plan.Containers == nil && plan.CPUs.IsZero()) {
		return
	}
	reported := len(t.changes)
	pod.children = map[string]*group{}
	t.scan(pod)
	t.changes = t.changes[:reported] // these containers are not new
}
