package daemon

import (
	"maps"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/daemon/view"
)

// scene copies what the views need.
func (d *Daemon) scene() view.Scene {
	scene := view.Scene{
		Version:     d.options.Version,
		Mode:        d.mode(),
		Started:     d.loop.Started(),
		Ticked:      d.schedule.ticked,
		Config:      d.config,
		Machine:     d.machine,
		Problems:    d.board.Problems(),
		Orders:      d.state.Orders(),
		PodSource:   d.list.Source,
		Evicting:    d.evictsForMemory() || (!d.expectsPods() && d.evictionTerms().StopsUnits),
		ExpectsPods: d.expectsPods(),
		Evictions:   d.evictions,
		History:     d.history.Seconds,
		Decisions:   d.decisions,
		Tree:        d.stage.describe(),
	}
	scene.Capacity, scene.CapacityReasons = d.advertiser.Status(d.node)
	return scene
}

func (m *managing) describe() view.Tree {
	return view.Tree{
		Cgroups:    m.tree.Layout().String(),
		Counts:     maps.Clone(m.table.Counts()),
		Units:      m.table.Units(),
		Counters:   m.tree.Counters(),
		Layout:     m.layout,
		Snapshot:   m.snapshot,
		Plan:       m.plan,
		Wait:       control.Wait{Source: m.waitMeter.Source()},
		ShortAt:    m.shortAt,
		Starvation: m.starvation,
		Claims:     m.table.Claims(),

		NoPods:     m.tree.Layout().NoPods,
		V2:         m.tree.Layout().V2,
		DiskSource: m.sensor.DiskSource(),
		DiskLacks:  m.sensor.DiskLacks(),
		Link:       m.network.Link(),
	}
}

func (m *managing) waits() sense.Probe { return m.waitMeter.Probe() }

// pods copies every workload, and more of the one with the given UID.
func (m *managing) pods(explained string) []view.Pod {
	failures := map[string]error{}
	for _, failure := range m.tree.Failures() {
		failures[failure.UID] = failure.Err
	}
	heldBack := m.heldBack()
	pods := make([]view.Pod, 0, len(m.table.All()))
	for _, w := range m.table.All() {
		pod := view.Pod{Workload: *w, Wanted: m.tree.Wanted(w.UID), UsedCPU: m.sensor.Average(w), HeldBack: heldBack[w.UID], Failure: failures[w.UID]}
		pod.Waited, pod.Caused = m.waits().Pod(w.ID)
		if m.d.enforcing {
			pod.Restraints = w.Restriction(&m.plan).Restraints(pod.HeldBack, w.Entitlement.Limit, m.plan.CPU.Bound)
		}
		if w.UID == explained {
			pod.Disk = m.sensor.DiskRecord(w)
			pod.Network = m.network.Record(w)
			pod.Age = m.d.loop.Now() - w.AddedAt
			pod.Reasons = m.table.PlanOf(w).Reasons
			pod.Containers = m.tree.Containers(w.UID)
		}
		pods = append(pods, pod)
	}
	return pods
}

func (m *managing) names() []view.Named {
	var names []view.Named
	for _, w := range m.table.All() {
		names = append(names, view.Named{Name: w.Name(), UID: w.UID})
	}
	return names
}
