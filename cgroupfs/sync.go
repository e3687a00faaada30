package cgroupfs

import (
	"errors"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/policy"
)

// file is how far one setting of one group has been brought to its plan.
type file struct {
	group *group
	setting

	aim     value
	aimed   bool // aim is set
	undoing bool // aim is kubelet's value
	held    bool // the file has been seen to hold aim
	writing bool // a worker is writing
	rate    writeRate
}

// extent says which files a pass reads.
type extent uint8

const (
	changedFiles extent = iota // those whose wanted value is new
	everyFile
)

// syncAll writes a subtree in the order that v1 needs: quotas rise from the top down, and fall from the bottom up.
func (t *Tree) syncAll(top *group, extent extent) {
	if t.mode == watching {
		return
	}
	var falling []*file
	top.walk(func(g *group) {
		for _, s := range g.settings() {
			f, isNew := t.aim(g, s)
			if f == nil || (!isNew && extent == changedFiles) {
				continue
			}
			if err := t.sync(f, false); errors.Is(err, errPutOff) {
				falling = append(falling, f)
			}
		}
		// A new plan can change the record and no file.
		if g.unsaved {
			t.save(g)
		}
	})
	for _, f := range slices.Backward(falling) {
		_ = t.sync(f, true) // kept in t.failures
	}
}

// plainSettings are those that any group can have.
var plainSettings = func() (settings []setting) {
	for k := range knobCount {
		if !knobs[k].perDevice {
			settings = append(settings, setting{knob: k})
		}
	}
	return slices.Clip(settings)
}()

// settings lists what ebbd may have to write in the group.
func (g *group) settings() []setting {
	settings := append(plainSettings, g.diskSettings()...) //nolint:gocritic // it is clipped, so it is not changed
	for s := range g.record.Undo {
		if !slices.Contains(settings, s) {
			settings = append(settings, s)
		}
	}
	return settings
}

// aim works out what a setting should hold. It returns nil if ebbd has no business with it.
func (t *Tree) aim(g *group, s setting) (f *file, isNew bool) {
	if t.layout.file(s.knob) == "" {
		return nil, false
	}
	f = g.file(s)
	aim, ours := t.want(g, s)
	owed := false
	if !ours {
		aim, owed = t.undo(g, s)
	}
	if !ours && !owed {
		if f != nil {
			f.aimed = false
			delete(t.failures, f)
		}
		return nil, false
	}

	if f == nil {
		f = &file{group: g, setting: s}
		g.files = append(g.files, f)
	}
	if f.aimed && f.aim == aim && f.undoing == owed {
		return f, false
	}
	f.aim = aim
	f.aimed = true
	f.undoing = owed
	f.held = false
	t.retryNow(f)
	return f, true
}

// errPutOff means that a quota was not lowered, because those of the groups below have to fall first.
var errPutOff = errors.New("put off")

// sync compares one file with its aim and writes the difference.
func (t *Tree) sync(f *file, mayFall bool) error {
	if f.writing || t.pausing(f) {
		return nil
	}
	g := f.group
	t.watch(g, knobs[f.knob].controller.heardThrough())
	found, err := g.dir.get(f.setting)
	if err != nil {
		return t.settle(f, err)
	}
	if t.learnStock(f, found) {
		t.save(g)
		t.repair(f)
		return nil
	}
	holds := t.layout.holds(f.knob, found, f.aim)
	if !holds && t.needsTurn(f, found) && t.awaitTurn(g) {
		return nil
	}
	g.owe(f.setting)
	t.save(g)
	if holds {
		return t.settle(f, nil)
	}

	order := knobs[f.knob].order
	switch {
	case order == nested && !mayFall && f.aim.number < found.number:
		return errPutOff
	case !f.rate.allow():
		return t.fail(f, g.dir.naming(knobs[f.knob].controller, t.layout.file(f.knob), errContested))
	case order == inWorker && t.mayReclaim(f, found):
		t.startMemoryWrite(f)
		return nil
	case order == inTurn && t.mode != releasing:
		t.startCapWrite(f)
		return nil
	}
	err = g.dir.set(f.setting, content{value: f.aim, periodMicros: found.periodMicros})
	if err == nil {
		t.countWrite(f)
	}
	return t.settle(f, err)
}

// startWrite runs a write that may block in a worker.
func (t *Tree) startWrite(f *file, write func() error) {
	f.writing = true
	t.inFlight++
	aim := f.aim
	go func() {
		err := write()
		t.post(func() { t.finishWrite(f, aim, err) })
	}()
}

func (t *Tree) finishWrite(f *file, written value, err error) {
	t.inFlight--
	f.writing = false
	if f.group.inode == 0 {
		return
	}
	if err == nil {
		t.countWrite(f)
	}
	if f.aim == written && t.mode != watching {
		_ = t.settle(f, err) // kept in t.failures
	}
	// The plan or the file may have changed meanwhile.
	if f.aim != written || err == nil {
		t.repair(f)
	}
}

// repair brings one file back to the plan.
func (t *Tree) repair(f *file) {
	if t.mode == watching || f.group.inode == 0 {
		return
	}
	if current, _ := t.aim(f.group, f.setting); current == nil {
		return
	}
	err := t.sync(f, true)
	if knobs[f.knob].order == nested && errors.Is(err, unix.EINVAL) && !t.layout.V2 {
		// The quota of some other group in the pod is in the way.
		pod := f.group.podGroup()
		pod.walk(adoptQuota)
		t.retrySoon(pod)
		t.syncAll(pod, everyFile)
	}
}

// adoptQuota takes charge of a quota that another agent left on a container. Kubelet sets none under BestEffort.
func adoptQuota(g *group) {
	s := setting{knob: quotaKnob}
	if _, ours := g.record.Want[s]; ours || g.tier != policy.BestEffort || g.level != containerLevel {
		return
	}
	found, err := g.dir.get(s)
	if err != nil || found.number == policy.Unlimited {
		return
	}
	g.record.Want = g.record.Want.with(s, found.value)
	g.unsaved = true
}
