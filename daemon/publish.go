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

// publish offers the reporter what the Node should say.
func (d *Daemon) publish(scene *view.Scene) {
	wanted := report.Wanted{Node: d.node, Capacity: d.advertiser.Plan(d.capacityInput(&scene.Tree))}
	if d.config.Report.Topology {
		wanted.Topology = d.topology
	}
	if d.config.Report.Condition {
		wanted.Condition = advertise.Condition(scene.Version, scene.Mode, scene.Problems)
	}
	if d.node != nil && d.enforcing {
		mailbox.Offer(d.api.reports, wanted)
	}
}

const lastReportTimeout = 3 * time.Second

// publishLast leaves exactly what the running pods request, so that the scheduler sends no more.
func (d *Daemon) publishLast() error {
	if d.node == nil {
		return nil
	}
	tree := d.stage.describe()
	in := d.capacityInput(&tree)
	in.Stopping = true
	wanted := report.Wanted{Node: d.node, Capacity: d.advertiser.Plan(in)}
	if d.config.Report.Condition {
		wanted.Condition = advertise.StoppedCondition(d.options.Version)
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastReportTimeout)
	defer cancel()
	_, err := report.Mend(ctx, d.api.client, wanted)
	return err
}

func (d *Daemon) capacityInput(tree *view.Tree) advertise.Input {
	in := advertise.Input{
		Now:    d.loop.Now(),
		Config: d.config,
		Orders: d.state.Orders(),
		Node:   d.node,
		Machine: policy.Amounts{
			CPU:    policy.Millicores(d.machine.Online.Len()) * policy.OneCPU,
			Memory: tree.Snapshot.Memory.Machine.Total,
		},
		Reserved:   tree.Layout.Reserved,
		Listed:     d.list.Source != "",
		Claimed:    tree.Claimed,
		Unfinished: tree.Unfinished,
		ShortAt:    tree.ShortAt,
	}
	in.Peak, in.Measured = d.history.Peak()
	return in
}
