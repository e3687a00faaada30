package daemon

import (
	"context"
	"reflect"
	"sync"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/koordinator"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/mailbox"
	"github.com/ebbd/ebbd/daemon/report"
)

// connection is the workers that talk to kubelet and the API server. They are replaced together when their
// settings change.
type connection struct {
	settings    connectionSettings
	client      *kube.Client
	pods        *kube.PodSource
	agent       *koordinator.Agent // nil unless it is enabled
	podUpdates  chan kube.PodUpdate
	nodeUpdates chan *kube.Node
	reports     chan report.Wanted

	cancel  context.CancelFunc
	workers sync.WaitGroup
}

type connectionSettings struct {
	endpoints           kube.Endpoints
	batch               config.Batch
	podSource           string
	koordinator, writes bool
}

func (d *daemon) connect() {
	settings := connectionSettings{d.kubelet.Endpoints, d.config.Batch, d.config.Kubernetes.PodSource, d.config.Koordinator.Enable, d.enforcing}
	if d.api != nil {
		if reflect.DeepEqual(settings, d.api.settings) {
			return
		}
		d.api.close()
		d.board.Clear(health.NoNode, health.ReportFailing, health.KoordinatorAPI, health.KoordinatorExtra, health.NodeMetricStale)
	}
	c := &connection{
		settings: settings, client: kube.NewClient(settings.endpoints),
		podUpdates: make(chan kube.PodUpdate), nodeUpdates: make(chan *kube.Node, 1), reports: make(chan report.Wanted, 1),
	}
	var ctx context.Context
	ctx, c.cancel = context.WithCancel(d.ctx)
	d.api, c.pods = c, kube.NewPodSource(c.client, settings.batch, settings.podSource, c.podUpdates)
	c.workers.Go(func() { c.pods.Run(ctx) })
	if settings.koordinator {
		c.agent = koordinator.NewAgent(c.client, d.board, d.Sysfs, settings.writes)
		c.workers.Go(func() { c.agent.Run(ctx) })
	}
	if !c.client.HasAPI() {
		d.node = nil
		return
	}
	c.workers.Go(func() { report.Run(ctx, c.client, c.reports, d.board) })
	c.workers.Go(func() {
		kube.Follow(ctx, c.client, kube.NodesPath, func(node *kube.Node) { mailbox.Offer(c.nodeUpdates, node) },
			func(err error) { d.board.SetPart(health.NoNode, "watch", err) })
	})
}

func (c *connection) close() {
	c.cancel()
	c.workers.Wait()
	c.client.Close()
}

func (c *connection) overlays() <-chan config.Overlay {
	if c.agent == nil {
		return nil
	}
	return c.agent.Settings()
}

func (d *daemon) updateNode(node *kube.Node) {
	old := d.node
	d.board.SetPart(health.NoNode, "object", health.ErrorIf(node == nil, "the API server has no Node of this node's name"))
	if d.node = node; node == nil {
		return
	}
	d.takeNodeOrder(node.Metadata.Annotations[orderAnnotation])
	d.capacity.noteOverwrite(old, node, d.now())
	d.divideCPUs()
}
