// Package advertise decides what the Node should say: its room for batch, its topology and ebbd's condition.
package advertise

import (
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/policy"
)

// Input is all that the advertised figure depends on.
type Input struct {
	Now    time.Duration
	Config *config.Config
	Orders control.Orders
	Node   *kube.Node // nil until the API server has sent it

	Machine, Reserved policy.Amounts
	Peak              policy.Demand
	Measured          bool // there is a peak

	Listed     bool // there is a current pod list
	Claimed    policy.Amounts
	Unfinished int64         // pods
	ShortAt    time.Duration // when evictions were last needed
	Stopping   bool
}

// Advertiser decides how much room for batch the Node offers.
type Advertiser struct {
	board *health.Board

	measured    bool
	input       policy.CapacityInput
	plan        policy.CapacityPlan
	advertising bool
	overwrites  []time.Duration // when another writer last changed the figure
	offered     []policy.Amounts
}

const (
	// managerAnnotation is koord-manager's note of the figures that it computed.
	managerAnnotation = "node.koordinator.sh/originExtendedAllocatable"

	// Another writer that changes the figure this often within the window owns it.
	overwriteLimit  = 3
	overwriteWindow = 10 * time.Minute
	offersKept      = 8

	youngFor = time.Minute
	shortFor = 30 * time.Second
)

// New does no I/O.
func New(board *health.Board) *Advertiser { return &Advertiser{board: board} }

// Advertising reports whether the figure on the Node is ebbd's.
func (a *Advertiser) Advertising() bool { return a.advertising }

// NoteNode counts the changes of the figure that ebbd did not ask for.
func (a *Advertiser) NoteNode(old, node *kube.Node, now time.Duration) {
	if old == nil || old.Published() == nil || !a.advertising || a.plan.Offer == nil {
		return
	}
	fresh := node.Published()
	if fresh == nil || (*fresh != *old.Published() && !slices.Contains(a.offered, *fresh)) {
		a.overwrites = loop.Recent(a.overwrites, now, overwriteLimit)
	}
}

// Plan returns what to publish, or nil if the figure on the Node is to be left alone.
func (a *Advertiser) Plan(in Input) *policy.CapacityPlan {
	asked, settings := in.Config.Report.BatchCapacity, in.Config.Capacity
	a.measured = in.Measured
	a.input = policy.CapacityInput{
		Node:     in.Machine,
		Reserved: in.Reserved,
		Peak:     in.Peak,
		Claimed:  in.Claimed,
		Young:    in.Now < min(youngFor, time.Duration(settings.Window)),
		Withdraw: !asked || in.Orders.Drain,
	}
	var owned, managed bool
	if in.Node != nil {
		_, owned = in.Node.Metadata.Annotations[report.OwnerAnnotation]
		_, managed = in.Node.Metadata.Annotations[managerAnnotation]
		a.input.Published = in.Node.Published()
		a.input.Closed = in.closed()
	}
	contested := len(a.overwrites) == overwriteLimit && in.Now-a.overwrites[0] < overwriteWindow
	ceded := managed || contested
	a.board.Set(health.CapacityOwned, health.ErrorIf(asked && ceded, "koord-manager's annotation is on the Node, or the figure keeps being overwritten"))
	a.advertising = asked && !ceded && in.Node != nil

	plan := policy.PlanCapacity(a.input, policy.CapacitySettings{CPUPercent: settings.CPUPercent, MemoryPercent: settings.MemoryPercent})
	a.plan = plan
	if plan.Offer != nil && !slices.Contains(a.offered, *plan.Offer) {
		a.offered = loop.Recent(a.offered, *plan.Offer, offersKept)
	}
	// Without a current list the pods' requests are unknown, and without a reading so is the room.
	known := in.Listed && (in.Measured || a.input.Closed != "")
	if (!asked && !owned) || ceded || !known {
		return nil
	}
	return &plan
}

func (in Input) closed() string {
	if in.Stopping {
		return "ebbd has stopped"
	}
	slots, _ := in.Node.Status.Allocatable["pods"].Value() // the API server has checked it
	return policy.Openness{
		Asked:     in.Config.Report.BatchCapacity,
		Draining:  in.Orders.Drain,
		Held:      in.Orders.Hold,
		Pods:      in.Unfinished,
		PodSlots:  slots,
		JustShort: in.ShortAt != 0 && in.Now-in.ShortAt < shortFor,
		Pressure:  in.Node.Pressure(),
	}.Closed()
}

// Status returns the figures of the last plan, and the reasons for them.
func (a *Advertiser) Status() (control.Capacity, policy.Reasons) {
	status := control.Capacity{Claimed: a.input.Claimed}
	if a.advertising {
		status.Advertised = a.input.Published
		status.Closed = a.input.Closed
	}
	if !a.measured {
		return status, nil
	}
	idle := a.plan.Idle
	status.Idle = &idle
	if !a.advertising {
		return status, a.plan.Reasons[:1]
	}
	return status, a.plan.Reasons
}
