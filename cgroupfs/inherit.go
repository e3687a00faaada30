package cgroupfs

import (
	"errors"
	"slices"

	"github.com/ebbd/ebbd/policy"
)

// What the undo record does not list can still be in the files: another agent has run here, or the record was lost.
// This file makes it owed, by comparing the files with kubelet's values.

// Inherit lifts the cap and the cpusets that another agent may have left under BestEffort. Without a whole record it
// also lifts ebbd's own restrictions. A pod's weight, quota and memory limit may be its own, so they stay until Check.
func (t *Tree) Inherit() {
	root := t.node
	root.record.Suppressed = true
	root.unsaved = true
	if t.layout.NoPods {
		return
	}
	root.owe(setting{knob: quotaKnob})
	left := []setting{{knob: cpusKnob}}
	if !t.journal.whole {
		root.record.Idle = true
		root.record.Unchecked = len(t.pods) > 0
		t.oweDifferences(root, plainSettings)
		left = append(left, setting{knob: softKnob})
		root.walk(func(g *group) { t.oweDifferences(g, g.dir.foundCaps()) })
		t.journal.whole = true // from here on, Unchecked says what it lacks
	}
	root.walk(func(g *group) { t.oweDifferences(g, left) })
}

// Unchecked reports whether Check is still to be called.
func (t *Tree) Unchecked() bool { return t.node.record.Unchecked }

// Check finishes what Inherit began. Every listed pod must have its plan.
func (t *Tree) Check() {
	root := t.node
	root.record.Unchecked = false
	root.record.Suppressed = true // so that a release follows, even if there has been one
	root.unsaved = true
	t.checkPods()
	for _, root := range t.roots {
		t.syncAll(root, changedFiles)
	}
}

// checkPods needs no spec under BestEffort, where kubelet's values are the same for all.
func (t *Tree) checkPods() {
	for _, pod := range t.pods {
		if pod.tier == policy.BestEffort || (pod.plan != nil && pod.plan.Kind == policy.KindBatch) {
			pod.walk(func(g *group) { t.oweDifferences(g, slices.Concat(plainSettings, g.dir.foundCaps())) })
			t.recordIdle(pod, pod.record.Idle || pod.plan == nil || pod.plan.Kind.Suppressed())
		}
	}
}

func (t *Tree) oweDifferences(g *group, settings []setting) {
	for _, s := range settings {
		if t.layout.file(s.knob) == "" || !t.mayBeLeft(g, s) {
			continue
		}
		g.forgetLearned(s)
		if s.knob == cpusKnob || t.differs(g, s) {
			g.owe(s)
		}
	}
}

// mayBeLeft reports whether an agent writes this setting of this group, and kubelet's value for it is known.
func (t *Tree) mayBeLeft(g *group, s setting) bool {
	_, known := g.record.Stock[s]
	_, wanted := g.record.Want[s]
	// A pod can hold groups that are no containers, such as CRI-O's monitors.
	usual := g.tier == policy.BestEffort && (g.level != containerLevel || g.id != "")
	if g.unit || (g.level == rootLevel && g.parent != nil) {
		return false
	}
	switch s.knob {
	case weightKnob:
		return g.level == podLevel || (g.level == containerLevel && (wanted || usual))
	case cpusKnob:
		return g.level <= containerLevel && !t.HasExclusiveCPUs(g.podGroup().id)
	case softKnob:
		return g.level <= podLevel && (g.plan == nil || !g.plan.KubeletThrottles)
	case burstKnob:
		return false
	case ioWeightKnob, bfqWeightKnob:
		return g.level == rootLevel
	case readBytesKnob, writeBytesKnob, readOperationsKnob, writeOperationsKnob:
		return g.capsDisks()
	default:
		return known || usual
	}
}

// differs passes over a limit that is looser than kubelet's, because ebbd only tightens.
func (t *Tree) differs(g *group, s setting) bool {
	found, err := g.dir.get(s)
	stock := g.stockOf(s)
	if err != nil || t.layout.holds(s.knob, found, stock) {
		return false
	}
	return found.number < stock.number || (s.knob != quotaKnob && s.knob != memoryKnob)
}

// EndBurst puts a pod's quotas back at kubelet's, where koordlet's burst has left them higher.
func (t *Tree) EndBurst(uid string, quotas policy.KubeletQuotas) error {
	pod := t.pods[uid]
	if pod == nil {
		return nil
	}
	var errs []error
	for _, name := range pod.dir.subgroups(cpuController) {
		if quota, known := quotas.Containers[containerID(name)]; known {
			errs = append(errs, pod.dir.child(name).endBurst(quota))
		}
	}
	return errors.Join(append(errs, pod.dir.endBurst(quotas.Pod))...)
}

// endBurst leaves a group that has no quota at all, as koordlet's pinned pods have none.
func (d Dir) endBurst(quota policy.QuotaMicros) error {
	s := setting{knob: quotaKnob}
	found, err := d.get(s)
	if err == nil && found.number != policy.Unlimited && found.number-int64(policy.SystemdQuotaStep) >= int64(quota) {
		err = d.set(s, content{value: number(quota), periodMicros: found.periodMicros})
	}
	if missing(err) {
		return nil
	}
	return err
}
