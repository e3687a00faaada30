package cgroupfs

import (
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// want returns what a setting should hold: the group's own limit, tightened by its pod's restriction.
func (t *Tree) want(g *group, s setting) (want value, ours bool) {
	own, ours := g.record.Want[s]
	switch s.knob {
	case weightKnob:
		if ours {
			return g.onScale(own), true
		}
	case quotaKnob:
		return t.quota(g)
	case burstKnob:
		return g.burst()
	case cpusKnob:
		if cpus := t.restrictedCPUs(g); !ours && !cpus.IsZero() {
			return value{cpus: cpus}, true
		}
	case memoryKnob:
		return tighter(g, s, g.restriction.Bound.Hard)
	case softKnob:
		return tighter(g, s, g.restriction.Bound.Soft)
	case readBytesKnob, writeBytesKnob, readOperationsKnob, writeOperationsKnob:
		return tighter(g, s, g.diskCap(s))
	}
	return own, ours
}

// tighter puts a ceiling on a limit. One that equals kubelet's is not ebbd's, so that ebbd does not undo a resize
// that it has yet to hear of. Under BestEffort there are no resizes.
func tighter[T ~int64](g *group, s setting, ceiling T) (want value, ours bool) {
	_, hasOwn := g.record.Want[s]
	limit := min(g.record.Want.limit(s.knob), int64(ceiling))
	stock := g.stockOf(s).number
	if limit < stock || (hasOwn && (limit > stock || g.tier == policy.BestEffort)) {
		return number(limit), true
	}
	return value{}, false
}

// quota holds a pod to its share. On v2 the pod's own group is all there is to it.
func (t *Tree) quota(g *group) (want value, ours bool) {
	s := setting{knob: quotaKnob}
	pod := g.podGroup()
	ceiling := min(pod.restriction.Share.Quota(), policy.QuotaMicros(pod.record.Want.limit(quotaKnob)))
	_, inSpec := g.record.Stock[s]
	switch {
	case t.layout.V2 && g == pod:
		return tighter(g, s, ceiling)
	case t.layout.V2:
	case g == pod:
		// v1 would refuse the runtime's own quota for a container if it exceeded the pod's, and fail its start.
		want, ours = tighter(g, s, ceiling)
		if least := int64(pod.record.RuntimeQuota); ours && want.number < least {
			return number(least), least < g.stockOf(s).number
		}
		return want, ours
	case g.record.Want.limit(quotaKnob) != policy.Unlimited:
		// v1 refuses a quota above an ancestor's.
		return tighter(g, s, ceiling)
	case pod.record.RuntimeQuota > ceiling && inSpec:
		// The runtime's quota keeps the pod's up, so it falls to the containers' to hold the pod.
		return tighter(g, s, ceiling)
	}
	return tighter[int64](g, s, policy.Unlimited)
}

// restrictedCPUs narrows the pod on v2. On v1 it narrows only containers, because a narrowed parent makes the
// runtime's own cpuset writes fail, and with them the start of a pod.
func (t *Tree) restrictedCPUs(g *group) topology.CPUSet {
	narrowed := containerLevel
	if t.layout.V2 {
		narrowed = podLevel
	}
	pod := g.podGroup()
	// CPUs that kubelet gave to the pod alone are of no use to anyone else.
	if g.level != narrowed || t.HasExclusiveCPUs(pod.id) {
		return topology.CPUSet{}
	}
	return pod.restriction.CPUs
}

// undo returns what a setting goes back to once it is no longer ebbd's, if ebbd has written it.
func (t *Tree) undo(g *group, s setting) (stock value, owed bool) {
	stock, owed = g.record.Undo[s]
	switch {
	case owed && s.knob == cpusKnob:
		stock.cpus = t.stockCPUs(g)
	case owed && s.knob == weightKnob:
		stock = g.onScale(stock)
	}
	return stock, owed
}

// stockCPUs is not kept in the record, because kubelet's CPU manager keeps changing it.
func (t *Tree) stockCPUs(g *group) topology.CPUSet {
	switch {
	case g.level == containerLevel && t.HasExclusiveCPUs(g.parent.id):
		return t.assigned.ByPod[g.parent.id]
	case g.level == containerLevel && t.assigned.Static:
		return t.assigned.Shared
	case t.layout.V2:
		return topology.CPUSet{}
	default:
		inherited, _ := g.dir.parent().get(setting{knob: cpusKnob})
		return inherited.cpus
	}
}
