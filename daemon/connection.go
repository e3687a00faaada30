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
	"github.com/ebbd/ebbd/daemon/state"
)

// connection is the workers that talk to kubelet and the API server. They are replaced together when their
// settings change.
type connection struct {
	settings connectionSettings
	client   *kube.Client
	cancel   context.CancelFunc
	workers  sync.WaitGroup

	podUpdates  chan kube.PodUpdate
	hasten      func()
	nodeUpdates chan *kube.Node
	reports     chan report.Wanted

	// Koordinator's, which do nothing while it is off.
	overlays <-chan config.Overlay
	offer    func(koordinator.Layout)
	observe  func(koordinator.Usage)
}

type connectionSettings struct {
	endpoints                 kube.Endpoints
	batch                     config.Batch
	podSource                 string
	pods, koordinator, writes bool
}

// noConnection has no workers yet.
func noConnection() *connection {
	return &connection{
		client:      kube.NewClient(kube.Endpoints{}),
		cancel:      func() {},
		podUpdates:  make(chan kube.PodUpdate),
		hasten:      func() {},
		nodeUpdates: make(chan *kube.Node, 1),
		reports:     make(chan report.Wanted, 1),
		offer:       func(koordinator.Layout) {},
		observe:     func(koordinator.Usage) {},
	}
}

func (d *Daemon) connect() {
	settings := connectionSettings{
		endpoints:   d.kubelet.Endpoints,
		batch:       d.config.Batch,
		podSource:   d.config.Kubernetes.PodSource,
		pods:        d.expectsPods(),
		koordinator: d.config.Koordinator.Enable,
		writes:      d.enforcing,
	}
	if reflect.DeepEqual(settings, d.api.settings) {
		return
	}
	d.api.close()
	d.board.Clear(health.NoNode, health.ReportFailing, health.KoordinatorAPI, health.KoordinatorExtra, health.NodeMetricStale)

	ctx, cancel := context.WithCancel(context.Background())
	c := noConnection()
	c.settings = settings
	c.client = kube.NewClientThrough(d.environment.Dial, settings.endpoints)
	c.cancel = cancel
	d.api = c

	if settings.pods {
		pods := kube.NewPodSource(c.client, settings.batch, settings.podSource, c.podUpdates)
		c.hasten = pods.Hasten
		c.workers.Go(func() { pods.Run(ctx) })
	} else {
		d.board.Clear(health.NoPodList)
	}
	if settings.koordinator {
		agent := koordinator.NewAgent(c.client, d.board, d.options.Sysfs, settings.writes)
		c.overlays = agent.Settings()
		c.offer = agent.Offer
		c.observe = agent.Observe
		c.workers.Go(func() { agent.Run(ctx) })
	}
	if !c.client.HasAPI() {
		d.node = nil
		return
	}
	c.workers.Go(func() { report.Run(ctx, c.client, c.reports, d.board) })
	c.workers.Go(func() {
		deliver := func(node *kube.Node) { mailbox.Offer(c.nodeUpdates, node) }
		kube.Follow(ctx, c.client, kube.NodesPath, deliver, func(err error) { d.board.SetPart(health.NoNode, "watch", err) })
	})
}

// close is prompt: every wait of the workers ends with their context, that for a credential plugin too.
func (c *connection) close() {
	c.cancel()
	c.workers.Wait()
	c.client.Close()
}

func (d *Daemon) takePods(update kube.PodUpdate) {
	d.board.Set(health.NoPodList, update.Err)
	first := update.Whole && !d.list.Known
	d.list.Update(update)
	d.stage.takePods(update, first)
}

func (d *Daemon) takeNode(node *kube.Node) {
	d.node = node
	d.board.SetPart(health.NoNode, "object", health.ErrorIf(node == nil, "the API server has no Node of this node's name"))
	if node == nil {
		return
	}
	d.takeNodeOrder(node.Metadata.Annotations[state.OrderAnnotation])
	d.stage.divideCPUs()
	d.publishNow() // this may be the echo of an offer that is no longer wanted
}
