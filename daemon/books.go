package daemon

import (
	"time"

	"github.com/ebbd/ebbd/policy"
)

// keepBooks counts the last second towards the savings, and tells pods' owners what they should know.
func (m *managing) keepBooks(elapsed time.Duration) {
	d := m.d
	for _, holding := range m.snapshot.Memory.Batch {
		if w := m.table.All()[holding.UID]; w != nil {
			d.ledger.AddMemory(w, holding.Use.Held(), elapsed)
		}
	}
	if capacity, _ := d.advertiser.Status(d.node); capacity.Idle != nil {
		d.ledger.AddIdle(*capacity.Idle, elapsed)
	}
	heldBack := m.heldBack()
	d.ledger.AddHeldBack(heldBack, elapsed)
	if d.enforcing && d.config.Report.Advice && d.list.Source != "" {
		m.teller.Advise(heldBack, elapsed, &m.plan, policy.MillicoresOf(d.machine.Online))
	}
}

// heldBack is by UID. In observe mode the plan holds nothing back.
func (m *managing) heldBack() map[string][]policy.Restraint {
	if !m.d.enforcing {
		return nil
	}
	return m.plan.HeldBack(&m.snapshot, m.starvation.Starved)
}
