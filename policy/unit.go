package policy

import (
	"path"
	"slices"
	"strings"
)

// MatchUnit matches a unit's name or a cgroup's path as systemctl does, where a backslash is part of the name.
func MatchUnit(pattern, name string) bool {
	matched, _ := path.Match(strings.ReplaceAll(pattern, `\`, `\\`), name) // a bad pattern matches nothing
	return matched
}

// HasUnitType reports whether a name ends as that of a unit with a cgroup does.
func HasUnitType(name string) bool {
	return slices.Contains([]string{".service", ".scope", ".slice"}, path.Ext(name))
}

// BatchSlice holds the units that are batch by their place.
const BatchSlice = "batch.slice"

// UnitSpec stands in for the spec of the unit at a cgroup's path, given the limits that it has of its own.
func UnitSpec(cgroup string, limits Amounts) *Pod {
	// systemd puts an underscore before a name that could be taken for a control file's.
	name := strings.TrimPrefix(path.Base(cgroup), "_")
	isSystemds := strings.HasSuffix(path.Dir(cgroup), ".slice") && HasUnitType(name)
	return &Pod{
		UID:             cgroup,
		Name:            name,
		Unit:            true,
		Running:         true,
		RefusesEviction: !isSystemds,
		PodLevel:        Resources{Limit: limits},
	}
}

// planUnit leaves a unit's own limits to systemd.
func (plan *PodPlan) planUnit(in PodInput) {
	limits := in.Pod.PodLevel.Limit
	plan.Entitlement.Limit = limits.CPU
	if limits.CPU != Unlimited {
		plan.Entitlement.Request = limits.CPU
	}
	plan.unitMemory = limits.Memory
	plan.Reasons.Addf("Its own limits are %v. Its share of a cap goes by %v.", limits, plan.Entitlement.Request)
	if path.Dir(in.Pod.UID) != "/"+BatchSlice && in.Tier != BestEffort {
		plan.Pod.Want.Shares = MinShares
		plan.Reasons.Addf("Weight %d: the minimum, because it competes with services directly.", MinShares)
	}
}

// ForUnit puts a quota in place of the CPUs. To confine a unit, the cpuset controller would have to be turned on for its
// neighbours too, and before Linux 6.2 that resets their own CPU affinity.
func (r Restriction) ForUnit() Restriction {
	if !r.CPUs.IsZero() {
		r.Share = min(r.Share, MillicoresOf(r.CPUs))
	}
	return Restriction{Share: r.Share, Bound: r.Bound, Disks: r.Disks}
}
