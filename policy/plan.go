package policy

import (
	"maps"

	"github.com/ebbd/ebbd/topology"
)

// Snapshot is what is known of the node at one moment.
type Snapshot struct {
	CPU    CPUInput
	Active []Activity // the suppressed workloads that have used CPU lately
	Memory MemoryInput
	Disks  DisksInput
}

// Settings are the operator's choices.
type Settings struct {
	CPU    CPUSettings
	Memory MemorySettings
}

// Plan is what the node's workloads may use. The next plan is made from it.
type Plan struct {
	CPU    CPUPlan
	Shares SharePlan
	Idle   IdlePlan
	Memory MemoryPlan
	Disks  DisksPlan
	// Network has readings and a pace of its own: see PlanNetwork.
	Network NetworkPlan
}

// Restriction is what the node's plan asks of one workload, on top of its own limits.
type Restriction struct {
	Share Millicores      // Unlimited for none
	CPUs  topology.CPUSet // empty for anywhere
	Bound MemoryBound
	Disks map[Device]DiskTraffic // its shares of the disks that are capped
}

// Equal reports whether the two ask the same.
func (r Restriction) Equal(other Restriction) bool {
	return r.Share == other.Share && r.CPUs == other.CPUs && r.Bound == other.Bound && maps.Equal(r.Disks, other.Disks)
}

// Unrestricted is the restriction of a service.
func Unrestricted() Restriction { return Restriction{Share: Unlimited, Bound: unbounded()} }

// FirstPlan restricts nothing.
func FirstPlan() Plan {
	return Plan{
		CPU:     unrestrictedCPU(),
		Shares:  SharePlan{Quiet: Unlimited},
		Idle:    IdlePlan{Why: "there is no plan yet"},
		Memory:  MemoryPlan{Room: Unlimited},
		Network: UnlimitedNetwork(),
	}
}

// Next makes the node's next plan.
func Next(last Plan, snapshot Snapshot, settings Settings) Plan {
	plan := last
	plan.CPU = PlanCPU(last.CPU, snapshot.CPU, settings.CPU)
	plan.Shares = PlanShares(last.Shares, ShareInput{
		Now:     snapshot.CPU.Now,
		Elapsed: snapshot.CPU.Elapsed,
		Cap:     plan.CPU.Cap,
		Floor:   plan.CPU.Floor,
		Active:  snapshot.Active,
	})
	plan.Idle = planIdle(last.Idle, &snapshot, settings.CPU)
	// Memory and the disks are read less often than CPU.
	if snapshot.Memory.Now != last.Memory.ReadAt {
		plan.Memory = PlanMemory(last.Memory, snapshot.Memory, settings.Memory)
	}
	if snapshot.Disks.Now != last.Disks.ReadAt {
		plan.Disks = PlanDisks(last.Disks, snapshot.Disks)
	}
	return plan
}

// Restriction says who pays: best-effort workloads with CPU and disk, batch with memory too, and nobody else at all.
func (p *Plan) Restriction(uid string, kind Kind) Restriction {
	restriction := Unrestricted()
	if kind.Suppressed() {
		restriction.Share = p.Shares.Of(uid)
		restriction.CPUs = p.CPU.CPUs
		restriction.Disks = p.Disks.SharesOf(uid)
	}
	if kind == KindBatch {
		restriction.Bound = p.Memory.BoundOf(uid)
		restriction.Bound.Soft = min(restriction.Bound.Soft, p.Disks.CacheBoundOf(uid))
	}
	return restriction
}

// Common is the restriction of a batch workload that is quiet and far from any bound. While it stays the same, so
// does that of every workload which the plan does not name.
func (p *Plan) Common() Restriction { return p.Restriction("", KindBatch) }
