// Package daemon is ebbd's one loop, its timers and the wiring of its parts. Everything flows one way: sense reads
// the node, policy plans, and enforce and evict act, while view shows what happened.
//
// Start at Daemon.Run, and then read managing.step.
package daemon

import (
	"io"
	"os"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/rs/zerolog"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/advertise"
	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/evict"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/ledger"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/daemon/state"
	"github.com/ebbd/ebbd/daemon/view"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/topology"
)

// Options are what the command line decides.
type Options struct {
	ConfigPath       string
	RunDir, StateDir string
	Sysfs            string
	DryRun           bool
	Version          string
	Log              zerolog.Logger
	// Signals delivers SIGHUP to reload, SIGUSR2 to exit with the restrictions in force, and any other to stop.
	Signals <-chan os.Signal
}

// Environment is the machine. Tests simulate one, and run the daemon on the clock of testing/synctest.
type Environment struct {
	Kernel         cgroupfs.Kernel
	Host           sense.Host
	Runtime        workload.Runtime
	Systemd        evict.Systemd
	Neighbours     func() host.Neighbours
	StartProbe     sense.StartProbe
	StartDiskProbe sense.StartDiskProbe
	Devices        sense.Devices
	StartLimiter   sense.StartLimiter
	Dial           kube.Dial // nil for the network
}

// Daemon is what outlasts a cgroup tree. But for Answer, its methods belong to the loop.
type Daemon struct {
	options     Options
	environment Environment
	loop        *loop.Loop
	board       *health.Board
	state       *state.Store

	file       *config.Config // as loaded
	config     *config.Config // with the NodeSLO laid over it
	neighbours host.Neighbours
	kubelet    host.Kubelet
	enforcing  bool
	stopping   bool
	sawPods    bool // a tree of kubelet's, at some time

	machine    *topology.Machine
	topology   string // the machine, as the Node's annotation has it
	api        *connection
	node       *kube.Node // nil until the API server has sent it
	list       *workload.List
	metrics    io.Closer // nil unless they are served
	history    sense.History
	advertiser *advertise.Advertiser
	ledger     *ledger.Ledger
	evictions  control.Evictions

	decisions        view.Decisions
	decisionsUnsaved bool

	stage    stage
	schedule schedule
}

// New reads the configuration, the saved state and the CPUs. With a bad configuration it takes the last good one.
func New(options Options, environment Environment) (*Daemon, error) {
	file, fileErr := state.LoadSettings(options.ConfigPath, options.StateDir)
	if file == nil {
		return nil, fileErr
	}
	machine, err := topology.Read(options.Sysfs)
	if err != nil {
		return nil, err
	}
	d := &Daemon{
		options:     options,
		environment: environment,
		loop:        loop.New(),
		board:       health.NewBoard(options.Log),
		file:        file,
		config:      config.Default(),
		machine:     machine,
		topology:    report.Topology(machine),
		api:         noConnection(),
		list:        workload.NewList(),
		ledger:      ledger.New(),
	}
	d.state = state.Open(d.loop, d.board, options.StateDir, options.RunDir)
	d.history.Peaks = d.state.Peaks()
	d.history.Forget(time.Duration(file.Capacity.Window))
	d.recallDecisions()
	d.takeFile(file, fileErr)
	d.advertiser = advertise.New(d.board)
	d.stage = searching{d}
	return d, nil
}

// Run is the loop. It returns when a signal ends it.
func (d *Daemon) Run() error {
	defer d.close()
	d.neighbours = d.environment.Neighbours()
	d.configure()
	d.loop.Go(d.watchNeighbours)
	notify(systemd.SdNotifyReady)

	period := busyTick
	timer := time.NewTimer(period)
	for {
		select {
		case function := <-d.loop.Posted():
			function()
		case update := <-d.api.podUpdates:
			d.takePods(update)
		case node := <-d.api.nodeUpdates:
			d.takeNode(node)
		case overlay := <-d.api.overlays:
			d.takeOverlay(overlay)
		case <-d.stage.alarms():
			d.stage.tick()
		case <-d.stage.networkTicks():
			d.stage.stepNetwork()
		case <-timer.C:
			period = d.stage.tickPeriod()
			timer.Reset(period)
			d.tick()
		case signal := <-d.options.Signals:
			switch signal {
			case syscall.SIGHUP:
				d.reload()
			case syscall.SIGUSR2:
				return nil
			default:
				return d.stop()
			}
		}
		if quicker := d.stage.tickPeriod(); quicker < period {
			period = quicker
			timer.Reset(period)
		}
	}
}

// stop is for a deliberate stop: nothing will move the restrictions or the advertised figure any more.
func (d *Daemon) stop() error {
	notify(systemd.SdNotifyStopping)
	d.stopping = true
	err := d.stage.stop() // in observe mode too, where an earlier release may be unfinished
	d.api.close()
	if publishErr := d.publishLast(); publishErr != nil && d.config.Reports() {
		d.options.Log.Warn().Err(publishErr).Msg("the Node keeps what ebbd last said; `ebbd restore` takes that off")
	}
	return err
}

func (d *Daemon) close() {
	d.api.close()
	d.stage.close()
	d.closeMetrics()
	d.savePeaks()
	d.saveDecisions()
	d.loop.Close()
}

func (d *Daemon) savePeaks() { d.state.KeepPeaks(d.history.Peaks) }

func notify(state string) {
	_, _ = systemd.SdNotify(false, state) // outside systemd there is no one to tell
}
