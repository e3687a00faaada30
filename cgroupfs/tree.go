package cgroupfs

import (
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Options are what a Tree needs besides the cgroups.
type Options struct {
	RunDir     string // holds the undo record
	Checkpoint string // kubelet's cpu_manager_state, which says what an undone cpuset goes back to
	LogLinks   string // kubelet's links to container logs, whose arrival is reported
	// Units are patterns for the cgroups that are batch without being pods, in the form that Layout.Resolve takes.
	Units []string

	// Post runs a function on the tree's goroutine. It is called from others, and may block.
	Post func(func())
	// Report is told what came and went, on the tree's goroutine. It may call the tree's methods.
	Report func(Change)
}

// Tree mirrors the cgroups of pods and units, and keeps them at the plans it is given. It writes nothing until Enforce is called.
// Its methods belong to one goroutine.
type Tree struct {
	layout  *Layout
	options Options
	closed  bool

	roots      []*group          // the groups that hold workloads
	node       *group            // its record stands for the node: the BestEffort root, or else the machine's
	pods       map[string]*group // by UID, with the units
	containers map[string]*group // by ID
	changes    []Change          // not reported yet

	watches     watches
	rootOOMs    Counter
	stopReclaim func()

	mode      mode
	assigned  topology.Assignments
	journal   journal
	failures  map[*file]*Failure
	inFlight  int // writes in workers
	diskTurns map[policy.Device]chan struct{}
	counters  Counters

	raisedHost bool // at some time
}

type mode uint8

const (
	watching mode = iota
	enforcing
	releasing
)

// Change is news of the tree.
type Change struct {
	Kind ChangeKind
	Pod  Pod
	Name string // of a log link
}

// ChangeKind says what happened.
type ChangeKind int

// The kinds of change.
const (
	PodAdded ChangeKind = iota
	PodRemoved
	PodResized // or so it seems: kubelet's values for it are not what they were
	ContainerAdded
	ContainerAccounted // on v1, its memory cgroup has been made
	ContainerRemoved
	UnitJoined // a process has been put into a unit
	LogLinked
	LinksMissed
	MemoryPressure // the pods root has to reclaim
	TreeRemoved
)

// Pod is a pod's cgroup, or a unit's.
type Pod struct {
	UID     string
	Unit    bool
	Tier    policy.Tier
	Dir     Dir
	ID      uint64      // as BPF knows it
	Adopted policy.Kind // what an earlier process took it for, if its limits are still in force
}

// Open reads the undo record and the tree, and starts watching. It returns the pods that exist.
func Open(layout *Layout, options Options) (*Tree, []Pod) {
	t := &Tree{
		layout:      layout,
		options:     options,
		pods:        map[string]*group{},
		containers:  map[string]*group{},
		journal:     loadJournal(options.RunDir),
		watches:     watches{groups: map[int32]watched{}},
		rootOOMs:    noCounter{},
		stopReclaim: func() {},
		failures:    map[*file]*Failure{},
		diskTurns:   map[policy.Device]chan struct{}{},
	}
	t.node = t.newGroup(nil, layout.machine(), policy.Host)
	t.roots = []*group{t.node}
	if !layout.NoPods {
		t.openPods()
	}
	t.scanAll()
	t.changes = nil
	if t.journal.damage != nil {
		t.Inherit()
	}

	var pods []Pod
	for _, g := range t.pods {
		pods = append(pods, g.pod())
	}
	return t, pods
}

func (t *Tree) openPods() {
	for _, tier := range []policy.Tier{policy.Guaranteed, policy.Burstable, policy.BestEffort} {
		t.roots = append(t.roots, t.newGroup(nil, t.layout.tier(tier), tier))
	}
	t.node = t.roots[len(t.roots)-1]
	if !t.layout.V2 {
		t.subscribe()
	}
}

// subscribe asks v1 for the news of memory that v2 gives through files. Without it, memory is still read each tick.
func (t *Tree) subscribe() {
	root := t.layout.Pods().in(memoryController)
	if counter, err := t.layout.kernel.CountOOMs(root); err == nil {
		t.rootOOMs = counter
	}
	notify := func() {
		t.post(func() { t.note(Change{Kind: MemoryPressure}) })
	}
	if stop, err := t.layout.kernel.OnReclaim(root, notify); err == nil {
		t.stopReclaim = stop
	}
}

// Close stops watching. It leaves every limit in force but the host's weight, which is unsafe with nobody to watch it.
// It does not wait for a write in a worker, which can be stuck in the kernel.
func (t *Tree) Close() {
	if t.raisedHost {
		_ = t.WeighHost(1) // the unit's ExecStopPost tries again
	}
	t.closed = true
	t.mode = watching
	t.watches.close()
	t.stopReclaim()
	t.rootOOMs.Close()
	t.journal.close()
}

// Layout says where the tree is.
func (t *Tree) Layout() *Layout { return t.layout }

// post runs a function on the tree's goroutine, unless the tree has been closed by then.
func (t *Tree) post(function func()) {
	t.options.Post(func() {
		if !t.closed {
			function()
			t.report()
		}
	})
}

// note keeps a change until the mirror is whole again.
func (t *Tree) note(change Change) { t.changes = append(t.changes, change) }

func (t *Tree) report() {
	for len(t.changes) > 0 && !t.closed {
		change := t.changes[0]
		t.changes = t.changes[1:]
		t.options.Report(change)
	}
}

// walk visits every group, each before its children.
func (t *Tree) walk(visit func(*group)) {
	for _, root := range t.roots {
		root.walk(visit)
	}
}
