package daemon

import (
	"context"
	"time"

	"github.com/ebbd/ebbd/daemon/advertise"
	"github.com/ebbd/ebbd/daemon/mailbox"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/daemon/view"
	"github.com/ebbd/ebbd/policy"
)

// publish offers the reporter what the Node should say. In observe mode that is nothing, so all that it writes then
// is the removal of what ebbd had said before.
func (d *Daemon) publish(scene *view.Scene) {
	wanted := report.Wanted{Node: d.node, Capacity: d.advertiser.Plan(d.capacityInput(scene))}
	if d.config.Report.Topology && d.enforcing {
		wanted.Topology = d.topology
	}
	// Beside koordlet the condition is what tells a fleet that ebbd is not doing what it was asked to.
	if d.config.Report.Condition && d.config.Mode == "enforce" {
		wanted.Condition = advertise.Condition(scene.Version, scene.Mode, scene.Problems)
	}
	if d.node != nil && !d.options.DryRun {
		mailbox.Offer(d.api.reports, wanted)
	}
}

// publishNow spares an order or a reload the wait for the next second.
func (d *Daemon) publishNow() {
	scene := d.scene()
	d.publish(&scene)
}

// lastReportTimeout keeps an API server that is away from holding up a stop or a restart.
const lastReportTimeout = 3 * time.Second

// publishLast closes the Node, since nothing would limit the pods that the scheduler sent from now on.
func (d *Daemon) publishLast() error {
	if d.options.DryRun || !d.api.client.HasAPI() {
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastReportTimeout)
	defer cancel()
	return report.Close(ctx, d.api.client, advertise.StoppedCondition(d.options.Version))
}

func (d *Daemon) capacityInput(scene *view.Scene) advertise.Input {
	in := advertise.Input{
		Now:       d.loop.Now(),
		Config:    d.config,
		Enforcing: d.enforcing,
		Orders:    scene.Orders,
		Problems:  scene.Problems,
		HasAPI:    d.api.client.HasAPI(),
		Node:      d.node,
		Machine: policy.Amounts{
			CPU:    policy.MillicoresOf(d.machine.Online),
			Memory: scene.Snapshot.Memory.Machine.Total,
		},
		Reserved: scene.Layout.Reserved,
		Listed:   d.list.Source != "",
		Claims:   scene.Claims,
		ShortAt:  scene.ShortAt,
		Starved:  scene.Starvation.Starved,
	}
	in.Peak, in.Measured = d.history.Peak()
	return in
}
