package policy

import "time"

// adaptive leaves batch unrestricted but for three things: cores kept free for the services, a cap when their demand
// nears the whole node, and a restriction when they wait behind batch.
type adaptive struct {
	peak    Millicores // the services' recent demand
	peakAt  time.Duration
	crowded bool
	wait    waitLimiter
	host    hostWeight
}

const (
	// With fewer cores, keeping one free would cost batch a third of the node or more.
	placementCores = 4
	// Headroom above the services' peak: this share of it, and at least one CPU.
	headroomPercent = 20
	peakFade        = 5 * time.Second
	peakHold        = 10 * time.Second

	// The cap on demand starts and ends at different levels, so that a load near either does not toggle it.
	crowdedPercent   = 85
	uncrowdedPercent = 75

	// A quota frees no whole CPU, and lengthens services' tail. So it answers only indirect waits that starve them:
	// by default, for as long as one of its periods.
	unplacedIndirectFactor = 20
)

func (a *adaptive) step(in CPUInput, use CPUUse, rise Millicores, tolerated time.Duration, reasons *Reasons) target {
	capacity := in.Picker.capacity()
	demand := use.shared() + rise + min(use.Late, use.Batch) // a starved service would use what it waits for
	want := cappedAt(Unlimited, BoundNothing)
	reasons.Addf("Services and the host use or wait for %v of the %v that batch may share.", demand, capacity)

	if in.Picker.placing() {
		want.size = a.place(in, demand)
		want.bound = BoundPlacement
		reasons.Addf("Placement leaves batch %d CPUs: whole cores stay free for the recent peak of %v plus %d%%, at least one CPU.",
			want.size/OneCPU, a.peak, headroomPercent)
	}

	// Weight for the host costs batch nothing, so it is tried before a restriction.
	a.wait.observe(in, use.shared(), tolerated)
	if a.host.step(in, a.wait.debt.full(), use.shared()*100 >= capacity*crowdedPercent) {
		a.wait.debt.empty()
	}
	if factor := a.host.factor(); factor > 1 {
		reasons.Addf("The host's services waited behind batch, so system.slice has %d times its weight.", factor)
	}

	// Services that are known not to wait have the node already, and a cap would only lengthen their tail. With
	// placement it stands in for the last core, which cannot be taken from batch.
	mayCap := a.wait.debt.full() || !in.WaitsExact || in.Picker.placing()
	a.crowded = (mayCap && demand*100 >= capacity*crowdedPercent) || (a.crowded && demand*100 >= capacity*uncrowdedPercent)
	if a.crowded {
		want.cap = capacity*crowdedPercent/100 - demand
		want.bound = BoundDemand
		reasons.Addf("Demand nears the whole node, so batch is capped at what is left of %d%% of it.", crowdedPercent)
	}

	if share := a.wait.sharePercent(in.Now); share < 100 {
		reasons.Addf("Services waited behind batch for longer than tolerated, so it is restricted until they have been calm for %v.", a.wait.patience)
		want = restrict(want, share, in.Picker, use, reasons)
	} else if in.Now < a.wait.restUntil {
		reasons.Addf("Services waited, but restricting batch did not reduce that. The next trial is in %v.", (a.wait.restUntil - in.Now).Round(time.Second))
	}
	return want
}

// shared is what services and the host use of the CPUs that batch may run on.
func (use CPUUse) shared() Millicores { return max(0, use.Services+use.Host-use.Exclusive) }

func (p *Picker) placing() bool { return !p.NoPlacement && len(p.cores) >= placementCores }

// place gives way at once. The peak fades only after demand has stayed well below it for a while.
func (a *adaptive) place(in CPUInput, demand Millicores) Millicores {
	if demand >= a.peak-a.peak/10 {
		a.peak = max(a.peak, demand)
		a.peakAt = in.Now
	} else if in.Now-a.peakAt >= peakHold {
		a.peak = blend(a.peak, demand, decay(in.Elapsed, peakFade))
	}
	free := roundUpToCPUs(a.peak + max(OneCPU, a.peak*headroomPercent/100))
	return in.Picker.wholeCores(in.Picker.capacity() - free)
}

// restrict leaves batch a share of what it would have had: of its cores where it is placed, and else of the idle CPU.
func restrict(want target, sharePercent Millicores, picker *Picker, use CPUUse, reasons *Reasons) target {
	want.bound = BoundWait
	if picker.placing() {
		want.size = picker.wholeCores(want.size * sharePercent / 100)
		reasons.Addf("It keeps %d CPUs.", want.size/OneCPU)
		return want
	}
	idle := picker.capacity() - use.shared()
	want.cap = min(want.cap, idle*sharePercent/100)
	reasons.Addf("It is capped at %d%% of the idle %v.", sharePercent, idle)
	return want
}

// WaitWatch is what a plan wants to hear of services' waits.
type WaitWatch struct {
	// An indirect wait is one behind other services, while batch holds a CPU that the task could have used. It is late
	// once it passes this many times the tolerated wait.
	IndirectFactor int
	// This much more waiting should wake the daemon ahead of its tick. Each is 0 if none would change the plan.
	Late, BehindHost time.Duration
}

// Watch takes the reading that the plan was made from.
func (plan *CPUPlan) Watch(in CPUInput) WaitWatch {
	watch := WaitWatch{IndirectFactor: 1, Late: plan.adaptive.wait.alarmAfter(in.Now)}
	if !in.Picker.placing() {
		watch.IndirectFactor = unplacedIndirectFactor
	}
	if plan.HostFactor > 1 {
		watch.BehindHost = plan.adaptive.host.expense.alarmAfter()
	}
	return watch
}
