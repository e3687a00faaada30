package workload

import (
	"cmp"
	"reflect"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/policy"
)

// Follower hears of the table's changes.
type Follower interface {
	// Planned is called when a workload has come, and whenever its plan has been made again.
	Planned(*Workload)
	Removed(*Workload)
}

// Settings are what the workloads' plans depend on besides their specs.
type Settings struct {
	Logs     host.Logs
	Pinning  bool          // ebbd pins CPUs for Koordinator
	Pools    *policy.Pools // nil until they are known
	CPURatio float64
	Burst    policy.BurstAsk
	Kubelet  policy.Kubelet
}

// Table holds the workloads of one cgroup tree.
type Table struct {
	loop     *loop.Loop
	tree     *cgroupfs.Tree
	list     *List
	runtime  Runtime
	follower Follower
	hasten   func() // asks for a fresh pod list
	settings Settings

	all      map[string]*Workload // by UID
	counts   map[policy.Kind]int  // of pods
	units    int
	starting Set[*Workload]
	doubted  Set[*Workload] // the list lacks them, or may be behind

	refetchAt time.Duration
	closed    bool
}

const (
	// startGrace is for how long after a new cgroup a tiny limit is eased.
	startGrace = 5 * time.Second
	// listGrace is for how long a pod list may lag behind a cgroup.
	listGrace = 2 * time.Second
	// After this, a cgroup that the list is behind on is left to the list's own pace.
	askingTime = time.Minute
)

// NewTable returns an empty table.
func NewTable(l *loop.Loop, tree *cgroupfs.Tree, list *List, runtime Runtime, follower Follower, hasten func()) *Table {
	return &Table{
		loop:     l,
		tree:     tree,
		list:     list,
		runtime:  runtime,
		follower: follower,
		hasten:   hasten,
		all:      map[string]*Workload{},
		counts:   map[policy.Kind]int{},
		starting: Set[*Workload]{},
		doubted:  Set[*Workload]{},
	}
}

// Close removes every workload.
func (t *Table) Close() {
	t.closed = true
	for _, w := range t.all {
		t.remove(w)
	}
}

// All returns the workloads by UID. The caller must not change the map.
func (t *Table) All() map[string]*Workload { return t.all }

// Counts returns how many pods there are of each kind. The caller must not change the map.
func (t *Table) Counts() map[policy.Kind]int { return t.counts }

// Units returns how many units there are.
func (t *Table) Units() int { return t.units }

// BatchRequest adds up the CPU requests of the batch pods that are not on their way out.
func (t *Table) BatchRequest() (request policy.Millicores) {
	for _, w := range t.all {
		if w.Kind == policy.KindBatch && w.Spec != nil && !w.Spec.Finished && !w.Leaving() {
			request += w.Spec.Request().CPU
		}
	}
	return request
}

// Suppressible reports whether there is any workload that gives way.
func (t *Table) Suppressible() bool {
	return t.counts[policy.KindBatch]+t.counts[policy.KindBestEffort]+t.units > 0
}

// Claims adds to the list's the static pods, and those that kubelet's list lacks just after its restart.
func (t *Table) Claims() policy.Claims {
	claims := t.list.Claims()
	for uid, w := range t.all {
		if t.list.pods[uid] == nil && w.Spec != nil {
			claims = claims.With(w.Spec)
		}
	}
	return claims
}

// Configure plans every workload again, if the settings are new.
func (t *Table) Configure(settings Settings) {
	if !reflect.DeepEqual(settings, t.settings) {
		t.settings = settings
		t.PlanAll()
	}
}

// Adopt adds the pods that were there when the tree was opened.
func (t *Table) Adopt(pods []cgroupfs.Pod) {
	for _, pod := range pods {
		t.add(&Workload{Pod: pod, AddedAt: t.loop.Now()})
	}
	t.NameFromLinks()
}

