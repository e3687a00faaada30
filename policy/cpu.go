package policy

import (
	"cmp"
	"time"

	"github.com/ebbd/ebbd/topology"
)

// Suppression is the way batch's CPU is held back.
type Suppression string

// The ways.
const (
	SuppressAdaptive Suppression = "adaptive"
	SuppressCPUSet   Suppression = "cpuset"
	SuppressQuota    Suppression = "quota"
	SuppressOff      Suppression = "off"
)

// CPUSettings are the operator's choices.
type CPUSettings struct {
	Suppress         Suppression
	ThresholdPercent int
	MinPercent       int
	Floor            Millicores
	ToleratedWait    time.Duration
	Idle             string
}

// CPUUse is the CPU time used since the last reading.
type CPUUse struct {
	Services  Millicores `json:"services_millicores"`  // service and critical pods
	Host      Millicores `json:"host_millicores"`      // everything outside the pods root
	Batch     Millicores `json:"batch_millicores"`     // everything that is suppressed
	Exclusive Millicores `json:"exclusive_millicores"` // the part of Services and Host on CPUs closed to batch
	Late      Millicores `json:"late_millicores"`      // services' waits behind batch that passed the tolerated length, alone or together
}

// CPUInput is one reading of the node.
type CPUInput struct {
	Now      time.Duration // on a monotonic clock
	Elapsed  time.Duration // since the last reading
	Use      CPUUse
	Picker   *Picker
	Reserved Millicores // set aside for the host by kubelet or Koordinator
	Confined bool       // Koordinator's pins and kubelet's reserved CPUs hold even with suppression off

	WaitsExact    bool       // BPF measures Use.Late, which is otherwise a guess or unknown
	HostLate      Millicores // the part of Use.Late that is system.slice's
	HostWaited    Millicores // system.slice's waits behind batch, late or not
	BehindHost    Millicores // other services' waits for a CPU that system.slice held
	HostWeighable bool       // system.slice's weight is ebbd's to raise

	Suppressible bool // there is a batch or best-effort pod
	Held         bool // the operator said "hold"
}

// Bound names what limits batch at the moment.
type Bound string

// The bounds.
const (
	BoundNothing   Bound = "nothing"
	BoundBudget    Bound = "budget"
	BoundPlacement Bound = "placement"
	BoundDemand    Bound = "demand"
	BoundWait      Bound = "wait"
	BoundHold      Bound = "hold"
)

// CPUPlan is the node's plan for CPU. The next plan is made from it, so it also carries the controller's memory.
type CPUPlan struct {
	Cap     Millicores      // for all suppressed workloads together
	CPUs    topology.CPUSet // empty when they may run anywhere
	Budget  Millicores      // the CPU time that the cap and the CPUs leave them
	Floor   Millicores
	Bound   Bound
	Use     CPUUse // smoothed
	Reasons Reasons
	// HostFactor multiplies system.slice's weight.
	HostFactor int

	cap, size ramp
	adaptive  adaptive
	primed    bool
}

// target is what a mode would give batch if there were no need to move gently.
type target struct {
	cap   Millicores
	size  Millicores // the CPUs, in millicores
	bound Bound
}

func cappedAt(limit Millicores, bound Bound) target {
	return target{cap: limit, size: Unlimited, bound: bound}
}

const (
	// smoothing evens out /proc/stat, which counts in steps of 10 ms, and still shows a spike within one tick.
	smoothing = 100 * time.Millisecond
	// A budget near a whole number of CPUs would otherwise move batch every second.
	cpusetPatience = 30 * time.Second
)

func unrestrictedCPU() CPUPlan {
	return CPUPlan{Cap: Unlimited, Bound: BoundNothing, HostFactor: 1, cap: ramp{value: Unlimited}, size: ramp{value: Unlimited}}
}

