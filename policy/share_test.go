package policy

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// worker is a pod that uses as much of its demand as its quota and its own limit allow.
type worker struct {
	Activity
	demand Millicores
}

// market runs PlanShares in a closed loop.
type market struct {
	in      ShareInput
	plan    SharePlan
	workers []*worker
}

func newMarket(limit Millicores) *market {
	return &market{in: ShareInput{Elapsed: tick, Cap: limit, Floor: 250}, plan: FirstPlan().Shares}
}

func (m *market) add(request, demand Millicores) *worker {
	w := &worker{demand: demand}
	w.UID = fmt.Sprint(len(m.workers))
	w.Kind = KindBatch
	w.Entitlement = Entitlement{Request: request, Limit: Unlimited}
	m.workers = append(m.workers, w)
	return w
}

// run returns how often a quota changed.
func (m *market) run(length time.Duration) (moves int) {
	const machine = 64 * OneCPU
	for range length / tick {
		m.in.Now += tick
		m.in.Active = nil
		for _, w := range m.workers {
			w.Used = min(w.demand, w.Limit, m.plan.Of(w.UID), machine)
			if w.Used > 0 {
				m.in.Active = append(m.in.Active, w.Activity)
			}
		}
		next := PlanShares(m.plan, m.in)
		for _, w := range m.workers {
			if next.Of(w.UID) != m.plan.Of(w.UID) {
				moves++
			}
		}
		m.plan = next
	}
	return moves
}

func (m *market) used() (sum Millicores) {
	for _, w := range m.workers {
		sum += w.Used
	}
	return sum
}

func assertUses(t *testing.T, want Millicores, w *worker) {
	t.Helper()
	assert.InEpsilon(t, float64(want), float64(w.Used), 0.05, "worker %s uses %v, not %v", w.UID, w.Used, want)
}

func TestSharesFollowRequests(t *testing.T) {
	m := newMarket(1600)
	for _, request := range []Millicores{100, 200, 500} {
		m.add(request, Unlimited)
	}
	for _, limit := range []Millicores{1600, 400, 4000} {
		m.in.Cap = limit
		m.run(2 * time.Second)
		for _, w := range m.workers {
			assertUses(t, limit*w.Request/800, w)
		}
	}
}

func TestALowerCapHoldsAtOnce(t *testing.T) {
	m := newMarket(4000)
	w := m.add(100, Unlimited)
	m.run(time.Second)
	m.in.Cap = 3900
	m.run(tick)
	assert.EqualValues(t, 3900, m.plan.Of(w.UID))

	m.in.Cap = Unlimited
	m.run(tick)
	assert.EqualValues(t, Unlimited, m.plan.Of(w.UID))
}

func TestAnUnusedShareGoesToTheOthersAndComesBack(t *testing.T) {
	m := newMarket(2000)
	small := m.add(100, Unlimited)
	medium := m.add(200, Unlimited)
	large := m.add(500, 200)
	m.run(5 * time.Second)
	assertUses(t, 600, small)
	assertUses(t, 1200, medium)
	assertUses(t, 200, large)

	large.demand = Unlimited
	m.run(time.Second)
	assertUses(t, 250, small)
	assertUses(t, 1250, large)
}

func TestOneBusyPodAmongIdleOnesGetsTheCapWithinASecond(t *testing.T) {
	m := newMarket(2000)
	for i := range 50 {
		m.add(OneCPU, Millicores(i%2))
	}
	busy := m.add(100, 0)
	m.run(5 * time.Second)
	assert.Equal(t, m.in.Floor, m.plan.Of(busy.UID))

	busy.demand = Unlimited
	m.run(time.Second)
	assertUses(t, 2000, busy)
}

func TestBestEffortComesFirstButBatchKeepsSome(t *testing.T) {
	m := newMarket(2000)
	batch := m.add(8*OneCPU, Unlimited)
	bestEffort := m.add(OneCPU, Unlimited)
	bestEffort.Kind = KindBestEffort
	m.run(5 * time.Second)
	assertUses(t, 1750, bestEffort)
	assertUses(t, 250, batch)

	bestEffort.demand = 500
	m.run(5 * time.Second)
	assertUses(t, 500, bestEffort)
	assertUses(t, 1500, batch)

	m.in.Cap = m.in.Floor
	m.run(5 * time.Second)
	assertUses(t, 125, bestEffort)
	assertUses(t, 125, batch)
}

func TestWhatAnOwnLimitForbidsGoesToTheOthers(t *testing.T) {
	m := newMarket(2000)
	limited := m.add(OneCPU, Unlimited)
	limited.Limit = 900
	free := m.add(OneCPU, Unlimited)
	m.run(5 * time.Second)
	assertUses(t, 900, limited)
	assertUses(t, 1100, free)
}

