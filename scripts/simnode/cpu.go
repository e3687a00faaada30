package simnode

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// meter is a total that grows at a steady rate for each second, so that time passes at no cost.
type meter struct {
	total, rate float64
	since       time.Time
}

func (m meter) at(now time.Time) float64 {
	if m.rate == 0 {
		return m.total
	}
	return m.total + m.rate*now.Sub(m.since).Seconds()
}

func (m *meter) setRate(now time.Time, rate float64) {
	if rate != m.rate {
		*m = meter{total: m.at(now), rate: rate, since: now}
	}
}

// Burn sets how much CPU the pod's container would use if nothing held it back.
func (p *Pod) Burn(demand policy.Millicores) {
	p.node.lock()
	defer p.node.unlock()
	p.demand = demand
	p.node.staleSince = p.node.now
}

// HostBurn sets how much CPU is used outside the pods.
func (n *Node) HostBurn(demand policy.Millicores) {
	n.lock()
	defer n.unlock()
	n.hostDemand = demand
	n.staleSince = n.now
}

// claim is a busy pod's part of the machine. Each limit that the pod is under trims it in turn.
type claim struct {
	pod     *Pod
	cpus    float64
	allowed topology.CPUSet
}

func inCPUs(m policy.Millicores) float64 { return float64(m) / float64(policy.OneCPU) }

// shareCPU sets the rates at which every counter of CPU time has grown since a change.
func (n *Node) shareCPU(since time.Time) {
	var claims []*claim
	for _, pod := range n.pods {
		if pod.demand > 0 && pod.container != nil {
			allowed := n.effectiveCPUs(pod.container)
			claims = append(claims, &claim{pod: pod, cpus: min(inCPUs(pod.demand), float64(allowed.Len())), allowed: allowed})
		}
	}
	under := map[*cgroup][]*claim{}
	for _, c := range claims {
		for g := c.pod.container; g != nil; g = g.parent {
			under[g] = append(under[g], c)
		}
	}
	wanted := map[*cgroup]float64{}
	applyQuotas(n.root, under, wanted)
	sets := cpusetsOf(claims)
	for _, set := range sets {
		confined := slices.DeleteFunc(slices.Clone(claims), func(c *claim) bool { return !isSubset(c.allowed, set) })
		trim(confined, float64(set.Len()))
	}
	host := min(inCPUs(n.hostDemand), float64(n.options.CPUs))
	trim(claims, float64(n.options.CPUs)-host)

	n.root.walk(func(g *cgroup) {
		used := sum(under[g])
		if n.system.isWithin(g) {
			used += host
		}
		g.setCPURates(since, used, wanted[g])
	})
	n.spreadOverCPUs(since, claims, sets, host)
}

// applyQuotas works from the inside out, and notes what was wanted of each group.
func applyQuotas(g *cgroup, under map[*cgroup][]*claim, wanted map[*cgroup]float64) {
	claims := under[g]
	if len(claims) == 0 {
		return
	}
	for _, child := range g.children {
		applyQuotas(child, under, wanted)
	}
	if g.bandwidth.limited() {
		wanted[g] = sum(claims)
		trim(claims, g.bandwidth.cpus())
	}
}

// cpusetsOf returns the smallest first.
func cpusetsOf(claims []*claim) []topology.CPUSet {
	sets := map[topology.CPUSet]bool{}
	for _, c := range claims {
		sets[c.allowed] = true
	}
	return slices.SortedFunc(maps.Keys(sets), func(a, b topology.CPUSet) int {
		return cmp.Or(cmp.Compare(a.Len(), b.Len()), cmp.Compare(a.String(), b.String()))
	})
}

func sum(claims []*claim) (cpus float64) {
	for _, c := range claims {
		cpus += c.cpus
	}
	return cpus
}

// trim fits claims into some room. Pods outside BestEffort are served first.
func trim(claims []*claim, room float64) {
	if sum(claims) <= room {
		return
	}
	var first, last []*claim
	for _, c := range claims {
		if c.pod.tier == bestEffort {
			last = append(last, c)
		} else {
			first = append(first, c)
		}
	}
	trimByWeight(first, room)
	trimByWeight(last, max(0, room-sum(first)))
}

// trimByWeight settles the most modest claims first, so that what they leave goes to the others.
func trimByWeight(claims []*claim, room float64) {
	weight := func(c *claim) float64 { return float64(c.pod.group.weight) }
	slices.SortStableFunc(claims, func(a, b *claim) int { return cmp.Compare(a.cpus/weight(a), b.cpus/weight(b)) })
	var weights float64
	for _, c := range claims {
		weights += weight(c)
	}
	for _, c := range claims {
		c.cpus = min(c.cpus, max(0, room)*weight(c)/weights)
		room -= c.cpus
		weights -= weight(c)
	}
}

func (g *cgroup) setCPURates(since time.Time, used, wanted float64) {
	const rounding = 1e-9
	var periods, throttledPeriods, throttledTime float64
	if g.bandwidth.limited() && used > 0 {
		periods = microsPerSecond / float64(g.bandwidth.period)
	}
	// A group that something else holds below its quota does not run out.
	if quota := g.bandwidth.cpus(); wanted > quota+rounding && used > quota-rounding {
		throttledPeriods = periods
		throttledTime = wanted - quota
	}
	g.used.setRate(since, used)
	g.periods.setRate(since, periods)
	g.throttledPeriods.setRate(since, throttledPeriods)
	g.throttledTime.setRate(since, throttledTime)
}

// spreadOverCPUs places the most confined work first, and the rest where there is room, as the scheduler would.
func (n *Node) spreadOverCPUs(since time.Time, claims []*claim, sets []topology.CPUSet, host float64) {
	busy := make([]float64, n.options.CPUs)
	place := func(set topology.CPUSet, cpus float64) {
		var room float64
		for id := range set.All() {
			room += 1 - busy[id]
		}
		if room <= 0 {
			return
		}
		for id := range set.All() {
			busy[id] += (1 - busy[id]) * min(1, cpus/room)
		}
	}
	load := map[topology.CPUSet]float64{}
	for _, c := range claims {
		load[c.allowed] += c.cpus
	}
	for _, set := range sets {
		place(set, load[set])
	}
	place(n.online, host)
	for id, rate := range busy {
		n.perCPU[id].setRate(since, rate)
	}
}
