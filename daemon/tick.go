package daemon

import (
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/daemon/sense"
)

const (
	busyTick = 100 * time.Millisecond
	// While batch uses next to nothing, or while it is unrestricted and BPF would wake the loop if services waited.
	quietTick = 250 * time.Millisecond
	// While there is nothing to hold back.
	idleTick = time.Second

	censusPeriod   = 5 * time.Second
	surveyPeriod   = 10 * time.Second
	watchdogPeriod = 10 * time.Second
	slowPeriod     = time.Minute
)

// schedule says when each periodic job last ran.
type schedule struct {
	ticked                 time.Time
	second, slow, watchdog loop.Periodic
	notified               string // the state that systemd last heard
}

func (d *Daemon) tick() {
	d.schedule.ticked = time.Now()
	d.stage.tick()
	now := d.loop.Now()
	if !d.schedule.second.Due(now, time.Second) {
		return
	}
	d.refreshMachine()
	d.reviewOrders()
	d.stage.everySecond(d.ledger.Advance(now))
	d.saveDecisions()
	if d.schedule.slow.Due(now, slowPeriod) {
		d.configure() // kubelet's files may have changed
		d.stage.everyMinute()
		d.savePeaks()
	}

	scene := d.scene()
	d.publish(&scene)
	// The watchdog is fed from the loop, so that a stuck loop gets restarted.
	state, figures := scene.Summary()
	if d.schedule.watchdog.Due(now, watchdogPeriod) || state != d.schedule.notified {
		d.schedule.notified = state
		notify(systemd.SdNotifyWatchdog + "\nSTATUS=" + state + figures)
	}
}

func (d *Daemon) refreshMachine() {
	machine, err := sense.RefreshMachine(d.options.Sysfs, d.machine)
	d.board.SetPart(health.ReadFailing, "topology", err)
	if machine != d.machine {
		d.machine = machine
		d.topology = report.Topology(machine)
		d.stage.divideCPUs()
	}
}
