package daemon

import "time"

// The limits that an earlier agent left can be put right only once the pods' specs have come.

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
