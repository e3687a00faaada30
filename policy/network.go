package policy

import "time"

// The directions of a link.
const (
	Inbound = iota
	Outbound
)

// DirectionNames are as the manual has them.
var DirectionNames = [2]string{Inbound: "inbound", Outbound: "outbound"}

// Transport keeps TCP apart from the rest. A flood of datagrams does not slow down, and would leave TCP nothing.
type Transport uint8

// The transports.
const (
	TCP Transport = iota
	Datagrams
)

// Flow is what one suppressed workload moves by one transport.
type Flow struct {
	UID       string
	Transport Transport
}

// NetworkInput is one reading of the node's link.
type NetworkInput struct {
	Now, Elapsed time.Duration
	Bandwidth    BitRate // in each direction; 0 if it is not known
	Held         bool
	Directions   [2]LinkUse
}

// LinkUse is what has moved in one direction since the last reading.
type LinkUse struct {
	Total Bytes            // by the devices' counters
	Batch map[Flow]FlowUse // the flows that have done anything
}

// FlowUse is one flow's part of that.
type FlowUse struct {
	Bytes    Bytes
	HeldBack bool
	Request  Millicores // shares are in proportion to its workload's request for CPU
}

// NetworkPlan is the node's plan for its link. The next plan is made from it.
type NetworkPlan struct {
	Bandwidth  BitRate
	Directions [2]LinkPlan
}

// LinkPlan is the plan for one direction.
type LinkPlan struct {
	Cap   BitRate // for all suppressed workloads together
	Bound Bound   // nothing, demand or hold
	Batch BitRate // smoothed

	// others is the devices' count less batch's. It is below zero if some of batch's traffic does not use the link after
	// all, as when a Service's address stands for a pod on this node. The cap then rises by as much.
	others BitRate
	// Some drivers bring their counters up to date only each second or two. This is what batch has moved since.
	uncounted    Bytes
	uncountedFor time.Duration

	shares map[Flow]flowShare // for the flows that have moved anything lately
	quiet  BitRate            // for each of the rest
}

type flowShare struct {
	quota          BitRate
	used           BitRate // smoothed
	request        Millicores
	usedAt, heldAt time.Duration
}

func (s flowShare) hungry(now time.Duration) bool { return s.heldAt != 0 && now-s.heldAt < hungryFor }

const (
	// NetworkFloor is what batch always keeps in each direction, and leastFlowRate what each flow does.
	NetworkFloor  = 5 * Mbit
	leastFlowRate = Mbit

	// The devices' counters leave out part of what a link charges for: frames' gaps, and often the headers of segments.
	usablePercent = 95
	// The rest of what services leave is room for them to grow into, which is how their demand shows.
	leftoverPercent = 95

	// Services' rate counts in full at once, and fades over this time.
	networkSmoothing = 200 * time.Millisecond
	// A device whose counters stand still for this long is taken to be idle.
	countersLag = 3 * time.Second
	// A flow that was held back can be silent for some of TCP's timeouts, and still want all that it can get.
	hungryFor = time.Second
)

// UnlimitedNetwork limits nothing.
func UnlimitedNetwork() NetworkPlan {
	link := LinkPlan{Cap: Unlimited, Bound: BoundNothing}
	return NetworkPlan{Directions: [2]LinkPlan{link, link}}
}

// PlanNetwork gives batch what services leave of the link.
func PlanNetwork(last NetworkPlan, in NetworkInput) NetworkPlan {
	plan := NetworkPlan{Bandwidth: in.Bandwidth}
	for direction, use := range in.Directions {
		link := last.Directions[direction]
		link.observeFlows(in, use)
		link.observeOthers(in, use)
		switch {
		case in.Held:
			link.Bound = BoundHold
			link.divide(NetworkFloor, in.Now)
		case in.Bandwidth != 0:
			link.Bound = BoundDemand
			leftover := in.Bandwidth*usablePercent/100 - link.others
			link.divide(max(leftover*leftoverPercent/100, NetworkFloor), in.Now)
		default:
			link.Bound = BoundNothing
			link.Cap = Unlimited
		}
		plan.Directions[direction] = link
	}
	return plan
}

