package simnode

import (
	"io/fs"
	"path"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
)

// Kernel returns the cgroup file system as ebbd sees it. Faults and counters apply to calls through it alone.
func (n *Node) Kernel() cgroupfs.Kernel { return kernel{node: n} }

// Reads counts the calls of Read and FirstLine.
func (n *Node) Reads() int64 {
	n.lock()
	defer n.unlock()
	return n.reads
}

// Writes counts the calls of Write, the refused ones too.
func (n *Node) Writes() int64 {
	n.lock()
	defer n.unlock()
	return n.writes
}

// OnWrite has Write call a function once a value has taken effect. The function may call the node.
func (n *Node) OnWrite(call func(dir, file, value string)) {
	n.lock()
	defer n.unlock()
	n.onWrite = call
}

// OpenHandles counts the gauges, counters, reclaim listeners, watchers and watches that have not been closed.
func (n *Node) OpenHandles() int {
	n.lock()
	defer n.unlock()
	count := n.handles
	for _, w := range n.watchers {
		count += 1 + len(w.watches)
	}
	return count
}

// newHandle returns the function that closes it. That takes the mutex, and may be called again.
func (n *Node) newHandle(release func()) func() {
	n.handles++
	return sync.OnceFunc(func() {
		n.lock()
		defer n.unlock()
		n.handles--
		if release != nil {
			release()
		}
	})
}

func (n *Node) locate(dir string) location {
	if place, found := n.dirs[dir]; found {
		return place
	}
	return n.dirs[path.Clean(dir)]
}

// open returns the group that has the file.
func (n *Node) open(dir, name string) (*cgroup, error) {
	place := n.locate(dir)
	file := n.files[name]
	if place.group == nil || file == nil || (file.mount != "" && file.mount != place.mount) || place.group.faults[name].hidden {
		return nil, pathError("open", dir, name, unix.ENOENT)
	}
	return place.group, nil
}

func pathError(op, dir, name string, err error) error {
	return &fs.PathError{Op: op, Path: path.Join(dir, name), Err: err}
}

type kernel struct{ node *Node }

func (k kernel) Mounts() (cgroupfs.Mounts, error) { return k.node.mounts, nil }

func (k kernel) PossibleCPUs() string { return k.node.online.String() }

func (k kernel) Read(dir, file string) (string, error) {
	n := k.node
	n.lock()
	defer n.unlock()
	n.reads++
	g, err := n.open(dir, file)
	if err != nil {
		return "", err
	}
	return n.files[file].read(n, g), nil
}

func (k kernel) Write(dir, file, value string) error {
	n := k.node
	n.lock()
	n.writes++
	g, err := n.open(dir, file)
	if err != nil {
		n.unlock()
		return err
	}
	if delay := g.faults[file].delay; delay > 0 {
		n.unlock()
		time.Sleep(delay)
		n.lock()
	}
	switch {
	case g.removed:
		err = unix.ENODEV
	case g.faults[file].failure != nil:
		err = g.faults[file].failure
	default:
		err = n.write(g, file, value)
	}
	onWrite := n.onWrite
	n.unlock()

	if err != nil {
		return pathError("write", dir, file, err)
	}
	if onWrite != nil {
		onWrite(dir, file, value)
	}
	return nil
}

func (k kernel) Subgroups(dir string) []string {
	k.node.lock()
	defer k.node.unlock()
	var names []string
	if g := k.node.locate(dir).group; g != nil {
		for _, child := range g.children {
			names = append(names, path.Base(child.path))
		}
	}
	return names
}

func (k kernel) Inode(dir string) uint64 {
	k.node.lock()
	defer k.node.unlock()
	if g := k.node.locate(dir).group; g != nil {
		return g.inode
	}
	return 0
}

func (k kernel) SetIdle(thread int, idle bool) (changed bool, err error) {
	k.node.lock()
	defer k.node.unlock()
	for _, g := range k.node.groups {
		if g.pid == uint64(thread) && (g.idlePID == g.pid) != idle {
			g.idlePID = 0
			if idle {
				g.idlePID = g.pid
			}
			return true, nil
		}
	}
	return false, nil
}

type gauge struct {
	node    *Node
	group   *cgroup
	path    string
	read    func(*Node, *cgroup) string
	closed  bool
	release func()
}

func (k kernel) Open(dir, file string) (cgroupfs.Gauge, error) {
	n := k.node
	n.lock()
	defer n.unlock()
	g, err := n.open(dir, file)
	if err != nil {
		return nil, err
	}
	opened := &gauge{node: n, group: g, path: path.Join(dir, file), read: n.files[file].read}
	if n.options.V2 && file == "cpu.stat" {
		opened.read = readV2Usage // formatting the other lines would take most of a simulated day
	}
	opened.release = n.newHandle(func() { opened.closed = true })
	return opened, nil
}

func (g *gauge) FirstLine() (string, error) {
	g.node.lock()
	defer g.node.unlock()
	g.node.reads++
	switch {
	case g.closed:
		return "", pathError("read", g.path, "", unix.EBADF)
	case g.group.removed:
		return "", pathError("read", g.path, "", unix.ENODEV)
	}
	line, _, _ := strings.Cut(g.read(g.node, g.group), "\n")
	return line, nil
}

func (g *gauge) Close() { g.release() }

type oomCounter struct {
	node    *Node
	group   *cgroup
	before  int64
	release func()
}

func (k kernel) CountOOMs(dir string) (cgroupfs.Counter, error) {
	n := k.node
	n.lock()
	defer n.unlock()
	g, err := n.open(dir, "memory.oom_control")
	if err != nil {
		return nil, err
	}
	return &oomCounter{node: n, group: g, before: g.oomSignals, release: n.newHandle(nil)}, nil
}

func (c *oomCounter) Total() int64 {
	c.node.lock()
	defer c.node.unlock()
	return c.group.oomSignals - c.before
}

func (c *oomCounter) Close() { c.release() }

func (k kernel) OnReclaim(dir string, notify func()) (stop func(), err error) {
	n := k.node
	n.lock()
	defer n.unlock()
	g, err := n.open(dir, "memory.usage_in_bytes") // only a v1 memory cgroup has it
	if err != nil {
		return nil, err
	}
	signals := make(chan struct{}, 1)
	stopped := make(chan struct{})
	g.reclaimListeners = append(g.reclaimListeners, signals)
	n.serve(signals, stopped, notify)
	return n.newHandle(func() {
		g.reclaimListeners = without(g.reclaimListeners, signals)
		close(stopped)
	}), nil
}

// serve starts a goroutine that calls a function after each signal, without the mutex.
func (n *Node) serve(signals, stopped <-chan struct{}, call func()) {
	if n.isClosed() {
		return
	}
	n.workers.Go(func() {
		for {
			select {
			case <-signals:
				call()
			case <-stopped:
				return
			case <-n.closed:
				return
			}
		}
	})
}

// signal never blocks: one that is still waiting stands for this one too.
func signal(signals chan<- struct{}) {
	select {
	case signals <- struct{}{}:
	default:
	}
}
