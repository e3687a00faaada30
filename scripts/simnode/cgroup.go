package simnode

import (
	"path"
	"slices"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// mountPoint does not exist, so code that goes around Kernel touches no real cgroup.
const mountPoint = "/simnode/cgroup"

const (
	defaultShares   = 1024
	defaultWeight   = 100
	idleShares      = 3
	v2Controllers   = "cpuset cpu io memory"
	microsPerSecond = 1e6
)

// cgroup is one group, in every hierarchy.
type cgroup struct {
	path     string
	parent   *cgroup
	children []*cgroup
	inode    uint64
	removed  bool
	pid      uint64 // 0 if no process is in the group itself
	idlePID  uint64 // the last of its processes to get SCHED_IDLE

	weight                         int64 // on the version's own scale
	idle                           bool
	bandwidth                      bandwidth
	cpus                           topology.CPUSet
	memoryMax, memoryHigh, softMax policy.Bytes
	ioWeight, bfqWeight            int64
	diskCaps                       map[policy.Device]policy.DiskTraffic
	kubelet                        kubeletValues

	used, periods, throttledPeriods, throttledTime, waited meter

	held                Memory // with that of the groups inside
	events, localEvents memoryEvents
	highCountedAt       time.Time
	oomSignals          int64
	reclaimListeners    []chan struct{}

	faults map[string]fault // by file
}

// location is a group's directory in one hierarchy.
type location struct {
	group *cgroup
	mount string
}

func mountsFor(v2 bool) cgroupfs.Mounts {
	if v2 {
		return cgroupfs.Mounts{V2: true, Dirs: [...]string{mountPoint, mountPoint, mountPoint, mountPoint, mountPoint}, Unified: mountPoint}
	}
	return cgroupfs.Mounts{Dirs: [...]string{cpuMount, memoryMount, cpusetMount, cpuMount, blkioMount}}
}

// hierarchies names each mount once.
func (n *Node) hierarchies() []string {
	if n.options.V2 {
		return []string{mountPoint}
	}
	return []string{cpuMount, memoryMount, cpusetMount, blkioMount}
}

func (n *Node) makeGroup(groupPath string) *cgroup {
	g := &cgroup{
		path:       groupPath,
		parent:     n.groups[path.Dir(groupPath)],
		inode:      n.newID(),
		weight:     n.initialWeight(),
		bandwidth:  bandwidth{quota: policy.Unlimited, period: policy.QuotaPeriodMicros},
		memoryMax:  policy.Unlimited,
		memoryHigh: policy.Unlimited,
		softMax:    policy.Unlimited,
		ioWeight:   defaultWeight,
		bfqWeight:  defaultWeight,
		diskCaps:   map[policy.Device]policy.DiskTraffic{},
		faults:     map[string]fault{},
	}
	if !n.options.V2 {
		// A v1 cpuset starts empty, and whoever makes it copies the parent's.
		g.cpus = n.effectiveCPUs(g.parent)
	}
	n.groups[groupPath] = g
	for _, mount := range n.hierarchies() {
		n.dirs[path.Join(mount, groupPath)] = location{group: g, mount: mount}
	}
	if g.parent != nil {
		g.parent.children = append(g.parent.children, g)
		n.notifyParent(g, cgroupfs.Created)
	}
	return g
}

func (n *Node) removeGroup(g *cgroup) {
	for len(g.children) > 0 {
		n.removeGroup(g.children[0])
	}
	g.removed = true
	g.oomSignals++
	g.parent.children = without(g.parent.children, g)
	delete(n.groups, g.path)
	for _, mount := range n.hierarchies() {
		delete(n.dirs, mount+g.path)
	}
	n.notifyParent(g, cgroupfs.Deleted)
}

func (n *Node) notifyParent(g *cgroup, op cgroupfs.Op) {
	for _, mount := range n.hierarchies() {
		n.notify(location{group: g.parent, mount: mount}, op, path.Base(g.path))
	}
}

func (n *Node) initialWeight() int64 {
	if n.options.V2 {
		return defaultWeight
	}
	return defaultShares
}

// weightOf converts shares to the version's scale, by kubelet's formula.
func (n *Node) weightOf(shares policy.Shares) int64 {
	if n.options.V2 {
		return 1 + int64(shares-policy.MinShares)*9999/int64(policy.MaxShares-policy.MinShares)
	}
	return int64(shares)
}

// effectiveCPUs falls back on the parent's where the group names none of them.
func (n *Node) effectiveCPUs(g *cgroup) topology.CPUSet {
	if g == nil {
		return n.online
	}
	inherited := n.effectiveCPUs(g.parent)
	if g.cpus.IsZero() || g.cpus == inherited {
		return inherited
	}
	if own := g.cpus.Intersect(inherited); !own.IsZero() {
		return own
	}
	return inherited
}

// walk visits the group, and then those inside it.
func (g *cgroup) walk(visit func(*cgroup)) {
	visit(g)
	for _, child := range g.children {
		child.walk(visit)
	}
}

func (g *cgroup) isWithin(ancestor *cgroup) bool {
	return g != nil && (g == ancestor || g.parent.isWithin(ancestor))
}

func (g *cgroup) populated() bool {
	return g.pid != 0 || slices.ContainsFunc(g.children, (*cgroup).populated)
}

func without[T comparable](list []T, item T) []T {
	return slices.DeleteFunc(list, func(each T) bool { return each == item })
}
