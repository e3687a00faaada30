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

func (m *managing) pods(name string) []view.Pod {
	failures := map[string]error{}
	for _, failure := range m.tree.Failures() {
		failures[failure.UID] = failure.Err
	}
	var pods []view.Pod
	for _, w := range m.table.All() {
		if name != "" && !w.GoesBy(name) {
			continue
		}
		pod := view.Pod{Workload: *w, Wanted: m.tree.Wanted(w.UID), UsedCPU: m.sensor.Average(w), Failure: failures[w.UID]}
		pod.Waited, pod.Caused = m.waits().Pod(w.ID)
		if name != "" {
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