// Follow acts on what came and went in the tree.
func (t *Table) Follow(change cgroupfs.Change) {
	now := t.loop.Now()
	w := t.all[change.Pod.UID]
	switch {
	case change.Kind == cgroupfs.LogLinked:
		t.tree.ContainerStarted(host.ParseLink(change.Name))
		t.lookForMirrors()
	case change.Kind == cgroupfs.LinksMissed:
		t.NameFromLinks()
	case change.Kind == cgroupfs.PodAdded:
		if w != nil {
			t.remove(w)
		}
		w = &Workload{Pod: change.Pod, AddedAt: now, startedAt: now}
		t.add(w)
		if w.Spec == nil {
			t.hasten()
		}
	case w == nil:
	case change.Kind == cgroupfs.PodRemoved:
		t.remove(w)
	case w.Unit:
		t.plan(w) // it has a new limit, or a new process
	case change.Kind == cgroupfs.PodResized && t.list.Source == kube.FromKubelet && now-w.resizedAt > listGrace:
		w.resizedAt = now
		w.askAt = now
		t.doubted.Keep(w, true)
	case change.Kind == cgroupfs.ContainerAdded:
		w.startedAt = now
		t.plan(w)
	}
}

func (t *Table) add(w *Workload) {
	t.all[w.UID] = w
	t.plan(w)
	t.doubted.Keep(w, w.Spec == nil || t.awaitsAddress(w))
}

// awaitsAddress is for kubelet's list, which is fetched only on demand. Batch's traffic to a known address is not limited.
func (t *Table) awaitsAddress(w *Workload) bool {
	unaddressed := w.Spec != nil && !w.Unit && !w.Spec.Finished && len(w.Spec.Addresses) == 0
	return unaddressed && t.list.Source == kube.FromKubelet && t.Suppressible()
}

func (t *Table) remove(w *Workload) {
	delete(t.all, w.UID)
	delete(t.starting, w)
	delete(t.doubted, w)
	t.count(w, -1)
	t.follower.Removed(w)

	// Kubelet's list is fetched only on demand, and what a finished pod held or claimed should be free soon.
	if w.Spec != nil && !w.Unit && t.list.Source == kube.FromKubelet && (w.Kind == policy.KindBatch || !w.Spec.Pin.IsZero()) {
		t.refetchAt = cmp.Or(t.refetchAt, t.loop.Now()+listGrace)
	}
}

// Relist acts on news that the list has taken in.
func (t *Table) Relist(specs []*policy.Pod) {
	for _, spec := range specs {
		switch w := t.all[spec.UID]; {
		case w == nil:
		case reflect.DeepEqual(w.Spec, spec):
			w.Spec = t.findSpec(w) // so that only one copy is kept
		default:
			t.plan(w)
		}
	}
}

// Tick ends the graces that have run out, and asks again, ever less often, for the pods that the list is behind on.
func (t *Table) Tick() {
	now := t.loop.Now()
	if t.refetchAt != 0 && now >= t.refetchAt {
		t.refetchAt = 0
		t.hasten()
	}
	for w := range t.starting {
		if now-w.startedAt >= startGrace {
			t.plan(w)
		}
	}
	for w := range t.doubted {
		if w.Spared && now-w.AddedAt >= listGrace {
			t.plan(w)
		}
		age := now - max(w.AddedAt, w.resizedAt)
		behind := w.Spec == nil || w.resizedAt != 0
		awaited := t.awaitsAddress(w)
		t.doubted.Keep(w, (behind || awaited) && age < askingTime)
		if (behind || (awaited && age >= listGrace)) && now >= w.askAt {
			w.askAt = now + age
			t.hasten()
		}
	}
}

// SetVictim lifts a workload's CPU limits while it exits, or puts them back.
func (t *Table) SetVictim(w *Workload, victim bool) {
	if t.all[w.UID] == w && w.victim != victim {
		w.victim = victim
		t.plan(w)
	}
}
