package policy

// CapacitySettings are the shares of the node that services and batch together may fill.
type CapacitySettings struct{ CPUPercent, MemoryPercent int }

// Demand is what is not batch's to use.
type Demand struct {
	Host     Amounts `json:"host"`
	Services Amounts `json:"services"` // with the memory of best-effort pods
}

// Claims are the requests of the node's unfinished pods.
type Claims struct {
	Ebbd        Amounts // of the resources that ebbd offers
	Koordinator Amounts // of Koordinator's, which use the same room
	Pods        int64
}

// With adds a pod, unless it has finished. A unit claims nothing.
func (c Claims) With(pod *Pod) Claims {
	if pod.Finished || pod.Unit {
		return c
	}
	return Claims{Ebbd: c.Ebbd.Plus(pod.Claim), Koordinator: c.Koordinator.Plus(pod.KoordinatorClaim), Pods: c.Pods + 1}
}

// CapacityInput is all that the advertised figure depends on.
type CapacityInput struct {
	Node, Reserved Amounts
	Peak           Demand
	Claims         Claims
	Published      *Amounts // nil when the Node has no such keys
	JustRemoved    bool     // pods that were bound against the last figure may not be in the pod list yet
	Closed         string   // why no room is to be offered, whatever is idle
}

// CapacityPlan is what the Node's status should say.
type CapacityPlan struct {
	Offer   *Amounts // nil for no keys
	Closed  string   // why there is no offer
	Idle    Amounts  // by the formula alone
	Reasons Reasons
}

// Openness is what decides whether a node offers new room at all.
type Openness struct {
	Draining, Held bool
	Pods, PodSlots int64
	JustShort      bool // of memory
	Starved        bool
	Pressure       string // kubelet's condition, if it reports one
}

// podLimitPercent of the node's pod slots may be taken before batch is offered no more.
const podLimitPercent = 90

// Closed says why no new room is offered, or returns "".
func (o Openness) Closed() string {
	switch {
	case o.Draining:
		return "the node is being drained of batch"
	case o.Held:
		return "batch is on hold"
	case o.PodSlots > 0 && o.Pods*100 >= o.PodSlots*podLimitPercent:
		return "the node is near its limit of pods"
	case o.JustShort:
		return "memory has just been short"
	case o.Starved:
		return "its batch is starved of CPU"
	case o.Pressure != "":
		return "the node has " + o.Pressure
	default:
		return ""
	}
}

// A figure is rewritten when it is off by more than this, as koord-manager's is.
const capacityTolerancePercent = 10

// PlanCapacity decides what to advertise: the true figure, or no keys at all. The scheduler sends no pod to a node
// without them, while kubelet admits and keeps every pod that it has been sent. A figure below what pods claim would
// do the opposite: the scheduler would refill it as they end, and kubelet would fail them.
func PlanCapacity(in CapacityInput, settings CapacitySettings) CapacityPlan {
	usable := Amounts{CPU: percentOf(in.Node.CPU, settings.CPUPercent), Memory: percentOf(in.Node.Memory, settings.MemoryPercent)}
	host := in.Peak.Host.Max(in.Reserved)
	plan := CapacityPlan{Idle: usable.Minus(host).Minus(in.Peak.Services)}
	plan.Reasons.Addf("Idle capacity is %v = %d%% and %d%% of the node - host %v - services %v, at their recent peak.",
		plan.Idle, settings.CPUPercent, settings.MemoryPercent, host, in.Peak.Services)
	if in.Claims.Koordinator != (Amounts{}) {
		plan.Reasons.Addf("Pods that ask for Koordinator's resources take %v of that.", in.Claims.Koordinator)
	}

	offer := plan.Idle.Minus(in.Claims.Koordinator)
	if old := in.Published; old != nil {
		offer = Amounts{CPU: keepIfClose(offer.CPU, old.CPU, in.Node.CPU), Memory: keepIfClose(offer.Memory, old.Memory, in.Node.Memory)}
	}
	switch {
	case in.Closed != "":
		plan.Closed = in.Closed
	case !offer.Covers(in.Claims.Ebbd):
		plan.Closed = "its pods request more than is idle"
	case in.Published != nil && !offer.Covers(*in.Published), in.Published == nil && in.JustRemoved:
		// A pod that is on its way would fail against a lower figure, so there is none in between.
		plan.Closed = "a new figure is about to be published"
	default:
		plan.Offer = &offer
		plan.Reasons.Addf("The Node offers %v, of which its pods request %v.", offer, in.Claims.Ebbd)
		return plan
	}
	plan.Reasons.Addf("The Node offers no room: %s.", plan.Closed)
	return plan
}

// percentOf rounds as koord-manager does: it truncates the part that is kept back.
func percentOf[T ~int64](whole T, percent int) T {
	return whole - T(float64(whole)*(float64(100-percent)/100))
}

// keepIfClose keeps the old figure while it is close enough. It also passes differences below a hundredth of the node, or a
// small figure would be rewritten for noise.
func keepIfClose[T ~int64](fresh, old, node T) T {
	if distance(fresh, old) <= max(old/100*capacityTolerancePercent, node/100) {
		return old
	}
	return fresh
}
