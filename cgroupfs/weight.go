package cgroupfs

import "time"

// On v1, runc and kubelet read cpu.shares back after they write it, and fail if it differs. A container then does
// not start. So ebbd writes that one file only when neither of them can be between the two steps.
const (
	// A new pod's weight waits for its first container's cgroup, and a new container's for its start, or this long.
	weightAfterBirth = 2 * time.Second
	// Long enough for a writer to read its value back.
	weightAfterWrite = 5 * time.Millisecond
	// When systemd rewrites a container's weight and quota together, runc's own write may be about to follow.
	weightAfterUpdate = 100 * time.Millisecond
)

// weightWait says when a group's weight may be written.
type weightWait struct {
	born    time.Time // zero once the group's maker has finished with it
	quietAt time.Time
	timer   *time.Timer
	waiting *file // nil unless a write has been put off
}

// noteWrite takes in a write to one of the group's files.
func (w *weightWait) noteWrite(k knob, level level) {
	var quiet time.Time
	switch {
	case k == weightKnob:
		quiet = time.Now().Add(weightAfterWrite)
	case k == quotaKnob && level == containerLevel && w.waiting != nil:
		quiet = time.Now().Add(weightAfterUpdate)
	}
	if quiet.After(w.quietAt) {
		w.quietAt = quiet
	}
}

// mustWaitForReaders reports whether the write has to wait. If so, a timer will ask for it again.
func (t *Tree) mustWaitForReaders(f *file) bool {
	w := &f.group.weight
	wait := max(time.Until(w.quietAt), time.Until(w.born.Add(weightAfterBirth)))
	if wait <= 0 || t.layout.V2 {
		w.waiting = nil
		return false
	}
	w.waiting = f
	if w.timer == nil {
		w.timer = time.AfterFunc(wait, func() {
			t.post(func() { t.repair(f) })
		})
	} else {
		w.timer.Reset(wait)
	}
	return true
}

// finishBirth is for when the group's maker has finished with it.
func (t *Tree) finishBirth(g *group) {
	w := &g.weight
	if w.born.IsZero() {
		return
	}
	w.born = time.Time{}
	w.quietAt = time.Time{}
	if w.waiting != nil {
		t.repair(w.waiting)
	}
}

// ContainerStarted names a container as NameContainer does, and says that the runtime has started it.
func (t *Tree) ContainerStarted(id, name string) {
	if g := t.containers[id]; g != nil {
		t.finishBirth(g)
		t.NameContainer(id, name)
	}
}
