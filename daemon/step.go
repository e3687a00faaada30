package daemon

import (
	"time"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/koordinator"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/policy"
)

// step reads the node, plans and acts. pressed says that memory cannot wait for its turn.
func (m *managing) step(pressed bool) {
	d := m.d
	last := m.plan
	snapshot, ok := m.sensor.Snapshot(sense.Request{
		Last:             &last,
		Layout:           &m.layout,
		Pressed:          pressed,
		Suppressible:     m.table.Suppressible(),
		Held:             d.state.Orders().Hold,
		KubeletThreshold: d.kubelet.MemoryThreshold,
	})
	if !ok {
		return
	}
	m.snapshot = snapshot
	m.plan = policy.Next(last, snapshot, m.settings())

	for _, enforcer := range m.enforcers {
		enforcer.Apply(&m.plan)
	}
	m.mendRecord()
	if m.plan.Memory.ReadAt != last.Memory.ReadAt && m.evictor.FreeMemory(&m.plan.Memory, snapshot.Memory.Batch) {
		m.shortAt = snapshot.Memory.Now
	}
	m.waitMeter.Arm(snapshot.CPU.Suppressible, time.Duration(d.config.CPU.ToleratedWait), m.plan.CPU.Watch(snapshot.CPU), m.sensor.UnitIDs())

	d.history.AddCPU(snapshot.CPU)
	m.noteBudget(&last.CPU)
	m.noteDisks(&last.Disks)
}

func (m *managing) settings() policy.Settings {
	return policy.Settings{CPU: m.d.config.CPUSettings(), Memory: m.d.config.MemorySettings()}
}

// quietBatch is the use below which there is nothing worth taking back.
const quietBatch policy.Millicores = 50

func (m *managing) tickPeriod() time.Duration {
	alarmed := m.d.config.CPU.Suppress == policy.SuppressAdaptive && m.snapshot.CPU.WaitsExact
	nothingToAdjust := m.plan.CPU.Use.Batch < quietBatch || (alarmed && m.plan.CPU.Bound == policy.BoundNothing)
	switch {
	case !m.table.Suppressible():
		return idleTick
	case m.plan.Disks.Busy():
		return busyTick
	case nothingToAdjust && m.plan.Memory.ReadIn >= quietTick:
		return quietTick
	default:
		return busyTick
	}
}

func (m *managing) alarms() <-chan struct{} { return m.waits().Alarms() }

func (m *managing) tick() {
	m.refreshCheckpoint()
	m.step(false)
	m.stepNetwork()
	m.table.Tick()
	if m.tree.Unwatched() != nil && m.scans.Due(m.d.loop.Now(), time.Second/2) {
		m.scan()
	}
}

const recordPart = "undo record"

func (m *managing) everySecond(elapsed time.Duration) {
	d := m.d
	d.board.Set(health.Unwatched, m.tree.Unwatched())
	d.history.EndSecond(m.snapshot.Memory, m.plan.CPU.Budget)
	d.board.SetPart(health.StateUnsaved, recordPart, m.tree.RecordFailure())
	_ = m.release() // the enforcers report what is left
	m.evictor.Tick()
	m.watchStarvation()
	m.keepBooks(elapsed)
	if d.state.Orders().Evict {
		m.evictor.Drain()
	}
	// The first surveys come early, for the sake of a NodeMetric that koordlet has stopped renewing.
	if m.surveys.Due(d.loop.Now(), min(surveyPeriod, max(m.surveys.Last, time.Second))) {
		m.survey()
	}
	if m.tree.Layout().NoPods && d.expectsPods() {
		m.followKubelet()
	}
}

// everyMinute catches what the watches missed.
func (m *managing) everyMinute() {
	if !m.followKubelet() {
		m.scan()
	}
}

// followKubelet gives the tree up if kubelet has made its own since, or has moved to another with a new cgroup driver.
func (m *managing) followKubelet() (left bool) {
	old := m.tree.Layout()
	found, err := m.d.locate()
	if err != nil || (found.Root == old.Root && !old.NoPods) {
		return false
	}
	m.abandon()
	m.d.stage.configure()
	return true
}

// scan may find that the tree has gone, and so comes last in whatever calls it.
func (m *managing) scan() {
	m.table.NameFromLinks()
	m.tree.Scan()
}

func (m *managing) survey() {
	d := m.d
	seconds := d.history.EndPeriod(time.Duration(d.config.Capacity.Window))
	surveyed := m.sensor.Survey()
	// The first survey has no rates for the pods.
	first := len(surveyed) == 0 && len(m.table.All()) > 0
	if d.config.Koordinator.Enable && d.list.Known && len(seconds) > 0 && !first {
		m.sensor.SurveyMemory(surveyed, func() { d.api.observe(m.usageOf(seconds, surveyed)) })
	}
}

func (m *managing) usageOf(seconds []sense.Second, surveyed []sense.Surveyed) koordinator.Usage {
	usage := koordinator.Usage{At: time.Now(), ReadCgroup: m.tree.ReadOnce}
	for _, second := range seconds {
		usage.Node = append(usage.Node, second.Node())
	}
	for _, each := range surveyed {
		if each.Workload.Unit {
			continue // it counts with the system, unless it is a host application
		}
		usage.Pods = append(usage.Pods, koordinator.PodUsage{Pod: each.Workload.Spec, Tier: each.Workload.Tier, Used: each.Used})
	}
	return usage
}
