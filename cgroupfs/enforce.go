package cgroupfs

import (
	"errors"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// ErrStillWriting means that a release has to be repeated once a worker has finished its write.
var ErrStillWriting = errors.New("a limit is still being written")

// Enforce starts writing. If the last agent here was not ebbd, what it left under BestEffort goes back to kubelet's
// values, and with clearBursts so does every pod's burst allowance.
func (t *Tree) Enforce(clearBursts bool) {
	if !t.Suppressing() {
		t.Inherit()
		if clearBursts && !t.layout.NoPods {
			t.layout.Pods().clearBursts()
		}
	}
	t.mode = enforcing
	_ = t.undoIdle(t.node) // it stays in the record, for a release to report
	for _, root := range t.roots {
		t.syncAll(root, everyFile)
	}
}

// Suppressing reports whether this process, or an earlier one, has restrictions in force.
func (t *Tree) Suppressing() bool { return t.node.record.Suppressed }

// Release lifts every restriction and stops writing. Batch pods keep their own limits.
func (t *Tree) Release() error {
	errs := []error{t.ReleasePriorities()}
	t.mode = releasing
	clear(t.failures)
	t.walk(dropWatched)
	for _, g := range t.pods {
		g.restriction = policy.Unrestricted()
	}
	for _, root := range t.roots {
		t.syncAll(root, everyFile)
	}
	t.mode = watching

	if t.inFlight > 0 {
		errs = append(errs, ErrStillWriting)
	}
	for _, failure := range t.failures {
		if !failure.harmless {
			errs = append(errs, failure.Err)
		}
	}
	clear(t.failures)
	err := errors.Join(errs...)

	root := t.node
	root.record.Suppressed = err != nil
	root.record.CPUs = topology.CPUSet{}
	root.unsaved = true
	t.save(root)
	return err
}

// dropWatched drops the values of a group's own that must not outlast ebbd: a burst, and a unit's weight.
func dropWatched(g *group) {
	for s := range g.record.Want {
		if s.knob == burstKnob || g.unit {
			g.dropOwn(s)
		}
	}
}

// DropQuotas makes the next Release lift batch pods' own quotas too. On v1 they would keep another agent from
// setting its cap.
func (t *Tree) DropQuotas() {
	t.node.walk(func(g *group) { g.dropOwn(setting{knob: quotaKnob}) })
}
