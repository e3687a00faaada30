package daemon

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
