package cgroupfs

import (
	"errors"
	"time"

	"golang.org/x/sys/unix"
)

// Counters count since the tree was opened.
type Counters struct {
	Writes    uint64 `json:"writes"`
	Repairs   uint64 `json:"repairs"` // writes that undid another writer's change
	Errors    uint64 `json:"errors"`
	Overflows uint64 `json:"overflows"` // of inotify's queue
	Watches   int    `json:"watches"`   // held now
}

// Failure is a file that does not hold its planned value.
type Failure struct {
	UID string // of the pod, or empty for a root
	Err error

	harmless bool // nothing runs in the group
	retryAt  time.Time
	delay    time.Duration
}

const (
	minRetry = 50 * time.Millisecond
	maxRetry = time.Minute
	// For what mends itself as the pod goes on: it starts, or gives memory back.
	maxPassingRetry = time.Second
	// Two programs that repair one file would otherwise spin.
	maxWritesPerSecond = 100
)

var errContested = errors.New("another program keeps changing it")

// Counters returns the counts.
func (t *Tree) Counters() Counters {
	t.counters.Watches = len(t.watches.groups)
	return t.counters
}

// Failures lists the files that have failed more than in passing.
func (t *Tree) Failures() []Failure {
	var failures []Failure
	for _, failure := range t.failures {
		if failure.delay > 4*minRetry && !failure.harmless {
			failures = append(failures, *failure)
		}
	}
	return failures
}

// Retry tries the failed files again whose pause is over, and the undo record.
func (t *Tree) Retry() {
	if t.journal.failure != nil {
		t.save(t.node)
	}
	for f := range t.failures {
		if !t.pausing(f) {
			t.repair(f)
		}
	}
}

func (t *Tree) pausing(f *file) bool {
	failure := t.failures[f]
	return failure != nil && time.Now().Before(failure.retryAt)
}

func (t *Tree) retryNow(f *file) {
	if failure := t.failures[f]; failure != nil {
		failure.retryAt = time.Time{}
	}
}

// retrySoon ends the pauses in a subtree.
func (t *Tree) retrySoon(top *group) {
	top.walk(func(g *group) {
		for _, f := range g.files {
			t.retryNow(f)
		}
	})
}

// writeRate counts a file's writes in the current second.
type writeRate struct {
	second int64
	writes int
}

func (r *writeRate) allow() bool {
	if now := time.Now().Unix(); now != r.second {
		*r = writeRate{second: now}
	}
	r.writes++
	return r.writes <= maxWritesPerSecond
}

func (t *Tree) countWrite(f *file) {
	t.counters.Writes++
	if f.held {
		t.counters.Repairs++
	}
}

// settle notes how a read or a write of the file ended.
func (t *Tree) settle(f *file, err error) error {
	if err != nil && !f.moot(err) {
		return t.fail(f, err)
	}
	f.held = err == nil
	delete(t.failures, f)
	if f.undoing {
		delete(f.group.record.Undo, f.setting)
		f.group.unsaved = true
		f.aimed = false
		t.save(f.group)
	}
	return nil
}

// moot reports whether an error leaves nothing to do. A missing file does not, while its group is there and needs it.
// crun gives its inner group controllers last of all, and the tree hears of that.
func (f *file) moot(err error) bool {
	spec := &knobs[f.knob]
	if spec.perDevice {
		// ENODEV says that the disk has gone. On v1 a group's I/O files come later than the group, and unannounced.
		return errors.Is(err, unix.ENODEV) || (missing(err) && (f.undoing || !f.group.dir.exists(cpuController)))
	}
	return missing(err) && (f.undoing || f.group.level == innerLevel || !f.group.dir.exists(spec.controller))
}

// fail keeps the error, and sets the time of the next try.
func (t *Tree) fail(f *file, err error) error {
	failure := t.failures[f]
	if failure == nil {
		failure = &Failure{UID: f.group.podGroup().id}
		t.failures[f] = failure
	}
	failure.Err = err
	// On v2 a pod can lack a controller until its first container starts, and after its last has ended.
	failure.harmless = missing(err) && !f.group.dir.hasTasks()

	longest := maxRetry
	if failure.harmless || errors.Is(err, ErrOverLimit) {
		longest = maxPassingRetry
	} else {
		t.counters.Errors++
	}
	failure.delay = min(max(2*failure.delay, minRetry), longest)
	failure.retryAt = time.Now().Add(failure.delay)
	return err
}
