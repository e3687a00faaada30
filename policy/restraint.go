package policy

import (
	"slices"
	"strings"
)

// Resource is one of the things that batch borrows.
type Resource string

// The resources.
const (
	ResourceCPU     Resource = "cpu"
	ResourceMemory  Resource = "memory"
	ResourceDisk    Resource = "disk"
	ResourceNetwork Resource = "network"
)

// Restraint is a resource that the node's plan keeps a workload short of, and the cause.
type Restraint struct {
	Resource Resource `json:"resource"`
	Cause    Bound    `json:"cause"`
}

// Restrains reports whether one of the restraints is on the resource.
func Restrains(restraints []Restraint, resource Resource) bool {
	return slices.ContainsFunc(restraints, func(r Restraint) bool { return r.Resource == resource })
}

// PossibleRestraints lists all that a plan can come to.
func PossibleRestraints() []Restraint {
	var all []Restraint
	add := func(resource Resource, causes ...Bound) {
		for _, cause := range causes {
			all = append(all, Restraint{Resource: resource, Cause: cause})
		}
	}
	add(ResourceCPU, BoundBudget, BoundPlacement, BoundDemand, BoundWait, BoundHold)
	add(ResourceMemory, BoundDemand)
	add(ResourceDisk, BoundWait, BoundHold)
	add(ResourceNetwork, BoundDemand, BoundHold)
	return all
}

// Meaning is a clause for people who have not read the manual.
func (b Bound) Meaning() string {
	switch b {
	case BoundBudget:
		return "batch and services together may fill only a set share of the node"
	case BoundPlacement:
		return "cores are kept for services"
	case BoundDemand:
		return "services need the rest"
	case BoundWait:
		return "services waited behind batch"
	case BoundHold:
		return "an operator has put batch on hold"
	default:
		return "batch has whatever services leave"
	}
}

// DescribeRestraints names each cause once, after the resources that it is behind.
func DescribeRestraints(restraints []Restraint) string {
	var causes []Bound
	resources := map[Bound][]string{}
	for _, restraint := range restraints {
		if !slices.Contains(causes, restraint.Cause) {
			causes = append(causes, restraint.Cause)
		}
		resources[restraint.Cause] = append(resources[restraint.Cause], string(restraint.Resource))
	}
	var clauses []string
	for _, cause := range causes {
		clauses = append(clauses, strings.Join(resources[cause], ", ")+": "+cause.Meaning())
	}
	return strings.Join(clauses, "; ")
}

// HeldBack returns, by UID, the restraints that workloads are pressing against. One that wants no more is not held back.
func (p *Plan) HeldBack(snapshot *Snapshot, starved bool) map[string][]Restraint {
	held := map[string][]Restraint{}
	note := func(uid string, resource Resource, cause Bound) {
		held[uid] = append(held[uid], Restraint{Resource: resource, Cause: cause})
	}
	for _, workload := range snapshot.Active {
		switch {
		case p.CPU.Bound != BoundNothing && p.shortOfCPU(workload):
			note(workload.UID, ResourceCPU, p.CPU.Bound)
		case p.CPU.Bound == BoundNothing && starved && workload.Kind == KindBatch:
			note(workload.UID, ResourceCPU, BoundDemand) // by its priority alone
		}
		if cause := p.Disks.holdsBack(workload.UID); cause != BoundNothing {
			note(workload.UID, ResourceDisk, cause)
		}
		if cause := p.Network.holdsBack(workload.UID, snapshot.CPU.Now); cause != BoundNothing {
			note(workload.UID, ResourceNetwork, cause)
		}
	}
	// With room left, being held up at a soft bound is ordinary reclaim.
	if p.Memory.stall.since != 0 {
		for _, holding := range snapshot.Memory.Batch {
			if holding.Stalled {
				note(holding.UID, ResourceMemory, BoundDemand)
			}
		}
	}
	return held
}

// Restraints adds, to those that hold a workload back, those that keep it below its own limits without being felt.
func (r Restriction) Restraints(heldBack []Restraint, cpuLimit Millicores, cpuBound Bound) []Restraint {
	var all []Restraint
	capped := r.Share < cpuLimit || (!r.CPUs.IsZero() && MillicoresOf(r.CPUs) < cpuLimit)
	if capped && cpuBound != BoundNothing && !Restrains(heldBack, ResourceCPU) {
		all = append(all, Restraint{Resource: ResourceCPU, Cause: cpuBound})
	}
	if r.Bound.Hard != Unlimited && !Restrains(heldBack, ResourceMemory) {
		all = append(all, Restraint{Resource: ResourceMemory, Cause: BoundDemand})
	}
	return append(all, heldBack...)
}

func (p *Plan) shortOfCPU(workload Activity) bool {
	if share, capped := p.Shares.Active[workload.UID]; capped {
		return share.hungry() && share.Quota < workload.Limit
	}
	// Without a cap, the CPUs that batch is confined to are the only restriction.
	full := p.CPU.Use.Batch >= p.CPU.Budget*hungryPercent/100
	return full && workload.Used >= leastShare && workload.Used*100/hungryPercent < workload.Limit
}
