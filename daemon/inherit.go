package daemon

import (
	"slices"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
)

// The limits that an earlier agent left can be put right only once the pods' specs have come.

// releaseFormerUnits lifts what an earlier process put in force, if it took units for batch that no longer are. The new
// tree would not look at those.
func (d *Daemon) releaseFormerUnits(patterns []string) {
	layout, recorded, err := cgroupfs.Recorded(d.environment.Kernel, d.options.RunDir)
	dropped := func(pattern string) bool { return !slices.Contains(patterns, pattern) }
	if err != nil || d.options.DryRun || !slices.ContainsFunc(recorded.Units, dropped) {
		return
	}
	tree, _ := cgroupfs.Open(layout, recorded)
	defer tree.Close()
	if _, err := tree.Restore(cgroupfs.RestoreSuppression); err != nil {
		d.options.Log.Error().Err(err).Msg("a unit that is no longer batch may still be restricted")
	}
}

// mendRecord finishes rebuilding an undo record that was lost.
func (m *managing) mendRecord() {
	d := m.d
	if m.tree.Unchecked() && d.list.Known && !d.options.DryRun {
		m.tree.Check()
		if !d.enforcing {
			m.releasing = m.newEnforcers()
		}
	}
}

// mendRecordToStop is for a stop that comes before the first pod list, without which a share would stay in force.
func (m *managing) mendRecordToStop() {
	const patience = 3 * time.Second
	d := m.d
	timeout := time.After(patience)
	for m.tree.Unchecked() && !d.list.Known {
		select {
		case update := <-d.api.podUpdates:
			d.takePods(update)
		case <-timeout:
			return
		}
	}
	m.mendRecord()
}

// endBursts is for the first whole list after a takeover. One always comes, because the connection is made anew.
func (m *managing) endBursts() {
	if !m.burstsLeft || !m.d.enforcing {
		return
	}
	m.burstsLeft = false
	if err := m.table.EndBursts(); err != nil {
		m.d.options.Log.Warn().Err(err).Msg("a quota that koordlet's burst raised could not be put back")
	}
}
