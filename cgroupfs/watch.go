package cgroupfs

import "slices"

const (
	subtreeFile     = "cgroup.subtree_control"
	localEventsFile = "memory.events.local"
	procsFile       = "cgroup.procs"
	eventsFile      = "cgroup.events"
)

// newsFiles are the files besides the knobs' whose changes matter.
var newsFiles = []string{subtreeFile, localEventsFile, procsFile, eventsFile}

// watches are the tree's inotify watches.
type watches struct {
	watcher Watcher // nil if inotify could not be started
	groups  map[int32]watched
	links   int32
	lack    error // why some directory has none
}

type watched struct {
	group     *group
	hierarchy controller
}

// Unwatched returns why some groups are not watched, if so. Only Scan then finds their changes.
func (t *Tree) Unwatched() error { return t.watches.lack }

// startWatching tries again for whatever it could not get before.
func (t *Tree) startWatching() {
	w := &t.watches
	w.lack = nil
	if w.watcher == nil {
		w.watcher, w.lack = t.layout.kernel.Watch(t.receive)
	}
	if w.links == 0 {
		w.links = w.add(t.options.LogLinks)
	}
}

// receive runs on the watcher's goroutine, and spares the tree's the notices that cannot matter.
func (t *Tree) receive(notices []Notice) {
	notices = slices.DeleteFunc(notices, func(n Notice) bool {
		_, isKnob := t.layout.knobIn(n.Name)
		return n.Op == Modified && !isKnob && !slices.Contains(newsFiles, n.Name)
	})
	if len(notices) > 0 {
		t.post(func() { t.handle(notices) })
	}
}

// add returns 0 if there is no watch.
func (w *watches) add(dir string) int32 {
	if w.watcher == nil {
		return 0
	}
	watch, err := w.watcher.Add(dir)
	if err != nil && !missing(err) {
		w.lack = err
	}
	return watch
}

func (w *watches) close() {
	if w.watcher != nil {
		w.watcher.Close()
		w.watcher = nil
	}
}

// watch watches the group's directory in the hierarchy of one controller.
func (t *Tree) watch(g *group, c controller) {
	c = t.layout.hierarchy(c)
	if g.watches[c] != 0 {
		return
	}
	if watch := t.watches.add(g.dir.in(c)); watch != 0 {
		g.watches[c] = watch
		t.watches.groups[watch] = watched{group: g, hierarchy: c}
	}
}

// unwatch is needed for removed groups too: before Linux 7.1 their watches stay allocated.
func (t *Tree) unwatch(g *group, c controller) {
	if watch := g.watches[c]; watch != 0 {
		t.watches.watcher.Remove(watch)
		delete(t.watches.groups, watch)
		g.watches[c] = 0
	}
}
