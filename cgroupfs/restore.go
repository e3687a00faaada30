package cgroupfs

import (
	"errors"
	"slices"

	"github.com/ebbd/ebbd/topology"
)

// Scope says how much Restore undoes.
type Scope string

// The scopes, each of which includes the one before.
const (
	RestoreIdle        Scope = "idle"
	RestoreSuppression Scope = "suppression"
	RestoreAll         Scope = "all"
)

// ErrNoRecord means that no ebbd has written here since the last boot or restore, unless its record was removed.
var ErrNoRecord = errors.New("there is no undo record")

// OnePass returns the options for a tree that is used once and then closed, so that its news is dropped.
func OnePass(runDir, checkpoint string, units []string) Options {
	return Options{RunDir: runDir, Checkpoint: checkpoint, Units: units, Post: func(func()) {}}
}

// Recorded returns the tree that the record in runDir is about, and the options for one pass over it. Any error but
// ErrNoRecord means that the record is too damaged to say.
func Recorded(kernel Kernel, runDir string) (*Layout, Options, error) {
	found := loadJournal(runDir)
	switch {
	case found.header.Layout != nil:
		found.header.Layout.kernel = kernel
		return found.header.Layout, OnePass(runDir, found.header.Checkpoint, found.header.Units), nil
	case found.damage != nil:
		return nil, Options{}, found.damage
	default:
		return nil, Options{}, ErrNoRecord
	}
}

// Restore undoes what the record lists, and returns how many cgroups it changed.
func (t *Tree) Restore(scope Scope) (groups int, err error) {
	if scope == RestoreIdle || (scope == RestoreSuppression && !t.Suppressing()) {
		return 0, errors.Join(t.ReleasePriorities(), t.clearOwnBursts())
	}
	if scope == RestoreAll {
		if t.Unchecked() {
			t.checkPods()
		}
		t.walk(func(g *group) { g.record.Want = nil })
	}
	t.assigned, err = topology.ReadAssignments(t.options.Checkpoint)
	if err != nil {
		return 0, err
	}
	err = t.Release()
	t.walk(func(g *group) {
		if slices.ContainsFunc(g.files, func(f *file) bool { return f.rate.writes > 0 }) {
			groups++
		}
	})
	if err != nil || scope != RestoreAll || t.Unchecked() {
		return groups, err
	}
	return groups, t.journal.remove()
}
