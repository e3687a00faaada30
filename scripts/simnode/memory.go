package simnode

import (
	"fmt"
	"time"

	"github.com/ebbd/ebbd/policy"
)

// Memory is what a container holds, by kind.
type Memory struct {
	Anonymous, Tmpfs, Kernel, ActiveCache, InactiveCache policy.Bytes
}

func (m Memory) cache() policy.Bytes { return m.ActiveCache + m.InactiveCache }

func (m Memory) total() policy.Bytes { return m.Anonymous + m.Tmpfs + m.Kernel + m.cache() }

// hold sets what a group with no children holds.
func (g *cgroup) hold(next Memory) {
	old := g.held
	for ; g != nil; g = g.parent {
		g.held.Anonymous += next.Anonymous - old.Anonymous
		g.held.Tmpfs += next.Tmpfs - old.Tmpfs
		g.held.Kernel += next.Kernel - old.Kernel
		g.held.ActiveCache += next.ActiveCache - old.ActiveCache
		g.held.InactiveCache += next.InactiveCache - old.InactiveCache
	}
}

// Hold sets what the pod's container holds. Past a hard limit cache is dropped, and then pods are killed.
// A killed pod stays listed, and Hold and Burn start it again.
func (p *Pod) Hold(memory Memory) {
	n := p.node
	n.lock()
	defer n.unlock()
	if p.container == nil {
		return
	}
	before := p.container.held
	p.container.hold(memory)
	if memory.total() > before.total() {
		n.charge(p, max(0, memory.Tmpfs-before.Tmpfs))
	}
	n.findAboveHigh()
}

// Held is what is left after reclaim and kills.
func (p *Pod) Held() Memory {
	p.node.lock()
	defer p.node.unlock()
	if p.container == nil {
		return Memory{}
	}
	return p.container.held
}

// HostHold sets the memory that is held outside the pods. The host's processes are never killed.
func (n *Node) HostHold(bytes policy.Bytes) {
	n.lock()
	defer n.unlock()
	n.system.hold(Memory{Anonymous: bytes})
	n.makeRoom(n.root)
	n.findAboveHigh()
}

// charge brings every group above a pod that has grown back within its limits.
func (n *Node) charge(p *Pod, newTmpfs policy.Bytes) {
	kills := p.kills
	for g := n.firstLimitHit(p.container); g != nil; g = n.firstLimitHit(p.container) {
		n.countEvent(g, maxEvent, 1)
		for _, listener := range g.reclaimListeners {
			signal(listener)
		}
		if n.makeRoom(g) {
			continue
		}
		// Only tmpfs is left, and the pod dies writing what does not fit.
		held := p.container.held
		held.Tmpfs -= min(newTmpfs, n.excess(g))
		p.container.hold(held)
		if p.kills == kills {
			n.kill(p)
		}
		break
	}
	for g := p.container; g != nil; g = g.parent {
		if g.held.total() > g.memoryHigh {
			n.countEvent(g, highEvent, 1)
			n.reclaim(g, g.memoryHigh)
		}
	}
}

func (n *Node) hardLimit(g *cgroup) policy.Bytes {
	if g == n.root {
		return n.options.Memory
	}
	return g.memoryMax
}

func (n *Node) excess(g *cgroup) policy.Bytes { return g.held.total() - n.hardLimit(g) }

// firstLimitHit returns the group whose limit gradual growth would have reached first, or nil.
func (n *Node) firstLimitHit(g *cgroup) (hit *cgroup) {
	var most policy.Bytes
	for ; g != nil; g = g.parent {
		if excess := n.excess(g); excess > most {
			most = excess
			hit = g
		}
	}
	return hit
}

// reclaim drops cache, the inactive first, until the group is within a limit or has none left.
func (n *Node) reclaim(g *cgroup, limit policy.Bytes) {
	drop := func(from func(*Memory) *policy.Bytes) {
		for _, pod := range n.pods {
			if excess := g.held.total() - limit; excess > 0 && pod.container.isWithin(g) {
				held := pod.container.held
				cache := from(&held)
				*cache -= min(*cache, excess)
				pod.container.hold(held)
			}
		}
	}
	drop(func(m *Memory) *policy.Bytes { return &m.InactiveCache })
	drop(func(m *Memory) *policy.Bytes { return &m.ActiveCache })
}

// makeRoom reports whether reclaim and kills brought the group within its hard limit.
func (n *Node) makeRoom(g *cgroup) bool {
	n.reclaim(g, n.hardLimit(g))
	for n.excess(g) > 0 {
		// When the whole machine runs out, no cgroup has: only the kill is counted.
		if g != n.root {
			n.countEvent(g, oomEvent, 1)
			g.walk(func(inside *cgroup) { inside.oomSignals++ })
		}
		victim := n.oomVictim(g)
		if victim == nil {
			return false
		}
		n.kill(victim)
	}
	return true
}

// oomVictim scores by size, plus the pod's oom_score_adj in thousandths of the limit.
func (n *Node) oomVictim(g *cgroup) (victim *Pod) {
	var highest policy.Bytes
	for _, pod := range n.pods {
		if !pod.container.isWithin(g) {
			continue
		}
		size := pod.container.held.Anonymous + pod.container.held.Kernel
		score := size + n.hardLimit(g)/1000*policy.Bytes(pod.oomScoreAdjustment())
		if size > 0 && (victim == nil || score > highest) {
			victim = pod
			highest = score
		}
	}
	return victim
}

func (n *Node) kill(p *Pod) {
	held := p.container.held
	held.Anonymous = 0
	held.Kernel = 0
	p.container.hold(held)
	p.demand = 0
	p.kills++
	n.staleSince = n.now
	// The kill is counted where the victim was, whichever limit was hit.
	n.countEvent(p.container, killEvent, 1)
}

type memoryEvent int

const (
	highEvent memoryEvent = iota
	maxEvent
	oomEvent
	killEvent
	eventKinds
)

type memoryEvents [eventKinds]int64

func (e memoryEvents) String() string {
	return fmt.Sprintf("low 0\nhigh %d\nmax %d\noom %d\noom_kill %d\noom_group_kill 0", e[highEvent], e[maxEvent], e[oomEvent], e[killEvent])
}

func (n *Node) countEvent(g *cgroup, event memoryEvent, count int64) {
	g.localEvents[event] += count
	if !n.options.V2 || g == n.root {
		return
	}
	n.notifyFile(g, "memory.events.local")
	for ; g != n.root; g = g.parent {
		g.events[event] += count
		n.notifyFile(g, "memory.events")
	}
}

// highEventPause is how often a group that stays above memory.high counts an event.
const highEventPause = 100 * time.Millisecond

func (n *Node) findAboveHigh() {
	n.aboveHigh = nil
	n.root.walk(func(g *cgroup) {
		if g.held.total() <= g.memoryHigh {
			g.highCountedAt = time.Time{}
			return
		}
		if g.highCountedAt.IsZero() {
			g.highCountedAt = n.now
		}
		n.aboveHigh = append(n.aboveHigh, g)
	})
}

func (n *Node) countHighEvents() {
	for _, g := range n.aboveHigh {
		if count := n.now.Sub(g.highCountedAt) / highEventPause; count > 0 {
			g.highCountedAt = g.highCountedAt.Add(count * highEventPause)
			n.countEvent(g, highEvent, int64(count))
		}
	}
}
