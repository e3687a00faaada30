package policy

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestNoBoundWhileTheRoomIsFar(t *testing.T) {
	planAt := func(last MemoryPlan, room Bytes) MemoryPlan {
		return PlanMemory(last, node(0, 17*GiB-room, holding("a", GiB, 0)), protect)
	}
	between := (boundComesAt + boundGoesAt) / 2
	assert.Empty(t, planAt(MemoryPlan{}, between).Bounds)

	bounded := planAt(MemoryPlan{}, 3*GiB)
	assert.Equal(t, MemoryBound{Soft: 4 * GiB, Hard: 5 * GiB}, bounded.BoundOf("a"))
	assert.NotEmpty(t, planAt(bounded, between).Bounds, "a bound that is set stays a little longer")
	assert.Empty(t, planAt(bounded, boundGoesAt).Bounds)
}

func TestNoBoundAboveAPodsOwnLimit(t *testing.T) {
	for limit, want := range map[Bytes]MemoryBound{
		2 * GiB:         unbounded(),
		2*GiB + 512*MiB: {Soft: 2 * GiB, Hard: Unlimited},
		4 * GiB:         {Soft: 2 * GiB, Hard: 3 * GiB},
	} {
		pod := holding("a", GiB, 0)
		pod.Limit = limit
		plan := PlanMemory(MemoryPlan{}, node(0, 16*GiB, pod), protect)
		assert.Equal(t, want, plan.BoundOf("a"), limit)
	}
}

func TestAPodThatHasOutgrownItsOwnLimitIsBounded(t *testing.T) {
	pod := holding("a", 2*GiB, 0)
	pod.Limit = GiB
	plan := PlanMemory(MemoryPlan{}, node(0, 15*GiB, pod), protect)
	assert.Equal(t, MemoryBound{Soft: 3 * GiB, Hard: 4 * GiB}, plan.BoundOf("a"))
}

func TestBatchsCachesTogetherFitIntoTheRoom(t *testing.T) {
	readers := []Holding{holding("a", 0, 0), holding("b", 0, 0), holding("c", 0, 0)}
	var plan MemoryPlan
	for range 10 {
		plan = PlanMemory(plan, node(0, 16*GiB, readers...), protect)
		for i, reader := range readers {
			readers[i] = holding(reader.UID, 0, plan.BoundOf(reader.UID).Soft)
		}
	}
	room := plan.Headroom - plan.Reserve
	for _, reader := range readers {
		assert.InEpsilon(t, int64(room/3), int64(reader.Use.Total), 0.1)
		assert.Equal(t, plan.Room, plan.BoundOf(reader.UID).Hard, "cache is no reason to kill")
	}
}

func TestWithoutSoftBoundsTheHardOnesHoldTheCaches(t *testing.T) {
	in := node(0, 16*GiB, holding("a", 0, 2*GiB), holding("b", 0, 2*GiB), holding("no cache", 0, 0))
	in.HardOnly = true
	plan := PlanMemory(MemoryPlan{}, in, protect)
	assert.Equal(t, plan.Room/2, plan.BoundOf("a").Hard)
	assert.Equal(t, plan.Room/2, plan.BoundOf("b").Hard)
	assert.Equal(t, plan.Room, plan.BoundOf("no cache").Hard)
}

func TestWhatOnePodTakesComesOffTheOthersBounds(t *testing.T) {
	var plan MemoryPlan
	for taken := Bytes(0); taken <= 2*GiB; taken += 512 * MiB {
		plan = PlanMemory(plan, node(0, 14*GiB, holding("grows", taken, 0), holding("rests", GiB, 0)), protect)
		assert.Equal(t, MemoryBound{Soft: 3 * GiB, Hard: 4 * GiB}, plan.BoundOf("grows"))
		assert.Equal(t, MemoryBound{Soft: 4*GiB - taken, Hard: 5*GiB - taken}, plan.BoundOf("rests"))
	}
}

func TestNoiseMovesNoBound(t *testing.T) {
	first := PlanMemory(MemoryPlan{}, node(0, 14*GiB, holding("a", GiB, 0)), protect)
	next := PlanMemory(first, node(0, 14*GiB+50*MiB, holding("a", GiB, 0)), protect)
	assert.Equal(t, first.Bounds, next.Bounds)
}

