package simnode

import (
	"os"
	"path"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
)

// watcher is one inotify instance. As before Linux 7.1, a removed group's watch stays until it is removed too.
type watcher struct {
	node      *Node
	watches   map[location]int32 // a plain directory has no group, and its path as the mount
	lastWatch int32
	queue     []cgroupfs.Notice
	signals   chan struct{}
	stopped   chan struct{}
}

// FailWatches makes Watch and Add fail with an error such as ENOSPC, or work again with nil.
func (n *Node) FailWatches(errno error) {
	n.lock()
	defer n.unlock()
	n.watchFailure = errno
}

// Overflow loses the notices that have not been delivered, and tells every watcher so.
func (n *Node) Overflow() {
	n.lock()
	defer n.unlock()
	n.losingNotices = false
	for _, w := range n.watchers {
		w.queue = []cgroupfs.Notice{{Op: cgroupfs.Overflowed}}
		signal(w.signals)
	}
}

// LoseNotices drops every notice until the next call of Overflow.
func (n *Node) LoseNotices() {
	n.lock()
	defer n.unlock()
	n.losingNotices = true
}

func (n *Node) notify(place location, op cgroupfs.Op, name string) {
	for _, w := range n.watchers {
		if watch := w.watches[place]; watch != 0 {
			w.post(cgroupfs.Notice{Watch: watch, Op: op, Name: name})
		}
	}
}

func (k kernel) Watch(deliver func([]cgroupfs.Notice)) (cgroupfs.Watcher, error) {
	n := k.node
	n.lock()
	defer n.unlock()
	if n.watchFailure != nil {
		return nil, os.NewSyscallError("inotify_init1", n.watchFailure)
	}
	w := &watcher{node: n, watches: map[location]int32{}, signals: make(chan struct{}, 1), stopped: make(chan struct{})}
	n.watchers = append(n.watchers, w)
	n.serve(w.signals, w.stopped, func() {
		n.lock()
		notices := w.queue
		w.queue = nil
		n.unlock()
		if len(notices) > 0 {
			deliver(notices)
		}
	})
	return w, nil
}

// Add also takes a real directory. Of those, only the one with kubelet's log links has notices.
func (w *watcher) Add(dir string) (int32, error) {
	n := w.node
	n.lock()
	defer n.unlock()
	if !slices.Contains(n.watchers, w) {
		return 0, pathError("watch", dir, "", unix.EBADF)
	}
	place := n.locate(dir)
	if place.group == nil {
		if _, err := os.Stat(dir); err != nil {
			return 0, err
		}
		place.mount = path.Clean(dir)
	}
	if n.watchFailure != nil {
		return 0, pathError("watch", dir, "", n.watchFailure)
	}
	if w.watches[place] == 0 {
		w.lastWatch++
		w.watches[place] = w.lastWatch
	}
	return w.watches[place], nil
}

func (w *watcher) Remove(watch int32) {
	w.node.lock()
	defer w.node.unlock()
	for place, each := range w.watches {
		if each == watch {
			w.post(cgroupfs.Notice{Watch: watch, Op: cgroupfs.Unwatched}) // inotify reports even a removal that was asked for
			delete(w.watches, place)
		}
	}
}

func (w *watcher) post(notice cgroupfs.Notice) {
	if !w.node.losingNotices {
		w.queue = append(w.queue, notice)
		signal(w.signals)
	}
}

func (w *watcher) Close() {
	n := w.node
	n.lock()
	defer n.unlock()
	if slices.Contains(n.watchers, w) {
		n.watchers = without(n.watchers, w)
		w.watches = nil
		w.queue = nil
		close(w.stopped)
	}
}
