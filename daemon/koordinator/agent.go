// Package koordinator stands in for koordlet towards Koordinator's control plane. It turns the NodeSLO into ebbd's
// settings, and ebbd's view of the node into the NodeMetric and the NodeResourceTopology.
package koordinator

import (
	"cmp"
	"context"
	"fmt"
	"sync"

	"github.com/prometheus/procfs"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/mailbox"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

const (
	sloPath      = "/apis/slo.koordinator.sh/v1alpha1/nodeslos"
	metricPath   = "/apis/slo.koordinator.sh/v1alpha1/nodemetrics"
	topologyPath = "/apis/topology.node.k8s.io/v1alpha1/noderesourcetopologies"
)

// Layout is who holds which CPUs.
type Layout struct {
	Node     *kube.Node
	Machine  *topology.Machine
	Kubelet  host.Kubelet
	Assigned topology.Assignments
	Pods     []*policy.Pod // those that hold CPUs of their own, from kubelet or from koord-scheduler
}

// Agent talks to the API server. The loop gives it news through Offer and Observe, and reads Settings.
type Agent struct {
	client       *kube.Client
	board        *health.Board
	sysfs        string
	proc         string
	writes       bool
	layouts      chan Layout
	usages       chan Usage
	settings     chan config.Overlay
	applications chan []application
}

// NewAgent does no I/O. Without writes it only reads.
func NewAgent(client *kube.Client, board *health.Board, sysfs string, writes bool) *Agent {
	return &Agent{
		client:       client,
		board:        board,
		sysfs:        sysfs,
		proc:         procfs.DefaultMountPoint,
		writes:       writes,
		layouts:      make(chan Layout, 1),
		usages:       make(chan Usage, 1),
		settings:     make(chan config.Overlay, 1),
		applications: make(chan []application, 1),
	}
}

// Offer passes on the layout when it has changed.
func (a *Agent) Offer(layout Layout) { mailbox.Offer(a.layouts, layout) }

// Observe passes on a survey of usage.
func (a *Agent) Observe(usage Usage) { mailbox.Offer(a.usages, usage) }

// Settings delivers the NodeSLO as an overlay for the configuration. It is zero while there is no NodeSLO.
func (a *Agent) Settings() <-chan config.Overlay { return a.settings }

// Run works until the context ends.
func (a *Agent) Run(ctx context.Context) {
	var workers sync.WaitGroup
	metrics := make(chan *nodeMetric, 1)
	topologies := make(chan *resourceTopology, 1)
	workers.Go(func() {
		kube.Follow(ctx, a.client, sloPath, a.adopt, func(err error) { a.setAccess("NodeSLO", err) })
	})
	workers.Go(func() {
		kube.Follow(ctx, a.client, metricPath,
			func(metric *nodeMetric) { mailbox.Offer(metrics, metric) },
			func(err error) { a.setAccess("NodeMetric", err) })
	})
	workers.Go(func() {
		kube.Follow(ctx, a.client, topologyPath,
			func(current *resourceTopology) { mailbox.Offer(topologies, current) },
			func(err error) { a.setAccess("NodeResourceTopology", err) })
	})
	workers.Go(func() { a.reportUsage(ctx, metrics) })
	workers.Go(func() { a.reportTopology(ctx, topologies) })
	workers.Wait()
}

// adopt keeps the last good settings if the NodeSLO cannot be read.
func (a *Agent) adopt(slo *nodeSLO) {
	if slo != nil && slo.Fault != nil {
		a.setAccess("NodeSLO's fields", slo.Fault)
		return
	}
	a.setAccess("NodeSLO's fields", nil)
	a.board.Set(health.KoordinatorExtra, slo.unsupported())
	mailbox.Offer(a.settings, slo.overlay())
	mailbox.Offer(a.applications, cmp.Or(slo, &nodeSLO{}).Spec.HostApplications)
}

// setAccess raises one part's problem with the API server, or ends it if err is nil.
func (a *Agent) setAccess(part string, err error) {
	a.board.SetPart(health.KoordinatorAPI, part, wrap(part, err))
}

func wrap(part string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", part, err)
}
