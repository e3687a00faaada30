package cgroupfs

import (
	"os"
	"path/filepath"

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

// Restore undoes what the record in runDir lists, and returns for how many cgroups it had an entry.
func Restore(kernel Kernel, runDir string, scope Scope) (groups int, err error) {
	var found journal
	if err := found.load(runDir); err != nil || found.header.Layout == nil {
		return 0, err
	}
	layout := found.header.Layout
	layout.kernel = kernel
	// One pass is all, so news of the tree is dropped.
	t, _, err := Open(layout, Options{RunDir: runDir, Checkpoint: found.header.Checkpoint, Post: func(func()) {}})
	if err != nil {
		return 0, err
	}
	defer t.Close()
	t.walk(func(g *group) {
		if g.adopted {
			groups++
		}
		g.weight = weightWait{}
		if scope == RestoreAll {
			g.record.Want = nil
		}
	})
	if scope == RestoreIdle || (scope == RestoreSuppression && !t.Suppressing()) {
		return groups, t.stopIdle()
	}
	t.assigned, err = topology.ReadAssignments(t.options.Checkpoint)
	if err != nil {
		return 0, err
	}
	if err := t.Release(); err != nil || scope != RestoreAll {
		return groups, err
	}
	return groups, os.Remove(filepath.Join(runDir, journalFile))
}
