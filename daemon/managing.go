package daemon

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/enforce"
	"github.com/ebbd/ebbd/daemon/evict"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/owners"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// managing is the stage with a tree. It holds all that needs one.
type managing struct {
	d     *Daemon
	place place
	tree  *cgroupfs.Tree
	table *workload.Table

	sensor     *sense.Sensor
	waitMeter  *sense.Waits
	checkpoint sense.Checkpoint
	layout     sense.Layout
	snapshot   policy.Snapshot
	plan       policy.Plan
	starvation policy.StarvationPlan
	enforcers  []enforce.Enforcer // none in observe mode
	releasing  []enforce.Enforcer // those that have yet to lift what they applied
	evictor    *evict.Evictor
	teller     *owners.Teller

	network      *sense.Network
	networkTimer *time.Timer

	notedCPU       policy.CPUPlan // the last one among the decisions
	burstsLeft     bool           // koordlet may have left quotas raised
	shortAt        time.Duration  // when evictions were last needed
	surveys, scans loop.Periodic
}

// place is the settings that a tree depends on.
type place struct {
	podsCgroup, checkpoint, logLinks string
	units                            []string
}

func (d *Daemon) place() place {
	return place{podsCgroup: d.config.Node.PodsCgroup, checkpoint: d.kubelet.Checkpoint, logLinks: d.kubelet.Logs.Links, units: d.config.UnitPatterns()}
}

// manage opens a tree, and wires up the parts that work on it.
func (d *Daemon) manage(layout *cgroupfs.Layout) {
	m := &managing{d: d, place: d.place(), plan: policy.FirstPlan(), checkpoint: sense.Checkpoint{Path: d.kubelet.Checkpoint}}
	d.releaseFormerUnits(m.place.units)
	tree, pods := cgroupfs.Open(layout, cgroupfs.Options{
		RunDir:     d.options.RunDir,
		Checkpoint: m.place.checkpoint,
		LogLinks:   m.place.logLinks,
		Units:      m.place.units,
		Post:       d.loop.Post,
		Report:     m.follow,
	})
	if damage := tree.RecordDamage(); damage != nil {
		d.options.Log.Warn().Err(damage).Msg("the undo record is being rebuilt from the cgroups and the pods' specs")
	}
	m.tree = tree
	m.table = workload.NewTable(d.loop, tree, d.list, d.environment.Runtime, m, func() { d.api.hasten() })
	m.waitMeter = sense.NewWaits(d.loop, d.board, layout, d.environment.StartProbe, m.table.PlanAll)
	m.sensor = sense.NewSensor(sense.Options{
		Loop:           d.loop,
		Board:          d.board,
		Host:           d.environment.Host,
		Tree:           tree,
		Waits:          m.waitMeter,
		Sysfs:          d.options.Sysfs,
		StartDiskProbe: d.environment.StartDiskProbe,
		OnKill:         m.reportKill,
		OnUse:          d.ledger.AddCPU,
	})
	m.network = sense.NewNetwork(d.loop, d.board, layout, d.environment.Devices, d.environment.StartLimiter)
	m.networkTimer = time.NewTimer(networkTick)
	m.teller = owners.New(d.loop, d.options.Log, func() owners.API { return d.api.client })
	m.evictor = evict.New(evict.Options{
		Loop:    d.loop,
		Board:   d.board,
		Log:     d.options.Log,
		Table:   m.table,
		Systemd: d.environment.Systemd,
		Counts:  &d.evictions,
		Terms:   d.evictionTerms,
		Decide:  d.decideOnPod,
		Tell:    m.teller.Tell,
		Refused: func() { m.step(true) },
	})
	if tree.Suppressing() && !d.options.DryRun {
		m.releasing = m.newEnforcers() // an earlier process's work, unless this one carries it on
	}

	d.stage = m
	m.refreshCheckpoint()
	m.configure()
	m.table.Adopt(pods)
	d.connect()   // the tree may be the first sign of a kubelet
	m.step(false) // the first reading, which the next is compared with
}

// leave goes back to searching.
func (m *managing) leave() {
	m.close()
	m.d.board.SetPart(health.StateUnsaved, recordPart, nil)
	m.d.stage = searching{m.d}
}

func (m *managing) close() {
	m.table.Close()
	m.evictor.Close()
	m.waitMeter.Close()
	m.sensor.Close()
	m.network.Close()
	m.tree.Close()
	m.d.board.Clear(health.WriteFailing, health.OverLimit, health.IdleFailing, health.Unwatched, health.NoCPUs, health.ReadFailing)
}

// Planned implements workload.Follower.
func (m *managing) Planned(w *workload.Workload) {
	m.sensor.Planned(w)
	m.evictor.Planned(w)
	for _, enforcer := range m.enforcers {
		enforcer.Planned(w)
	}
	m.network.Planned(w)
	m.teller.Planned(w)
}

// Removed implements workload.Follower.
func (m *managing) Removed(w *workload.Workload) {
	m.sensor.Removed(w)
	m.network.Removed(w)
	m.evictor.Removed(w)
	m.teller.Removed(w)
}

// pressureGap bounds the work that the kernel's news of memory can cause.
const pressureGap = 20 * time.Millisecond

// follow acts on news of the tree.
func (m *managing) follow(change cgroupfs.Change) {
	switch change.Kind {
	case cgroupfs.TreeRemoved:
		m.leave()
	case cgroupfs.MemoryPressure:
		if m.d.loop.Now()-m.snapshot.Memory.Now >= pressureGap {
			m.step(true)
		}
	case cgroupfs.ContainerAccounted, cgroupfs.ContainerRemoved:
		if w := m.table.All()[change.Pod.UID]; w != nil {
			m.sensor.CheckKills(w)
		}
	default:
		m.table.Follow(change)
	}
}

func (m *managing) takePods(update kube.PodUpdate, first bool) {
	repin := update.Whole
	for _, pod := range update.Pods {
		repin = repin || !pod.Pin.IsZero() || !m.checkpoint.Assigned.ByPod[pod.UID].IsZero()
	}
	if repin && m.d.config.Koordinator.Enable {
		m.divideCPUs()
	}
	m.table.Relist(update.Pods)
	if first {
		m.table.NameFromLinks()
	}
	if update.Whole {
		m.endBursts()
	}
}

// reportKill passes over a kill in observe mode, when no limit is meant to be ebbd's.
func (m *managing) reportKill(w *workload.Workload, atPod bool) {
	if len(m.enforcers) == 0 {
		return
	}
	bound := policy.Bytes(policy.Unlimited)
	if atPod {
		bound = w.Restriction(&m.plan).Bound.Hard
	}
	m.evictor.ReportKill(w, bound)
}
