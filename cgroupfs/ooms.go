package cgroupfs

import (
	"slices"
	"time"
)

// Cgroup v1 keeps no count of a group's kills that outlasts its containers. It signals a descriptor instead, whenever
// the group or one above it runs out of memory, and once more some time after the group's removal.

// oomCount counts how often one group has run out of memory at its own limit.
type oomCount struct {
	dir     Dir
	counter Counter

	heard, own   int64
	parentBefore int64 // what the parent had heard when this count began
	goneAt       time.Time
}

func newOOMCount(dir Dir, parent Counter) (*oomCount, error) {
	counter, err := dir.layout.kernel.CountOOMs(dir.in(memoryController))
	if err != nil {
		return nil, err
	}
	return &oomCount{dir: dir, counter: counter, parentBefore: parent.Total()}, nil
}

// listen leaves out the signal of the group's removal.
func (c *oomCount) listen() {
	total := c.counter.Total()
	if total > c.heard && !c.dir.exists(memoryController) {
		total--
	}
	c.heard = total
}

func (c *oomCount) subtract(parentHeard int64) {
	c.own = max(c.own, c.heard-(parentHeard-c.parentBefore))
}

// podOOMs counts for a pod and for each of its containers.
type podOOMs struct {
	root       Counter
	pod        *oomCount // nil until first read
	containers map[string]*oomCount
	ended      int64 // the kills of containers that have gone
}

// removalDelay is ample for the signal of a removal.
const removalDelay = 2 * time.Second

func (p *podOOMs) read(dir Dir) (MemoryEvents, error) {
	if p.pod == nil {
		count, err := newOOMCount(dir, p.root)
		if err != nil {
			return MemoryEvents{}, err
		}
		p.pod = count
		p.containers = map[string]*oomCount{}
	}
	// The kernel signals from the top down. Listening from the bottom up, no group has heard what its parent has not.
	for _, container := range p.containers {
		container.listen()
	}
	p.pod.listen()
	p.pod.subtract(p.root.Total())

	events := MemoryEvents{Kills: p.pod.own, ContainerKills: p.ended}
	for _, container := range p.containers {
		container.subtract(p.pod.heard)
		events.ContainerKills += container.own
	}
	p.followContainers(dir)
	return events, nil
}

func (p *podOOMs) followContainers(pod Dir) {
	names := pod.subgroups(memoryController)
	for name, container := range p.containers {
		switch {
		case slices.Contains(names, name):
		case container.goneAt.IsZero():
			container.goneAt = time.Now()
		case time.Since(container.goneAt) > removalDelay:
			p.ended += container.own
			container.counter.Close()
			delete(p.containers, name)
		}
	}
	for _, name := range names {
		if p.containers[name] != nil {
			continue
		}
		if count, err := newOOMCount(pod.child(name), p.pod.counter); err == nil {
			p.containers[name] = count
		}
	}
}

func (p *podOOMs) close() {
	if p.pod != nil {
		p.pod.counter.Close()
	}
	for _, container := range p.containers {
		container.counter.Close()
	}
}

// noCounter stands in where there is nothing to count with.
type noCounter struct{}

func (noCounter) Total() int64 { return 0 }
func (noCounter) Close()       {}
