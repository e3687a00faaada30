package policy

// CapacitySettings are the shares of the node that services and batch together may fill.
type CapacitySettings struct{ CPUPercent, MemoryPercent int }

// Demand is what is not batch's to use.
type Demand struct{ Host, Services Amounts }

// CapacityInput is all that the advertised figure depends on.
type CapacityInput struct {
	Node, Reserved Amounts
	Peak           Demand
	Claimed        Amounts  // the batch requests of the node's unfinished pods
	Published      *Amounts // nil when the Node has no such keys
	Closed         string   // why no new room is offered, if so
	Withdraw       bool     // the keys should go once no pod needs them
	Young          bool     // the peak covers too little time to justify a higher figure
}

// CapacityPlan is what the Node's status should say.
type CapacityPlan struct {
	Offer   *Amounts // nil for no keys
	Idle    Amounts  // by the formula alone
	Reasons Reasons
}

// Openness is what decides whether a node offers new room at all.
type Openness struct {
	Asked, Draining, Held bool
	Pods, PodSlots        int64
	JustShort             bool   // of memory
	Pressure              string // kubelet's condition, if it reports one
}

// podLimitPercent of the node's pod slots may be taken before batch is offered no more.
const podLimitPercent = 90

// Closed says why no new room is offered, or returns "".
func (o Openness) Closed() string {
	switch {
	case !o.Asked:
		return "report.batch_capacity is off"
	case o.Draining:
		return "the node is being drained of batch"
	case o.Held:
		return "batch is on hold"
	case o.PodSlots > 0 && o.Pods*100 >= o.PodSlots*podLimitPercent:
		return "the node is near its limit of pods"
	case o.JustShort:
		return "memory has just been short"
	case o.Pressure != "":
		return "the node has " + o.Pressure
	default:
		return ""
	}
}

// A figure is rewritten when it is off by more than this, as koord-manager's is.
const capacityTolerancePercent = 10

// PlanCapacity decides what to advertise.
func PlanCapacity(in CapacityInput, settings CapacitySettings) CapacityPlan {
	usable := Amounts{CPU: percentOf(in.Node.CPU, settings.CPUPercent), Memory: percentOf(in.Node.Memory, settings.MemoryPercent)}
	host := in.Peak.Host.Max(in.Reserved)
	plan := CapacityPlan{Idle: usable.Minus(host).Minus(in.Peak.Services)}
	plan.Reasons.Addf("Idle capacity is %v = %d%% and %d%% of the node - host %v - services %v, at their recent peak.",
		plan.Idle, settings.CPUPercent, settings.MemoryPercent, host, in.Peak.Services)

	offer := plan.Idle
	switch {
	case in.Withdraw && in.Claimed == Amounts{}:
		plan.Reasons.Addf("Nothing is advertised: %s.", in.Closed)
		return plan
	case in.Closed != "":
		offer = in.Claimed
		plan.Reasons.Addf("No new room is offered: %s.", in.Closed)
	case in.Published != nil:
		old := *in.Published
		if in.Young && old != in.Claimed {
			offer = offer.Min(old)
		}
		offer = offer.Max(in.Claimed)
		if closeEnough(offer.CPU, old.CPU, in.Node.CPU) && closeEnough(offer.Memory, old.Memory, in.Node.Memory) {
			offer = old
		}
	}
	// A restarted kubelet fails the running pods that no longer fit.
	offer = offer.Max(in.Claimed)
	plan.Offer = &offer
	plan.Reasons.Addf("The Node offers %v, of which its pods request %v.", offer, in.Claimed)
	return plan
}

// percentOf rounds as koord-manager does: it truncates the part that is kept back.
func percentOf[T ~int64](whole T, percent int) T {
	return whole - T(float64(whole)*(float64(100-percent)/100))
}

// closeEnough also passes differences below a hundredth of the node, or a small figure would be rewritten for noise.
func closeEnough[T ~int64](fresh, old, node T) bool {
	return distance(fresh, old) <= max(old/100*capacityTolerancePercent, node/100)
}
