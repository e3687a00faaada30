// Package advertise decides what the Node should say: its room for batch, and ebbd's condition.
package advertise

import (
	"time"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/policy"
)

// Input is all that the advertised figure depends on.
type Input struct {
	Now       time.Duration
	Config    *config.Config
	Enforcing bool
	Orders    control.Orders
	Problems  []health.Problem
	HasAPI    bool
	Node      *kube.Node // nil until the API server has sent it

	Machine, Reserved policy.Amounts
	Peak              policy.Demand
	Measured          bool // there is a peak

	Listed  bool // there is a current pod list
	Claims  policy.Claims
	ShortAt time.Duration // when evictions were last needed
	Starved bool
}

// Advertiser decides how much room for batch the Node offers.
type Advertiser struct {
	board *health.Board

	in          Input
	plan        policy.CapacityPlan
	publishedAt time.Duration // when the Node was last seen with a figure; another process's may have gone at the start
}

const (
	// A pod that the scheduler has bound reaches the pod list within this time.
	bindTime = 3 * time.Second
	shortFor = 30 * time.Second
)

// New does no I/O.
func New(board *health.Board) *Advertiser {
	return &Advertiser{board: board, in: Input{Config: config.Default()}}
}

// Advertising reports whether it is for ebbd to offer the Node's room.
func (a *Advertiser) Advertising() bool {
	return a.in.Config.Report.BatchCapacity && a.in.Node != nil && !report.OfferedByOthers(a.in.Node)
}

// Plan returns what to publish, or nil if the figure on the Node is to be left alone.
func (a *Advertiser) Plan(in Input) *policy.CapacityPlan {
	a.in = in
	capacity := policy.CapacityInput{Node: in.Machine, Reserved: in.Reserved, Peak: in.Peak, Claims: in.Claims, Closed: in.closed()}
	if in.Node != nil {
		capacity.Published = in.Node.Published()
	}
	if capacity.Published != nil {
		a.publishedAt = in.Now
	}
	capacity.JustRemoved = in.Now-a.publishedAt < bindTime

	ceded := in.Config.Report.BatchCapacity && in.Node != nil && report.OfferedByOthers(in.Node)
	a.board.Set(health.CapacityOwned, health.ErrorIf(ceded, "the Node has %s, or koord-manager's annotation", kube.KoordinatorCPU))

	settings := in.Config.Capacity
	plan := policy.PlanCapacity(capacity, policy.CapacitySettings{CPUPercent: settings.CPUPercent, MemoryPercent: settings.MemoryPercent})
	a.plan = plan
	// Without a current list the pods' requests are unknown, and without a reading so is the room.
	if capacity.Closed == "" && (!in.Listed || !in.Measured) {
		a.plan.Closed = ""
		return nil
	}
	return &plan
}

// closed says why no room is to be offered, or returns "".
func (in Input) closed() string {
	switch {
	case !in.Config.Report.BatchCapacity:
		return "report.batch_capacity is off"
	case !in.Enforcing:
		return "ebbd only observes"
	case in.Node == nil:
		return "the Node has not been read"
	case report.OfferedByOthers(in.Node):
		return "another program offers it"
	}
	// With these, new pods would get no limits.
	for _, problem := range in.Problems {
		if problem.Code == health.NoCgroups || problem.Code == health.ReadFailing || problem.Code == health.NoPodList {
			return problem.Title
		}
	}
	slots, _ := in.Node.Status.Allocatable["pods"].Value() // the API server has checked it
	return policy.Openness{
		Draining:  in.Orders.Drain,
		Held:      in.Orders.Hold,
		Pods:      in.Claims.Pods,
		PodSlots:  slots,
		JustShort: in.ShortAt != 0 && in.Now-in.ShortAt < shortFor,
		Starved:   in.Starved,
		Pressure:  in.Node.Pressure(),
	}.Closed()
}

// Status returns the figures of the last plan, and the reasons for them. What the Node offers is read from the Node.
func (a *Advertiser) Status(node *kube.Node) (control.Capacity, policy.Reasons) {
	status := control.Capacity{Advertising: a.Advertising(), Claimed: a.in.Claims.Ebbd}
	if node != nil {
		status.Advertised = node.Published()
	}
	asked := a.in.Config.Report.BatchCapacity
	status.MayBeOpen = status.Advertised != nil || (asked && node == nil && a.in.HasAPI)
	if asked {
		status.Closed = a.plan.Closed
	}
	if !a.in.Measured {
		return status, nil
	}
	idle := a.plan.Idle
	status.Idle = &idle
	if !asked {
		return status, a.plan.Reasons[:1]
	}
	return status, a.plan.Reasons
}
