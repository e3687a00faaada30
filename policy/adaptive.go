package policy

import "time"

// adaptive leaves batch unrestricted but for three things: cores kept free for the services, a cap when their demand
// nears the whole node, and a restriction when they wait behind batch.
type adaptive struct {
	peak           Millicores // the services' recent demand
	peakAt         time.Duration
	crowded, tight bool
	wait           waitLimiter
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

	// Linux can leave two services on one CPU for 200 ms while batch has another to itself. A cap just above what is idle
	// ends that. It costs batch nothing under steady load, but under bursts it outlasts each burst. It starts when this
	// little is idle, and lasts until a whole CPU is.
	tightIdle  Millicores = 750
	tightSlack Millicores = 150

	// Kubelet's housekeeping stays below this.
	busyUse Millicores = 400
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

	idle := capacity - demand
	a.crowded = demand*100 >= capacity*crowdedPercent || (a.crowded && demand*100 >= capacity*uncrowdedPercent)
	a.tight = capacity > OneCPU && (idle < tightIdle || (a.tight && idle < OneCPU))
	if a.crowded {
		want.cap = capacity*crowdedPercent/100 - demand
		want.bound = BoundDemand
		reasons.Addf("Demand nears the whole node, so batch is capped at what is left of %d%% of it.", crowdedPercent)
	} else if a.tight {
		want.cap = idle + tightSlack
		want.bound = BoundDemand
		reasons.Addf("Services need part of every CPU, so batch is capped at the idle %v plus %v, and cannot keep one to itself.", idle, tightSlack)
	}

	if share := a.wait.sharePercent(in, use.shared(), tolerated); share < 100 {
		reasons.Addf("Services waited behind batch for longer than tolerated, so it is restricted until they have been calm for %v.", a.wait.patienceAt(use.shared()))
		want = a.restrict(want, share, in.Picker, use, reasons)
	} else if in.Now < a.wait.restUntil {
		reasons.Addf("Services waited, but restricting batch did not reduce that. The next trial is in %v.", (a.wait.restUntil - in.Now).Round(time.Second))
	}
	return want
}

// shared is what services and the host use of the CPUs that batch may run on.
func (use CPUUse) shared() Millicores { return max(0, use.Services+use.Host-use.Exclusive) }

func (p *Picker) placing() bool { return len(p.cores) >= placementCores }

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

// restrict leaves batch a share of what it would have had.
//
// On a small node, service pods do better beside a quota than on a free core, where they queue behind each other. The
// host's processes do not outweigh batch, and suffer whenever it runs beside them, so a busy host gets the core.
func (a *adaptive) restrict(want target, share Millicores, picker *Picker, use CPUUse, reasons *Reasons) target {
	capacity := picker.capacity()
	kept := picker.wholeCores(min(want.size, capacity) * share / 100)
	left := capacity - use.shared()
	want.bound = BoundWait
	if picker.placing() || use.Host > max(use.Services, busyUse) {
		want.size = kept
		reasons.Addf("It keeps %d CPUs.", kept/OneCPU)
		// Services that overflow one freed core queue on it unseen. So the cap goes only once they have shown that they fit.
		fit := use.shared()*100 < (capacity-kept)*crowdedPercent
		if picker.placing() || (fit && !a.wait.trying) {
			return want
		}
	}
	if use.Host+use.Late > use.Services {
		left = min(left, kept) // a starved host's use understates its need
	}
	want.cap = min(want.cap, left*share/100)
	reasons.Addf("It is capped at %d%% of the %v left for it.", share, left)
	return want
}
