package cgroupfs

import (
	"cmp"
	"slices"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Container is a container's cgroup.
type Container struct {
	ID, Name string
	Dir      Dir
	Want     policy.Limits // as held now, with its pod's restriction
}

// SetAssignments tells the tree what kubelet's CPU manager has handed out.
func (t *Tree) SetAssignments(assigned topology.Assignments) { t.assigned = assigned }

// HasExclusiveCPUs reports whether it has handed any to this pod.
func (t *Tree) HasExclusiveCPUs(uid string) bool { return !t.assigned.ByPod[uid].IsZero() }

// SetPodPlan gives a pod its own limits, and writes what that changes.
func (t *Tree) SetPodPlan(uid string, plan policy.PodPlan) {
	g := t.pods[uid]
	if g == nil {
		return
	}
	plan.Reasons = nil // they would be most of what a pod costs in memory
	g.plan = &plan
	g.adopted = false
	g.takePlan(plan.Pod)
	t.lookInside(g, &plan)
	// A later process looks inside a pod only if the pod itself has a record.
	if g.children != nil && (g.record.Kind != plan.Kind || g.record.RuntimeQuota != plan.RuntimeQuota) {
		g.record.Kind = plan.Kind
		g.record.RuntimeQuota = plan.RuntimeQuota
		g.unsaved = true
	}
	for _, child := range g.children {
		t.planContainer(child)
	}
	t.syncAll(g, changedFiles)
}

// Restrict tells the tree what the node's plan asks of a pod, and writes what that changes.
func (t *Tree) Restrict(uid string, restriction policy.Restriction) {
	if g := t.pods[uid]; g != nil && !g.restriction.Equal(restriction) {
		g.restriction = restriction
		t.syncAll(g, changedFiles)
	}
}

// NameContainer says which container of its pod's spec an ID belongs to.
func (t *Tree) NameContainer(id, name string) {
	if g := t.containers[id]; g != nil && g.name == "" && name != "" {
		g.name = name
		t.planContainer(g)
		t.syncAll(g.parent, changedFiles)
	}
}

func (t *Tree) planContainer(g *group) {
	plan := g.parent.plan
	// What an earlier process gave a container stays until its name is known again.
	if plan != nil && (!g.adopted || g.name != "" || plan.Containers == nil) {
		own := plan.Containers[g.name]
		own.Want.CPUs = plan.CPUs
		g.takePlan(own)
		t.learnScale(g)
	}
	limited := g.record.Want.limits().Quota != 0 || g.record.Want.limits().Burst != 0 || len(g.record.Stock) > 0
	if limited && g.children == nil && t.layout.Systemd() {
		g.children = map[string]*group{}
		t.scan(g)
	}
	for _, inner := range g.children {
		t.planInner(inner)
	}
}

// planInner repeats a container's limits in the only group that its processes can see, where a program such as the JVM
// looks for them. v1 shows a group the memory limits above it, and counts kills at the container's own.
func (t *Tree) planInner(g *group) {
	outer := g.parent.record.Want.limits()
	plan := policy.GroupPlan{Want: policy.Limits{Quota: outer.Quota, Burst: outer.Burst}, Stock: g.parent.record.Stock.limits()}
	if t.layout.V2 {
		plan.Want.Memory = outer.Memory
	}
	g.takePlan(plan)
}

// Containers lists the containers of a pod that ebbd looks inside, its sandbox included.
func (t *Tree) Containers(uid string) []Container {
	pod := t.pods[uid]
	if pod == nil {
		return nil
	}
	var containers []Container
	for _, g := range pod.children {
		if g.id != "" {
			containers = append(containers, Container{ID: g.id, Name: g.name, Dir: g.dir, Want: t.wantedLimits(g)})
		}
	}
	slices.SortFunc(containers, func(a, b Container) int { return cmp.Compare(a.Name, b.Name) })
	return containers
}

// Wanted returns the limits that a pod's own cgroup should hold now, with its restriction.
func (t *Tree) Wanted(uid string) policy.Limits {
	if g := t.pods[uid]; g != nil {
		return t.wantedLimits(g)
	}
	return policy.Limits{}
}

// Own returns a pod's own limits, which after Open are those that an earlier process gave it.
func (t *Tree) Own(uid string) policy.Limits {
	if g := t.pods[uid]; g != nil {
		return g.record.Want.limits()
	}
	return policy.Limits{}
}

func (t *Tree) wantedLimits(g *group) policy.Limits {
	wanted := values{}
	for _, s := range plainSettings {
		if want, ours := t.want(g, s); ours {
			wanted[s] = want
		}
	}
	return wanted.limits()
}

// SetSuppressedCPUs records where suppressed pods may run, for a later process.
func (t *Tree) SetSuppressedCPUs(cpus topology.CPUSet) {
	if root := t.node; root.record.CPUs != cpus {
		root.record.CPUs = cpus
		root.unsaved = true
		t.save(root)
	}
}

// SuppressedCPUs returns what SetSuppressedCPUs was last given, by this process or an earlier one.
func (t *Tree) SuppressedCPUs() topology.CPUSet { return t.node.record.CPUs }
