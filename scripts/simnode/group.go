package simnode

import (
	"math"
	"path"
	"time"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Group is a test's view of the cgroup at a path. While there is none, its readers return zero.
type Group struct {
	node *Node
	path string
}

// fault is what goes wrong when ebbd uses a file.
type fault struct {
	hidden  bool
	failure error
	delay   time.Duration
}

// look calls a function with the mutex held, unless the group has gone.
func look[T any](g Group, at func(*cgroup) T) (result T) {
	g.node.lock()
	defer g.node.unlock()
	if found := g.node.groups[g.path]; found != nil {
		result = at(found)
	}
	return result
}

// Path is the group's path below the mounts.
func (g Group) Path() string { return g.path }

// Dir is the directory that holds one of the group's files, as Kernel and OnWrite name it.
func (g Group) Dir(file string) string {
	if known := g.node.files[file]; known != nil && known.mount != "" {
		return path.Join(known.mount, g.path)
	}
	return path.Join(g.node.hierarchies()[0], g.path)
}

// Nest makes a group inside this one, as crun does in a container's.
func (g Group) Nest(name string) Group {
	g.node.lock()
	defer g.node.unlock()
	inner := Group{node: g.node, path: g.path + "/" + name}
	g.node.create(inner, g.node.groups[g.path].kubelet)
	return inner
}

// Exists reports whether the group is there.
func (g Group) Exists() bool { return look(g, func(*cgroup) bool { return true }) }

// Quota is the group's own CPU limit, or policy.Unlimited.
func (g Group) Quota() policy.Millicores {
	return look(g, func(c *cgroup) policy.Millicores {
		if !c.bandwidth.limited() {
			return policy.Unlimited
		}
		return policy.Millicores(math.Round(c.bandwidth.cpus() * float64(policy.OneCPU)))
	})
}

// HasShares reports whether the weight stands for these shares. On v2 about 26 shares have the same weight.
func (g Group) HasShares(shares policy.Shares) bool {
	return look(g, func(c *cgroup) bool { return c.weight == g.node.weightOf(shares) })
}

// Idle reports whether the group has a process, and that has SCHED_IDLE.
func (g Group) Idle() bool {
	return look(g, func(c *cgroup) bool { return c.pid != 0 && c.idlePID == c.pid })
}

// Exec stands for a process that comes from outside, with the usual policy.
func (g Group) Exec() { g.change(func(c *cgroup) { c.idlePID = 0 }) }

// MemoryLimit is the group's own hard limit, or policy.Unlimited.
func (g Group) MemoryLimit() policy.Bytes {
	return look(g, func(c *cgroup) policy.Bytes { return c.memoryMax })
}

// MemoryHigh is policy.Unlimited if there is none, as always on v1.
func (g Group) MemoryHigh() policy.Bytes {
	return look(g, func(c *cgroup) policy.Bytes { return c.memoryHigh })
}

// CPUs is where the group's tasks can run.
func (g Group) CPUs() topology.CPUSet { return look(g, g.node.effectiveCPUs) }

// CPUTime is the CPU time used so far.
func (g Group) CPUTime() time.Duration {
	return look(g, func(c *cgroup) time.Duration { return g.node.cpuTime(c.used) })
}

// Read returns a file's text, even a hidden one's, or "" if this version has no such file.
func (g Group) Read(file string) string {
	return look(g, func(c *cgroup) string {
		if known := g.node.files[file]; known != nil {
			return known.read(g.node, c)
		}
		return ""
	})
}

// Write writes as another process would: with a notice, but without faults, OnWrite or the counters.
func (g Group) Write(file, value string) error {
	n := g.node
	n.lock()
	defer n.unlock()
	if err := n.write(n.groups[g.path], file, value); err != nil {
		return pathError("write", g.path, file, err)
	}
	return nil
}

// HideFile makes a file ENOENT while its directory stays.
func (g Group) HideFile(file string) { g.setFault(file, func(f *fault) { f.hidden = true }) }

// ShowFile undoes HideFile.
func (g Group) ShowFile(file string) { g.setFault(file, func(f *fault) { f.hidden = false }) }

// FailWrites makes writes to a file fail with an error, or work again with nil.
func (g Group) FailWrites(file string, errno error) {
	g.setFault(file, func(f *fault) { f.failure = errno })
}

// DelayWrites makes each write to a file sleep before it takes effect.
func (g Group) DelayWrites(file string, delay time.Duration) {
	g.setFault(file, func(f *fault) { f.delay = delay })
}

// SetCPUPressure sets the part of the time, from 0 to 1, that v2's cpu.pressure counts as waiting in this group alone.
func (g Group) SetCPUPressure(part float64) {
	g.change(func(c *cgroup) { c.waited.setRate(g.node.now, part) })
}

func (g Group) setFault(file string, edit func(*fault)) {
	if g.node.files[file] == nil {
		g.node.t.Errorf("simnode: this cgroup version has no %s", file)
	}
	g.change(func(c *cgroup) {
		f := c.faults[file]
		edit(&f)
		c.faults[file] = f
	})
}

func (g Group) change(edit func(*cgroup)) {
	g.node.lock()
	defer g.node.unlock()
	found := g.node.groups[g.path]
	if found == nil {
		g.node.t.Errorf("simnode: there is no group %s", g.path)
		return
	}
	edit(found)
}