// PlanCPU makes the node's next plan for CPU.
func PlanCPU(plan CPUPlan, in CPUInput, settings CPUSettings) CPUPlan {
	node := MillicoresOf(in.Picker.Online)
	plan.Reasons = nil
	plan.HostFactor = 1
	plan.Floor = max(settings.Floor, node*Millicores(settings.MinPercent)/100)
	rise := plan.smooth(in)
	pace := pace{now: in.Now, step: node / 10, deadBand: node / 100, ceiling: node, floor: plan.Floor}

	var want target
	switch {
	case !in.Suppressible:
		plan.Reasons.Addf("There is no batch or best-effort pod to hold back.")
		return plan.lifted(node, topology.CPUSet{})
	case in.Held:
		want = cappedAt(plan.Floor, BoundHold)
		plan.Reasons.Addf("Batch is on hold, at its floor of %v.", plan.Floor)
	case settings.Suppress == SuppressOff:
		plan.Reasons.Addf("Suppression is off.")
		if in.Confined {
			cpus := in.Picker.confine(Unlimited)
			return plan.lifted(cmp.Or(MillicoresOf(cpus), node), cpus)
		}
		return plan.lifted(node, topology.CPUSet{})
	case in.Picker.capacity() == 0:
		want = cappedAt(plan.Floor, BoundPlacement)
		plan.Reasons.Addf("Every CPU is exclusive, reserved or isolated, so batch stays at its floor of %v.", plan.Floor)
	case settings.Suppress == SuppressQuota:
		want = cappedAt(plan.budget(in, settings, node), BoundBudget)
	case settings.Suppress == SuppressCPUSet:
		want = target{cap: Unlimited, size: roundUpToCPUs(plan.budget(in, settings, node)), bound: BoundBudget}
	default:
		want = plan.adaptive.step(in, plan.Use, rise, settings.ToleratedWait, &plan.Reasons)
		plan.HostFactor = plan.adaptive.host.factor()
		// Each write of a quota hands batch a fresh period's worth, so the cap should not follow the noise.
		pace.step = max(pace.step, OneCPU)
		pace.deadBand = node / 20
	}
	plan.approach(want, in.Picker, pace)
	return plan
}

// smooth takes a reading into the averages. It returns by how much service pods' use of the shared CPUs is above
// its average: their use is counted exactly, so a rise can be believed at once.
func (plan *CPUPlan) smooth(in CPUInput) (rise Millicores) {
	weight := decay(in.Elapsed, smoothing)
	if !plan.primed {
		weight = 1
		plan.primed = true
	}
	old, fresh := plan.Use, in.Use
	plan.Use = CPUUse{
		Services:  blend(old.Services, fresh.Services, weight),
		Host:      blend(old.Host, fresh.Host, weight),
		Batch:     blend(old.Batch, fresh.Batch, weight),
		Exclusive: blend(old.Exclusive, fresh.Exclusive, weight),
		Late:      blend(old.Late, fresh.Late, weight),
	}
	if in.Elapsed < smoothing/2 {
		return 0
	}
	onExclusiveCPUs := max(0, fresh.Exclusive-plan.Use.Exclusive)
	return max(0, fresh.Services-plan.Use.Services-onExclusiveCPUs)
}

// budget is Koordinator's formula. It may be negative.
func (plan *CPUPlan) budget(in CPUInput, settings CPUSettings, node Millicores) Millicores {
	host := max(plan.Use.Host, in.Reserved)
	budget := node*Millicores(settings.ThresholdPercent)/100 - plan.Use.Services - host
	plan.Reasons.Addf("Budget %v = %d%% of %v - services %v - host %v (the larger of its use and its reservation).",
		budget, settings.ThresholdPercent, node, plan.Use.Services, host)
	return budget
}

// approach moves the plan towards the target.
func (plan *CPUPlan) approach(want target, picker *Picker, capPace pace) {
	plan.Cap = plan.cap.move(want.cap, capPace)
	if want.cap < plan.Floor {
		plan.Reasons.Addf("The cap stays at the floor of %v, at which pods still start.", plan.Floor)
	}

	sizePace := pace{
		now:      capPace.now,
		step:     roundUpToCPUs(capPace.step),
		deadBand: OneCPU,
		floor:    roundUpToCPUs(plan.Floor),
		ceiling:  picker.capacity(),
	}
	if want.bound == BoundBudget && want.size != Unlimited {
		sizePace.patience = cpusetPatience
	}
	plan.CPUs = picker.confine(plan.size.move(want.size, sizePace))

	plan.Budget = min(plan.Cap, MillicoresOf(picker.Online))
	if !plan.CPUs.IsZero() {
		plan.Budget = min(plan.Budget, MillicoresOf(plan.CPUs))
	}
	// While a restriction is still being eased off, its cause remains the bound.
	if want.bound != BoundNothing || (plan.Cap == Unlimited && plan.size.value == Unlimited) {
		plan.Bound = want.bound
	}
}

// lifted drops every restriction at once.
func (plan *CPUPlan) lifted(budget Millicores, cpus topology.CPUSet) CPUPlan {
	free := unrestrictedCPU()
	free.CPUs = cpus
	free.Budget = budget
	free.Floor = plan.Floor
	free.Use = plan.Use
	free.Reasons = plan.Reasons
	free.primed = true
	return free
}
