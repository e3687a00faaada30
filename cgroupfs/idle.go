package cgroupfs

import (
	"errors"

	"github.com/ebbd/ebbd/policy"
)

// While cpu.idle is set on the BestEffort root, the kernel refuses kubelet's write of that group's weight, and kubelet
// cannot start. So the flag has to be off for each such write.
//
// Without the gate, systemd clears the flag just before kubelet writes, and the keeper sets it again afterwards.
// With the gate, fanotify holds up every open of the weight file until the keeper has cleared the flag.

const (
	idleFile = "cpu.idle"

	// firstClearingSystemd is the first systemd that writes cpu.idle itself.
	firstClearingSystemd = 252
)

// HasIdle reports whether the kernel has cpu.idle, which came in Linux 5.15.
func (l *Layout) HasIdle() bool {
	_, err := l.BestEffort().read(cpuController, idleFile)
	return err == nil
}

// HasIdle is the layout's answer, as of when the tree was opened.
func (t *Tree) HasIdle() bool { return t.hasIdle }

// IdleNeedsGate reports whether nothing else would clear cpu.idle ahead of kubelet's writes.
func (l *Layout) IdleNeedsGate(systemdVersion int) bool {
	return !l.V2 || !l.Systemd() || systemdVersion < firstClearingSystemd
}

// KeepsIdle reports whether cpu.idle is being kept.
func (t *Tree) KeepsIdle() bool { return t.idle != nil }

// SetIdle starts or stops keeping cpu.idle set on the BestEffort root.
func (t *Tree) SetIdle(want, gated bool) error {
	want = want && t.mode == enforcing
	if want && t.idle != nil && t.idle.gated == gated && t.idle.failure.Load() == nil {
		return nil
	}
	if err := t.stopIdle(); err != nil || !want {
		return err
	}
	// Without a record or a sign that one is lacking, nothing would clear the flag after a crash.
	t.recordIdle(true)
	if err := t.RecordFailure(); err != nil && !t.journal.marked {
		return err
	}
	keeper, err := startIdleKeeper(t.bestEffort.dir, gated)
	t.idle = keeper
	return err
}

// stopIdle also clears a flag that an earlier process left. It returns why the keeper had failed, if it had.
func (t *Tree) stopIdle() (err error) {
	if t.idle != nil {
		err = t.idle.stop()
		t.idle = nil
	}
	if !t.bestEffort.record.Idle {
		return err
	}
	err = errors.Join(err, t.bestEffort.dir.clearIdle())
	t.recordIdle(err != nil)
	return err
}

func (t *Tree) recordIdle(set bool) {
	t.bestEffort.record.Idle = set
	t.bestEffort.unsaved = true
	t.save(t.bestEffort)
}

// clearIdle also restores kubelet's weight, because clearing the flag resets it to the default.
func (d Dir) clearIdle() error {
	if flag, _ := d.read(cpuController, idleFile); flag != "1" {
		return nil
	}
	if err := d.write(cpuController, idleFile, "0"); err != nil {
		return err
	}
	return d.write(cpuController, d.layout.file(weightKnob), d.layout.minWeight())
}

func (l *Layout) minWeight() string { return formatWeight(l, content{value: number(policy.MinShares)}) }
