// Package daemon is the one loop that owns ebbd's state. Readings and news come in, policy makes plans of them, and
// cgroupfs writes the difference. Whatever can block runs in a worker, which hands its result back to the loop.
package daemon

import (
	"context"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
	"github.com/prometheus/procfs"
	"github.com/rs/zerolog"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/mailbox"
)

// Options are what the command line decides.
type Options struct {
	ConfigPath       string
	RunDir, StateDir string
	Sysfs            string
	DryRun           bool
	Version          string
	Log              zerolog.Logger
	// Signals delivers SIGHUP to reload, SIGUSR2 to exit with the caps in force, and any other to stop.
	Signals <-chan os.Signal
}

type daemon struct {
	Options
	proc           procfs.FS
	clock          *host.CPUClock
	board          *health.Board
	started        time.Time
	systemdVersion int

	file      *config.Config // as loaded
	config    *config.Config // with the NodeSLO laid over it
	saved     savedState
	unsaved   atomic.Pointer[savedState]
	saving    sync.Mutex
	enforcing bool
	rivalPID  int
	args      []string // kubelet's, as last seen
	kubelet   host.Kubelet

	tree      *cgroupfs.Tree // nil until kubelet has made it
	api       *connection
	node      *kube.Node // nil until the API server has sent it
	metrics   io.Closer
	pods      podTable
	cpus      cpuLayout
	cpu       cpuControl
	memory    memoryControl
	capacity  capacityControl
	evictions evictions
	schedule  schedule
	history   history
	decisions decisions

	ctx     context.Context // ends the workers
	workers sync.WaitGroup
	results chan func() // from workers, to run in the loop
}

// Run runs the daemon until a signal ends it.
func Run(options Options) error {
	settings, err := config.Load(options.ConfigPath)
	if err != nil {
		return err
	}
	lock, err := control.Lock(options.RunDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	d := &daemon{Options: options, board: health.NewBoard(options.Log), started: time.Now(), file: settings, results: make(chan func())}
	if d.proc, err = procfs.NewDefaultFS(); err != nil {
		return err
	}
	if d.clock, err = host.OpenCPUClock(); err != nil {
		return err
	}
	defer d.clock.Close()
	var cancel context.CancelFunc
	d.ctx, cancel = context.WithCancel(context.Background())
	defer d.workers.Wait()
	defer cancel()
	socket, err := control.Serve(options.RunDir, d.answer)
	if err != nil {
		return err
	}
	defer socket.Close()
	if err := d.start(); err != nil {
		return err
	}
	defer d.close()
	notify(systemd.SdNotifyReady)
	return d.loop()
}

func (d *daemon) start() error {
	if os.Getenv("NOTIFY_SOCKET") != "" {
		d.systemdVersion = host.SystemdVersion()
	}
	d.board.Set(health.StateUnsaved, d.saved.load(d.StateDir))
	d.pods.init()
	if err := d.readMachine(); err != nil {
		return err
	}
	census := host.NewCensus(d.proc)
	first := census.Take()
	d.rivalPID, d.args = first.KoordletPID, first.KubeletArgs
	d.configure()
	d.workers.Go(func() { d.watchNeighbours(census) })
	return nil
}

func (d *daemon) loop() error {
	timer := time.NewTimer(busyTick)
	for period := busyTick; ; {
		var treeEvents <-chan cgroupfs.Event
		if d.tree != nil {
			treeEvents = d.tree.Events()
		}
		select {
		case event := <-treeEvents:
			d.follow(d.tree.Handle(event))
		case update := <-d.api.podUpdates:
			d.updatePods(update)
		case node := <-d.api.nodeUpdates:
			d.updateNode(node)
		case overlay := <-d.api.overlays():
			d.updateOverlay(overlay.TOML())
		case <-d.cpu.alarms():
			d.planCPU()
			d.applyNodePlan()
		case result := <-d.results:
			result()
		case <-timer.C:
			period = d.tickPeriod()
			timer.Reset(period)
			d.tick()
		case signal := <-d.Signals:
			switch signal {
			case syscall.SIGHUP:
				d.reload()
			case syscall.SIGUSR2:
				return nil
			default:
				return d.stop()
			}
		}
		if quicker := d.tickPeriod(); quicker < period {
			period = quicker
			timer.Reset(period)
		}
	}
}

// inLoop hands a worker's result to the loop.
func (d *daemon) inLoop(result func()) { mailbox.Deliver(d.ctx, d.results, result) }

// stop is for a deliberate stop: nothing will move the caps or the advertised figure any more.
func (d *daemon) stop() error {
	notify(systemd.SdNotifyStopping)
	if !d.enforcing {
		return nil
	}
	var err error
	if d.tree != nil {
		_, err = d.tree.Release()
	}
	d.api.close()
	if publishErr := d.publishLast(); publishErr != nil {
		d.Log.Warn().Err(publishErr).Msg("the Node keeps ebbd's last figures")
	}
	return err
}

func (d *daemon) close() {
	d.api.close()
	d.closeTree()
	if d.metrics != nil {
		d.metrics.Close()
	}
}

func notify(state string) {
	_, _ = systemd.SdNotify(false, state) // outside systemd there is no one to tell
}
