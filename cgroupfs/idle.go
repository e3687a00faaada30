package cgroupfs

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// Batch's priority is set on its threads. The cgroups' own flag, cpu.idle, does the same, but makes the kernel refuse
// kubelet's writes of the weight, and on the BestEffort root it would take critical pods along.

// undoPasses outlasts threads that are born with the policy while it is being taken from their parents.
const undoPasses = 8

// SetIdle gives each of a pod's threads the policy SCHED_IDLE, or takes it away if ebbd has given it.
func (t *Tree) SetIdle(uid string, idle bool) error {
	g := t.pods[uid]
	switch {
	case g == nil:
		return nil
	case !idle:
		return t.undoIdle(g)
	case t.mode != enforcing:
		return nil
	}
	t.recordIdle(g, true)
	_, err := g.dir.setIdle(true)
	return err
}

// ReleasePriorities undoes SetIdle and WeighHost, and clears a cpu.idle that an earlier agent left.
func (t *Tree) ReleasePriorities() error {
	errs := []error{t.WeighHost(1), t.undoIdle(t.node)}
	for _, g := range t.pods {
		errs = append(errs, t.undoIdle(g))
	}
	return errors.Join(errs...)
}

func (t *Tree) undoIdle(g *group) (err error) {
	switch {
	case !g.record.Idle:
		return nil
	case g.level == rootLevel:
		err = g.dir.clearIdleFlag()
	default:
		for pass, changed := 0, true; pass < undoPasses && changed && err == nil; pass++ {
			changed, err = g.dir.setIdle(false)
		}
	}
	t.recordIdle(g, err != nil)
	return err
}

func (t *Tree) recordIdle(g *group, idle bool) {
	if g.record.Idle != idle {
		g.record.Idle = idle
		g.unsaved = true
		t.save(g)
	}
}

// setIdle goes through the group and all inside it. It returns the first error.
func (d Dir) setIdle(idle bool) (changed bool, first error) {
	threads, _ := d.read(cpuController, d.layout.byVersion("tasks", "cgroup.threads")) // a group that has gone has none
	for field := range strings.FieldsSeq(threads) {
		// A thread from another PID namespace shows as 0, which to the kernel would mean ebbd itself.
		if id, _ := strconv.Atoi(field); id > 0 {
			did, err := d.layout.kernel.SetIdle(id, idle)
			changed = changed || did
			if err != nil && first == nil {
				first = fmt.Errorf("set the policy of thread %d in %s: %w", id, d, err)
			}
		}
	}
	for _, name := range d.subgroups(cpuController) {
		did, err := d.child(name).setIdle(idle)
		changed = changed || did
		first = cmp.Or(first, err)
	}
	return changed, first
}

// clearIdleFlag also restores kubelet's weight, because clearing the flag resets it to the default.
func (d Dir) clearIdleFlag() error {
	const file = "cpu.idle"
	if flag, _ := d.read(cpuController, file); flag != "1" {
		return nil
	}
	if err := d.write(cpuController, file, "0"); err != nil {
		return err
	}
	return d.set(setting{knob: weightKnob}, content{value: number(policy.MinShares)})
}
