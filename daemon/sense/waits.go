package sense

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/bpf"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/runqueue"
	"github.com/ebbd/ebbd/policy"
)

// Probe measures how long services wait behind batch. runqueue.Probe is the real one, and explains the methods.
type Probe interface {
	SetRunning(running bool) error
	Arm(terms runqueue.Terms)
	Alarms() <-chan struct{}
	Totals() runqueue.Totals
	Histogram() (runqueue.Histogram, error)
	Track(cgroupID uint64, batch bool)
	Forget(cgroupID uint64)
	Pod(cgroupID uint64) (waited, caused time.Duration)
	Close()
}

// StartProbe loads a probe, given the cgroup ids of the pods root, the Burstable and BestEffort roots, and system.slice.
type StartProbe func(pods, burstable, bestEffort, systemSlice uint64) (Probe, error)

// The sources of waits.
const (
	FromBPF      = "bpf"
	FromPressure = "pressure"
	FromNothing  = "none"
)

// pressureDiscount scales down pressure, most of which is services waiting for each other and not for batch.
const pressureDiscount = 4

// Waits measures services' waits with the best source that there is.
type Waits struct {
	layout *cgroupfs.Layout
	bpf    loader[Probe]

	source string
	probe  Probe

	late, hostLate, hostWaited, behindHost counter
}

// NewWaits measures nothing until it is configured. loaded tells the workloads to a new probe.
func NewWaits(l *loop.Loop, board *health.Board, layout *cgroupfs.Layout, start StartProbe, loaded func()) *Waits {
	w := &Waits{layout: layout, source: FromNothing, probe: noProbe{}}
	w.bpf = loader[Probe]{
		loop:  l,
		board: board,
		code:  health.NoBPF,
		part:  "cpu",
		start: func() (Probe, error) {
			pods, burstable, bestEffort := layout.RootIDs()
			return start(pods, burstable, bestEffort, layout.HostID())
		},
		loaded: func(probe Probe) {
			w.use(FromBPF, probe)
			loaded()
		},
	}
	return w
}

// Source is FromBPF, FromPressure or FromNothing.
func (w *Waits) Source() string { return w.source }

// Probe returns one that measures nothing, unless the source is BPF.
func (w *Waits) Probe() Probe { return w.probe }

// Configure chooses the source. Pressure stands in while BPF is loading, and where it cannot be loaded.
func (w *Waits) Configure(bpf, pressure bool) {
	w.bpf.want(bpf)
	if bpf && w.source == FromBPF {
		return
	}

	source := FromNothing
	if _, available := w.layout.ServicePressure("cpu"); available && pressure {
		source = FromPressure
	}
	if source != w.source {
		w.use(source, noProbe{})
	}
}

// Close unloads the probe.
func (w *Waits) Close() {
	w.bpf.want(false)
	w.use(FromNothing, noProbe{})
}

func (w *Waits) use(source string, probe Probe) {
	w.probe.Close()
	w.source = source
	w.probe = probe
	w.late = counter{}
	w.hostLate = counter{}
	w.hostWaited = counter{}
	w.behindHost = counter{}
}

// read fills in the rates of waiting since the last call.
func (w *Waits) read(in *policy.CPUInput) {
	if w.source == FromPressure {
		waited, _ := w.layout.ServicePressure("cpu")
		in.Use.Late = min(w.late.rate(waited, in.Now), in.Use.Batch) / pressureDiscount
		return
	}
	totals := w.probe.Totals()
	in.WaitsExact = w.source == FromBPF
	in.Use.Late = w.late.rate(totals.Late, in.Now)
	in.HostLate = w.hostLate.rate(totals.HostLate, in.Now)
	in.HostWaited = w.hostWaited.rate(totals.HostWaited, in.Now)
	in.BehindHost = w.behindHost.rate(totals.BehindHost, in.Now)
	in.HostWeighable = in.HostLate > 0 && w.layout.CanWeighHost()
}

// Arm tells the probe what the plan wants to hear of.
func (w *Waits) Arm(running bool, tolerated time.Duration, watch policy.WaitWatch, units bpf.IDs) {
	terms := runqueue.Terms{Units: units, Tolerated: tolerated, ToleratedWithIndirect: tolerated * time.Duration(watch.IndirectFactor)}
	if watch.Late > 0 {
		terms.LateAlarm = w.late.total + watch.Late
	}
	if watch.BehindHost > 0 {
		terms.BehindHostAlarm = w.behindHost.total + watch.BehindHost
	}
	w.probe.Arm(terms)
	w.bpf.reportAttach(w.probe.SetRunning(running))
}

// NoProbe returns a probe that measures nothing.
func NoProbe() Probe { return noProbe{} }

type noProbe struct{}

func (noProbe) SetRunning(bool) error                     { return nil }
func (noProbe) Arm(runqueue.Terms)                        {}
func (noProbe) Alarms() <-chan struct{}                   { return nil }
func (noProbe) Totals() runqueue.Totals                   { return runqueue.Totals{} }
func (noProbe) Histogram() (runqueue.Histogram, error)    { return runqueue.Histogram{}, nil }
func (noProbe) Track(uint64, bool)                        {}
func (noProbe) Forget(uint64)                             {}
func (noProbe) Pod(uint64) (waited, caused time.Duration) { return 0, 0 }
func (noProbe) Close()                                    {}