// observeFlows makes a new map, since the last plan may still be read.
func (link *LinkPlan) observeFlows(in NetworkInput, use LinkUse) {
	weight := decay(in.Elapsed, networkSmoothing)
	last := link.shares
	link.shares = make(map[Flow]flowShare, len(last))
	for flow, share := range last {
		if in.Now-share.usedAt < hungryFor {
			share.used = blend(share.used, BitRateOf(use.Batch[flow].Bytes, in.Elapsed), weight)
			link.shares[flow] = share
		}
	}
	var moved Bytes
	for flow, fresh := range use.Batch {
		share, known := link.shares[flow]
		if !known {
			share.used = BitRateOf(fresh.Bytes, in.Elapsed)
		}
		share.request = fresh.Request
		share.usedAt = in.Now
		if fresh.HeldBack {
			share.heldAt = in.Now
		}
		link.shares[flow] = share
		moved += fresh.Bytes
	}
	link.Batch = blend(link.Batch, BitRateOf(moved, in.Elapsed), weight)
	link.uncounted += moved
}

func (link *LinkPlan) observeOthers(in NetworkInput, use LinkUse) {
	link.uncountedFor += in.Elapsed
	if use.Total == 0 && link.uncountedFor < countersLag {
		return
	}
	fresh := BitRateOf(use.Total-link.uncounted, link.uncountedFor)
	link.others = max(fresh, blend(link.others, fresh, decay(link.uncountedFor, networkSmoothing)))
	link.uncounted = 0
	link.uncountedFor = 0
}

// divide shares a cap out by request. What one flow does not use goes to the others.
func (link *LinkPlan) divide(budget BitRate, now time.Duration) {
	link.Cap = budget
	var all bids[Flow, BitRate]
	hungry := 0
	for flow, share := range link.shares {
		wanted := share.used
		if share.hungry(now) {
			wanted = budget
			hungry++
		}
		all = append(all, bid[Flow, BitRate]{bidder: flow, request: float64(max(share.request, 1)), least: leastFlowRate, wanted: wanted})
	}
	all.divide(budget, func(flow Flow, quota BitRate) {
		share := link.shares[flow]
		share.quota = quota
		link.shares[flow] = share
	})
	link.quiet = max(budget/BitRate(hungry+1), leastFlowRate)
}

// ShareOf returns the rate that a flow may have.
func (link *LinkPlan) ShareOf(flow Flow) BitRate {
	if link.Bound == BoundNothing {
		return Unlimited
	}
	if share, active := link.shares[flow]; active {
		return share.quota
	}
	return link.quiet
}

// UseOf returns what a workload moves, smoothed.
func (link *LinkPlan) UseOf(uid string) BitRate {
	return link.shares[Flow{UID: uid, Transport: TCP}].used + link.shares[Flow{UID: uid, Transport: Datagrams}].used
}

// holdsBack returns the cause of a cap that has just cost the workload packets, or BoundNothing.
func (plan *NetworkPlan) holdsBack(uid string, now time.Duration) Bound {
	for _, link := range plan.Directions {
		for _, transport := range []Transport{TCP, Datagrams} {
			if link.shares[Flow{UID: uid, Transport: transport}].hungry(now) {
				return link.Bound
			}
		}
	}
	return BoundNothing
}

// Services is what all but batch move. A peak fades.
func (link *LinkPlan) Services() BitRate { return max(0, link.others) }

// Busy reports whether batch moves enough to have to give way at short notice.
func (plan *NetworkPlan) Busy() bool {
	for _, link := range plan.Directions {
		if link.Bound == BoundDemand && link.Batch > plan.Bandwidth*(100-usablePercent)/100 {
			return true
		}
	}
	return false
}

// Reasons says how each cap comes about.
func (plan *NetworkPlan) Reasons() (reasons Reasons) {
	for direction, link := range plan.Directions {
		name := DirectionNames[direction]
		switch link.Bound {
		case BoundHold:
			reasons.Addf("Batch's %s traffic is on hold, at its floor of %v.", name, link.Cap)
		case BoundDemand:
			reasons.Addf("Batch's %s traffic may be %v: the link has %v, of which %d%% is usable, and services use %v. It is %v.",
				name, link.Cap, plan.Bandwidth, usablePercent, link.Services(), link.Batch)
		}
	}
	return reasons
}
