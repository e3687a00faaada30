package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

var protect = MemorySettings{Protect: true, ReservePercent: 10}

// node has 100 GiB and a pods root of 20, so its reserve is 2 GiB.
func node(now time.Duration, services Bytes, batch ...Holding) MemoryInput {
	in := MemoryInput{
		Now:       now,
		Machine:   MachineMemory{Total: 100 * GiB, Available: 70 * GiB},
		PodsLimit: 20 * GiB,
		Batch:     batch,
	}
	in.Pods = in.BatchUse().plus(MemoryUse{Total: services, Anonymous: services})
	return in
}

// holding has no limit of its own.
func holding(uid string, anonymous, cache Bytes) Holding {
	use := MemoryUse{Total: anonymous + cache, Anonymous: anonymous, ActiveCache: cache}
	return Holding{UID: uid, Limit: Unlimited, Use: use}
}

func TestCacheGoesFirstThenGrowthThenPods(t *testing.T) {
	plan := PlanMemory(MemoryPlan{}, node(0, 10*GiB, holding("a", 4*GiB, 6*GiB)), protect)
	assert.Equal(t, MemoryBound{Soft: 8 * GiB, Hard: 9 * GiB}, plan.BoundOf("a"))
	assert.Zero(t, plan.Release)

	plan = PlanMemory(plan, node(0, 14*GiB+256*MiB, holding("a", 4*GiB, 0)), protect)
	assert.Equal(t, 4*GiB+mostSlack, plan.BoundOf("a").Soft)
	assert.Zero(t, plan.Release)

	plan = PlanMemory(plan, node(0, 15*GiB+512*MiB, holding("a", 4*GiB, 0)), protect)
	assert.Equal(t, 4*GiB+mostSlack, plan.BoundOf("a").Hard)
	assert.Equal(t, GiB, plan.Release)

	plan = PlanMemory(plan, node(0, 19*GiB), protect)
	assert.Empty(t, plan.Bounds)
	assert.Zero(t, plan.Release)
}

func TestServicesActiveCacheIsNotHeadroom(t *testing.T) {
	in := node(0, 0, holding("a", GiB, 0))
	in.PodsLimit = Unlimited
	in.Pods.ActiveCache = 66 * GiB
	assert.Equal(t, 4*GiB, PlanMemory(MemoryPlan{}, in, protect).Headroom)
}

func TestWithoutProtectionAFullNodeCostsBatchNothing(t *testing.T) {
	plan := PlanMemory(MemoryPlan{}, node(0, 16*GiB, holding("a", 4*GiB, 0)), MemorySettings{ReservePercent: 10})
	assert.Empty(t, plan.Bounds)
	assert.Zero(t, plan.Release)
}
