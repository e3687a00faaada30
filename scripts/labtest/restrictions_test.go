//go:build lab

package labtest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/standin"
	"github.com/ebbd/ebbd/topology"
)

const (
	floorMillicores = 250
	floorMicros     = floorMillicores * microsPerMillicore
	// leastMicros is the kernel's smallest quota.
	leastMicros        = 1000
	microsPerMillicore = 100

	// atFloor leaves batch no budget, without the load that would slow an emulated machine to a halt.
	atFloor = "cpu.suppress = 'quota'\ncpu.threshold_percent = 0\n"
	// noCap leaves pods their own quotas, for a test to compare.
	noCap = "cpu.suppress = 'off'\n"
)

// lineage is the group and those that it is in, short of the pods root, whose limits are kubelet's.
func lineage(group standin.Cgroup) (groups []standin.Cgroup) {
	for ; group.Path != podsRoot.Path; group = group.Child("..") {
		groups = append(groups, group)
	}
	return groups
}

// tightest is the lowest of a limit over the group's lineage.
func tightest(group standin.Cgroup, limit func(standin.Cgroup) int64) int64 {
	var found []int64
	for _, each := range lineage(group) {
		if value := limit(each); value != unlimited {
			found = append(found, value)
		}
	}
	if len(found) == 0 {
		return unlimited
	}
	return slices.Min(found)
}

func quotaOver(group standin.Cgroup) int64 { return tightest(group, standin.Cgroup.QuotaMicros) }

func memoryLimitOver(group standin.Cgroup) int64 { return tightest(group, standin.Cgroup.MemoryBytes) }

// restrictionsOver describes all that holds a group back, wherever in its lineage that is written.
func restrictionsOver(group standin.Cgroup) (found []string) {
	for _, each := range lineage(group) {
		note := func(what string, value any) {
			found = append(found, fmt.Sprintf("%s %v on %s", what, value, each.Path))
		}
		if quota := each.QuotaMicros(); quota != unlimited {
			note("quota", quota)
		}
		// On v2 a group has no cpuset at all until some container needs the controller.
		if set := each.CPUs(); set != "" && set != podsRoot.CPUs() {
			note("cpuset", set)
		}
		if limit := each.MemoryBytes(); limit != unlimited {
			note("memory limit", limit)
		}
		if limit := each.SoftMemoryBytes(); limit != unlimited {
			note("soft memory limit", limit)
		}
		if weight := ioWeight(each); weight != "" && weight != "default 100" {
			note("I/O weight", weight)
		}
		if caps := each.DiskCaps(); caps != "" {
			note("disk cap", caps)
		}
	}
	return found
}

// ioWeight is "" where the group has none.
func ioWeight(group standin.Cgroup) string {
	if !group.Mounts.V2 {
		return ""
	}
	weight, _, _ := strings.Cut(group.Read("", "io.weight"), "\n")
	return weight
}

func assertStockRoot(t assert.TestingT) {
	assert.Empty(t, restrictionsOver(bestEffort), "the BestEffort root should have kubelet's values")
}

// assertHasTheCap is for a pod that has the cap nearly to itself.
func assertHasTheCap(t assert.TestingT, p *pod, millicores policy.Millicores) {
	assert.InEpsilon(t, int64(millicores)*microsPerMillicore, p.cgroup().QuotaMicros(), 0.1, "the quota of %s", p.Metadata.Name)
}

// expectFloor takes a pod whose own limit is above the floor, and that has no busy neighbour.
func expectFloor(t testing.TB, p *pod) {
	t.Helper()
	eventually(t, func(c *check) {
		assert.EqualValues(c, floorMillicores, status(c).CPU.Cap)
		assertHasTheCap(c, p, floorMillicores)
		assertStockRoot(c)
	})
}

// expectQuota does not ask the daemon, which reports a cap in observe mode too.
func expectQuota(t testing.TB, p *pod, micros int64) {
	t.Helper()
	eventually(t, func(c *check) {
		assert.Equal(c, micros, p.cgroup().QuotaMicros())
		assertStockRoot(c)
	})
}

func expectNoCap(t testing.TB, p *pod, ownMicros int64) {
	t.Helper()
	eventually(t, func(c *check) { assert.EqualValues(c, policy.Unlimited, status(c).CPU.Cap) })
	expectQuota(t, p, ownMicros)
}

// assertKoordinatorsBudget takes the one busy batch pod of an otherwise idle node.
func assertKoordinatorsBudget(t require.TestingT, busy *pod) {
	total := status(t).CPU.Cap
	require.InDelta(t, 550*cpus, int64(total), float64(100*cpus), "65% of an idle node, less the host's use")
	assertHasTheCap(t, busy, total)
	assertStockRoot(t)
}

func cpusOf(t require.TestingT, group standin.Cgroup) topology.CPUSet {
	set, err := topology.ParseCPUSet(group.CPUs())
	require.NoError(t, err)
	return set
}