func TestABoundDoesNotCreepUpwards(t *testing.T) {
	var plan MemoryPlan
	held := 4 * GiB
	for range 100 {
		plan = PlanMemory(plan, node(0, 15*GiB+512*MiB, holding("a", held, 0)), protect)
		held = plan.BoundOf("a").Hard
	}
	assert.Equal(t, 4*GiB+mostSlack, held)
}

func TestARefusedBoundIsSetAboveThePodAgain(t *testing.T) {
	plan := PlanMemory(MemoryPlan{}, node(0, 15*GiB, holding("a", 4*GiB, 0)), protect)
	plan = PlanMemory(plan, node(0, 15*GiB, holding("a", 4*GiB+512*MiB, 0)), protect)
	assert.Equal(t, 4*GiB+512*MiB+mostSlack, plan.BoundOf("a").Hard)
}

func TestKernelMemoryIsHeld(t *testing.T) {
	pod := holding("a", GiB, 512*MiB)
	pod.Use.Total += 2 * GiB // page tables, slab and sockets
	plan := PlanMemory(MemoryPlan{}, node(0, 16*GiB+512*MiB, pod), protect)
	assert.Equal(t, 3*GiB+mostSlack, plan.BoundOf("a").Hard)
}

func TestNoBoundFallsOntoWhatAPodHolds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		size := func(name string, most Bytes) Bytes { return Bytes(rapid.Int64Range(0, int64(most)).Draw(t, name)) }
		var last MemoryPlan
		count := rapid.IntRange(1, 40).Draw(t, "pods")
		for range 5 {
			var batch []Holding
			for i := range count {
				batch = append(batch, holding(fmt.Sprint(i), size("anonymous", GiB), size("cache", GiB)))
			}
			plan := PlanMemory(last, node(0, 20*GiB-size("free", 20*GiB), batch...), protect)
			for _, pod := range batch {
				bound := plan.BoundOf(pod.UID)
				old := last.BoundOf(pod.UID)
				least := pod.Use.Held() + leastSlack - MiB // bounds are rounded down
				require.GreaterOrEqual(t, bound.Hard, max(pod.Use.Held(), startMemory))
				require.GreaterOrEqual(t, bound.Hard, min(least, old.Hard))
				require.GreaterOrEqual(t, bound.Soft, min(least, old.Soft))
			}
			last = plan
		}
	})
}

// stallFor returns the plan of each second of a minute, beside one batch pod of 4 GiB.
func stallFor(services Bytes, stalls func(now time.Duration) bool) map[time.Duration]*MemoryPlan {
	plans := map[time.Duration]*MemoryPlan{0: {}}
	for now := time.Second; now <= time.Minute; now += time.Second {
		last := plans[now-time.Second]
		in := node(now, services, holding("a", 4*GiB, 0))
		in.Batch[0].Stalled = last.BoundOf("a").Soft != Unlimited && stalls(now)
		plan := PlanMemory(*last, in, protect)
		plans[now] = &plan
	}
	return plans
}

func TestAStallCostsAPodAndThenLiftsTheSoftBounds(t *testing.T) {
	at := stallFor(14*GiB, func(now time.Duration) bool { return now%(2*time.Second) == 0 })
	assert.Zero(t, at[15*time.Second].Release)
	assert.Positive(t, at[25*time.Second].Release)
	assert.Contains(t, at[25*time.Second].Why, "stalled")
	assert.Equal(t, 4*GiB+mostSlack, at[25*time.Second].BoundOf("a").Soft)
	assert.Equal(t, MemoryBound{Soft: Unlimited, Hard: 5 * GiB}, at[time.Minute].BoundOf("a"))

	eased := PlanMemory(*at[time.Minute], node(2*time.Minute, 14*GiB, holding("a", GiB, 0)), protect)
	assert.Equal(t, 4*GiB, eased.BoundOf("a").Soft)
	assert.Zero(t, eased.Release)
}

func TestWhatIsNoStall(t *testing.T) {
	for name, plans := range map[string]map[time.Duration]*MemoryPlan{
		"now and then":   stallFor(14*GiB, func(now time.Duration) bool { return now%(10*time.Second) == 0 }),
		"with room left": stallFor(13*GiB, func(time.Duration) bool { return true }),
	} {
		for now, plan := range plans {
			assert.Zero(t, plan.Release, "%s, at %v", name, now)
		}
	}
}
