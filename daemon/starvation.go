package daemon

import "github.com/ebbd/ebbd/policy"

// watchStarvation is for each second.
func (m *managing) watchStarvation() {
	d := m.d
	supply := policy.Supply{
		Request: m.table.BatchRequest(),
		Limit:   policy.Supplied(&m.plan.CPU, policy.MillicoresOf(d.machine.Online)),
		Used:    m.plan.CPU.Use.Batch,
	}
	if d.config.Starvation.Against == "allocatable" {
		supply.Limit = d.node.AllocatableBatchCPU()
	}
	// The budget takes some seconds to come back after a hold.
	held := d.state.Orders().Hold || m.plan.CPU.Bound == policy.BoundHold
	last := m.starvation
	m.starvation = policy.PlanStarvation(last, supply, held, d.config.StarvationSettings())
	if m.starvation.Starved && !last.Starved {
		d.decisions.Add("", m.starvation.Reasons[0])
	}
	if d.config.Starvation.Evict == "always" {
		m.evictor.FreeCPU(&m.starvation, m.sensor.Average)
	}
}