func TestLeastSharesHoldUnderAnyCap(t *testing.T) {
	m := newMarket(250)
	victim := m.add(1, Unlimited)
	victim.Least = OneCPU
	other := m.add(OneCPU, Unlimited)
	m.run(time.Second)
	assertUses(t, OneCPU, victim)
	assertUses(t, leastShare, other)
}

func TestNoisyUseMovesQuotasRarely(t *testing.T) {
	m := newMarket(2000)
	m.add(OneCPU, Unlimited)
	noisy := m.add(OneCPU, 300)
	m.run(5 * time.Second)
	moves := 0
	for i := range 600 {
		noisy.demand = 250 + Millicores(i*37%100)
		moves += m.run(tick)
	}
	assert.Less(t, moves, 10)
}

// drawMarket makes pods of steady demand, which may be of either kind.
func drawMarket(t *rapid.T) *market {
	millicores := func(name string, least, most Millicores) Millicores {
		return Millicores(rapid.Int64Range(int64(least), int64(most)).Draw(t, name))
	}
	m := newMarket(250 * millicores("cap", 1, 32))
	for range rapid.IntRange(1, 8).Draw(t, "pods") {
		w := m.add(100*millicores("request", 1, 20), m.in.Cap*millicores("demand", 1, 100)/80)
		if rapid.IntRange(0, 3).Draw(t, "kind") == 3 {
			w.Kind = KindBestEffort
		}
		if rapid.IntRange(0, 3).Draw(t, "limited") == 3 {
			w.Limit = w.Request
		}
	}
	return m
}

func TestUseSettlesNearTheCap(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMarket(t)
		m.run(20 * time.Second)
		var demand, least Millicores
		for _, w := range m.workers {
			demand += min(w.demand, w.Limit)
			least += leastShare
		}
		require.LessOrEqual(t, m.used(), m.in.Cap*105/100+least)
		require.GreaterOrEqual(t, m.used(), min(demand, m.in.Cap)*(hungryPercent-5)/100)
	})
}

func TestALargerRequestNeverGetsLess(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMarket(t)
		small := m.workers[0]
		small.demand = Unlimited
		small.Limit = Unlimited
		large := m.add(small.Request+Millicores(rapid.IntRange(0, 2000).Draw(t, "more")), Unlimited)
		large.Kind = small.Kind
		m.run(20 * time.Second)
		require.GreaterOrEqual(t, large.Used*(100+smallMovePercent)/100+1, small.Used)
	})
}

func TestHugeFiguresDoNotOverflow(t *testing.T) {
	figure := rapid.SampledFrom([]Millicores{0, 1, OneCPU, maxMillicores, Unlimited - 1, Unlimited})
	rapid.Check(t, func(t *rapid.T) {
		m := newMarket(rapid.SampledFrom([]Millicores{10, 250, 4096 * OneCPU}).Draw(t, "cap"))
		for range rapid.IntRange(1, 8).Draw(t, "pods") {
			w := m.add(figure.Draw(t, "request"), figure.Draw(t, "demand"))
			w.Limit = figure.Draw(t, "limit")
			w.Kind = rapid.SampledFrom([]Kind{KindBatch, KindBestEffort}).Draw(t, "kind")
		}
		for range 10 {
			m.run(tick)
			for _, w := range m.workers {
				require.GreaterOrEqual(t, m.plan.Of(w.UID), leastShare)
				require.LessOrEqual(t, m.plan.Of(w.UID), m.in.Cap)
			}
		}
	})
}

func TestPodsThatFitUnderTheCapAreLeftInPeace(t *testing.T) {
	m := newMarket(1000)
	m.add(500, 600)
	m.add(100, 300)
	m.run(10 * time.Second)
	assert.Zero(t, m.run(time.Minute))
	assert.EqualValues(t, 900, m.used())
}

func TestModestBatchBesideBusyBestEffortIsLeftInPeace(t *testing.T) {
	m := newMarket(1000)
	batch := m.add(100, 100)
	bestEffort := m.add(OneCPU, Unlimited)
	bestEffort.Kind = KindBestEffort
	m.run(10 * time.Second)
	assert.Zero(t, m.run(time.Minute))
	assertUses(t, 100, batch)
	assertUses(t, 900, bestEffort)
}

func TestQuotasComeToRestUnderSteadyDemand(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawMarket(t)
		m.run(20 * time.Second)
		require.Zero(t, m.run(10*time.Second))
	})
}
