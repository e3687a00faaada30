package cgroupfs

import (
	"time"

	"github.com/ebbd/ebbd/policy"
)

// While a cgroup is being made, two writes of ebbd's would fail the start of a pod or a container on v1:
//   - runc and kubelet read cpu.shares back after they write it, and give up if it differs.
//   - The runtime shortens the period to kubelet's. A quota that is there already would then exceed the pod's.
//
// So these wait, however long it takes, until the maker has finished: kubelet once the pod has a container's cgroup,
// and the runtime once it has made the container. The pod's own quota holds meanwhile.
//
// An update of a running container takes the same steps, and nothing shows when it is over. It gets a pause. If that
// is too short the update fails, the container runs on, and kubelet tries again.
const (
	// Long enough for a writer to read its value back.
	pauseAfterWeight = 5 * time.Millisecond
	// When systemd rewrites a container's weight and quota together, runc's own writes may be about to follow.
	pauseAfterUpdate = 100 * time.Millisecond
)

// turn says when it is ebbd's turn to write to a group.
type turn struct {
	made    bool
	quietAt time.Time
	timer   *time.Timer
	waiting bool // a write has been put off
}

// noteWrite takes in a write to one of the group's files.
func (w *turn) noteWrite(k knob, level level) {
	var quiet time.Time
	switch {
	case k == weightKnob:
		quiet = time.Now().Add(pauseAfterWeight)
	case k == quotaKnob && level == containerLevel && w.waiting:
		quiet = time.Now().Add(pauseAfterUpdate)
	}
	if quiet.After(w.quietAt) {
		w.quietAt = quiet
	}
}

// needsTurn reports whether a write could get in the way of the group's maker. An undo writes the maker's own value.
func (t *Tree) needsTurn(f *file, found content) bool {
	switch {
	case f.undoing:
		return false
	case f.group.unit:
		return !f.group.turn.made
	case f.knob == weightKnob:
		// On v2, the weight that the runtime gives a container shows which scale it uses.
		return !t.layout.V2 || f.group.level == containerLevel
	case f.knob == burstKnob:
		// The runtime may lower the quota that systemd has rounded up.
		return f.group.level >= containerLevel && f.aim.number > found.number
	case f.knob == quotaKnob:
		return !t.layout.V2 && f.group.level >= containerLevel && found.number == policy.Unlimited
	default:
		return false
	}
}

// awaitTurn reports whether a write has to wait. If so, the group is written again when its turn has come.
func (t *Tree) awaitTurn(g *group) bool {
	if g.level == innerLevel {
		g = g.parent
	}
	w := &g.turn
	pause := time.Until(w.quietAt)
	if w.made && (pause <= 0 || t.layout.V2) {
		return false
	}
	w.waiting = true
	switch {
	case !w.made:
	case w.timer == nil:
		w.timer = time.AfterFunc(pause, func() {
			t.post(func() { t.takeTurn(g) })
		})
	default:
		w.timer.Reset(pause)
	}
	return true
}

func (t *Tree) takeTurn(g *group) {
	if g.turn.waiting && g.inode != 0 {
		g.turn.waiting = false
		t.syncAll(g, everyFile)
	}
}

// noteMade is for when the group's maker has finished with it.
func (t *Tree) noteMade(g *group) {
	if g.turn.made {
		return
	}
	g.turn.made = true
	g.turn.quietAt = time.Time{}
	if t.learnScale(g) {
		t.syncAll(g.parent, changedFiles)
	}
	t.takeTurn(g)
}

// ContainerStarted names a container as NameContainer does, and says that the runtime has made it.
func (t *Tree) ContainerStarted(id, name string) {
	if g := t.containers[id]; g != nil {
		t.NameContainer(id, name)
		t.noteMade(g)
	}
}
