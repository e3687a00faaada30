package daemon

import (
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/koordinator"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/daemon/workload"
)

func (m *managing) refreshCheckpoint() {
	changed, err := m.checkpoint.Refresh()
	m.d.board.SetPart(health.ReadFailing, "checkpoint", err)
	if changed {
		m.tree.SetAssignments(m.checkpoint.Assigned)
		m.divideCPUs()
	}
}

// divideCPUs works out where batch may not run, and for Koordinator where services do.
func (m *managing) divideCPUs() {
	d := m.d
	in := sense.LayoutInput{
		Machine:  d.machine,
		Assigned: m.checkpoint.Assigned,
		Reserved: d.kubelet.Reserved(),
		PodsCPUs: m.tree.Layout().Pods().EffectiveCPUs(),
		Pinning:  d.config.Koordinator.Enable,
		LastCPUs: m.tree.SuppressedCPUs(),

		ReservedCPUs: d.kubelet.ReservedCPUs(),
	}
	settings := workload.Settings{Logs: d.kubelet.Logs, Pinning: in.Pinning, Kubelet: d.kubelet.Traits(d.node), Burst: d.config.Burst()}
	if d.node != nil {
		in.Reserved = in.Reserved.Max(d.node.Reserved())
	}

	var unreadable error
	if in.Pinning && d.node != nil && d.list.Known {
		layout := koordinator.Layout{
			Node:     d.node,
			Machine:  d.machine,
			Kubelet:  d.kubelet,
			Assigned: in.Assigned,
			Pods:     d.list.HoldingCPUs(in.Assigned),
		}
		d.api.offer(layout)
		var division koordinator.Division
		division, unreadable = layout.Divide()
		in.Division = &division
		settings.Pools = &division.Pools
		settings.CPURatio = division.CPURatio
	}
	d.board.SetPart(health.BadAnnotation, "koordinator", unreadable)

	m.layout = sense.NewLayout(in)
	m.layout.Picker.NoPlacement = m.tree.Layout().NoPods
	d.board.Set(health.NoCPUs, health.ErrorIf(m.layout.Picker.Eligible.IsZero(), "none is left for batch"))
	m.table.Configure(settings)
}
