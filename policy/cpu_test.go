package policy

import (
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/corpus"
	"github.com/ebbd/ebbd/topology"
)

// generate makes a machine with a NUMA node and an L3 cache for each socket.
func generate(sockets, cores, threads int) *topology.Machine {
	machine := &topology.Machine{}
	for id := range sockets * cores * threads {
		socket := id / threads / cores
		machine.CPUs = append(machine.CPUs, topology.CPU{ID: id, Core: id / threads, Socket: socket, Node: socket, L3: socket})
	}
	machine.Online = machine.Select(func(topology.CPU) bool { return true })
	return machine
}

var defaults = CPUSettings{Suppress: SuppressAdaptive, ThresholdPercent: 65, Floor: 250, ToleratedWait: 5 * time.Millisecond, Idle: "auto"}

const tick = 100 * time.Millisecond

// simulation runs the policy against batch that uses all it is given.
type simulation struct {
	testing.TB
	in       CPUInput
	settings CPUSettings
	plan     CPUPlan
	late     func(CPUPlan) Millicores
	onHost   bool // the load is outside the pods root
}

func simulate(t testing.TB, machine *topology.Machine, forbidden topology.CPUSet, settings CPUSettings) *simulation {
	return &simulation{
		TB:       t,
		in:       CPUInput{Elapsed: tick, Picker: NewPicker(machine, forbidden), Suppressible: true, WaitsExact: true},
		settings: settings,
		plan:     unrestrictedCPU(),
		late:     func(CPUPlan) Millicores { return 0 },
	}
}

// run returns how often batch's CPUs changed. The load is a share of the eligible CPUs.
func (s *simulation) run(length time.Duration, load func(time.Duration) float64) (moves int) {
	for end := s.in.Now + length; s.in.Now < end; {
		s.in.Now += tick
		capacity := s.in.Picker.capacity()
		services := Millicores(min(1, max(0, load(s.in.Now))) * float64(capacity))
		s.in.Use = CPUUse{Services: services, Batch: min(s.plan.Budget, capacity-services), Late: s.late(s.plan)}
		if s.onHost {
			s.in.Use.Host = services
			s.in.Use.Services = 0
			s.in.HostLate = s.in.Use.Late
		}
		next := PlanCPU(s.plan, s.in, s.settings)
		if next.CPUs != s.plan.CPUs {
			moves++
			require.True(s, next.CPUs.Minus(s.plan.CPUs).IsZero() || s.plan.CPUs.Minus(next.CPUs).IsZero(), "CPUs were swapped")
		}
		on := next.CPUs
		if on.IsZero() {
			on = s.in.Picker.Online
		}
		require.True(s, on.Minus(s.in.Picker.Eligible).IsZero(), "batch is on a forbidden CPU")
		require.True(s, min(next.Budget, next.Cap) >= s.settings.Floor, "batch is below its floor")
		s.plan = next
	}
	return moves
}

// ticksWhere runs a load of 30%, and counts the ticks after which the condition holds.
func (s *simulation) ticksWhere(length time.Duration, condition func() bool) (count int) {
	for range length / tick {
		s.run(tick, steady(0.3))
		if condition() {
			count++
		}
	}
	return count
}

func steady(share float64) func(time.Duration) float64 {
	return func(time.Duration) float64 { return share }
}

func TestLargeMachines(t *testing.T) {
	t.Run("generated", func(t *testing.T) { driveMachine(t, generate(8, 64, 2)) })
	for _, dir := range corpus.Machines(t) {
		machine, err := topology.Read(dir + "/sys")
		require.NoError(t, err)
		if len(machine.Cores()) >= 14 {
			t.Run(filepath.Base(dir), func(t *testing.T) { driveMachine(t, machine) })
		}
	}
}

func driveMachine(t *testing.T, machine *topology.Machine) {
	random := rand.New(rand.NewPCG(1, uint64(len(machine.CPUs))))
	machine.Isolated = machine.Select(func(topology.CPU) bool { return random.IntN(16) == 0 })
	s := simulate(t, machine, machine.Select(func(topology.CPU) bool { return random.IntN(8) == 0 }), defaults)
	capacity := float64(s.in.Picker.capacity())
	noisy := func(share float64) func(time.Duration) float64 {
		return func(time.Duration) float64 { return share * (1 + 0.1*(random.Float64()-0.5)) }
	}

	s.run(30*time.Second, noisy(0.3))
	assert.LessOrEqual(t, s.run(2*time.Minute, noisy(0.3)), 1, "it should have converged")
	settled := s.plan.Budget
	assert.InDelta(t, 0.53, float64(settled)/capacity, 0.11)

	s.run(tick, steady(0.7))
	assert.LessOrEqual(t, float64(s.plan.Budget), 0.25*capacity, "it should give way at once")
	swing := func(now time.Duration) float64 { return 0.3 + 0.35*float64(now/time.Second%2) }
	assert.Less(t, s.run(time.Minute, swing), 3, "it should not follow a quick swing")
	s.run(4*tick, steady(1))
	assert.Equal(t, defaults.Floor, s.plan.Budget)
	s.run(time.Minute, noisy(0.3))
	assert.InDelta(t, float64(settled), float64(s.plan.Budget), 0.1*capacity, "it should grow back")

	wave := func(now time.Duration) float64 { return noisy(0.4 + 0.3*math.Sin(2*math.Pi*now.Minutes()/5))(now) }
	assert.LessOrEqual(t, s.run(5*time.Minute, wave), min(2*len(s.in.Picker.cores), 600), "each core should move once each way")
	trace := recordedLoad(t)
	assert.Less(t, s.run(time.Duration(len(trace))*tick, func(now time.Duration) float64 { return trace[int(now/tick)%len(trace)] }), len(trace)/5)

	s.run(time.Minute, steady(0.3))
	placed := s.plan.CPUs.Len()
	s.late = func(plan CPUPlan) Millicores { return plan.Budget }
	s.run(5*time.Second, steady(0.3))
	assert.LessOrEqual(t, s.plan.CPUs.Len(), placed*3/4, "waits should cost it CPUs")

	for _, mode := range []Suppression{SuppressCPUSet, SuppressQuota} {
		s.settings.Suppress = mode
		s.run(time.Minute, steady(0.3))
		assert.Zero(t, s.run(30*time.Second, steady(0.3)))
		assert.Less(t, float64(s.plan.Budget), 0.65*float64(machine.Online.Len()*1000))
	}
}

// recordedLoad is the lab node's CPU use in percent, ten times a second, while pods were started and stopped.
func recordedLoad(t *testing.T) (shares []float64) {
	text, err := os.ReadFile("testdata/lab-load.txt")
	require.NoError(t, err)
	for field := range strings.FieldsSeq(string(text)) {
		percent, err := strconv.Atoi(field)
		require.NoError(t, err)
		shares = append(shares, float64(percent)/100)
	}
	return shares
}

func TestCPUSetModeDoesNotFlapAtAWholeCPU(t *testing.T) {
	settings := defaults
	settings.Suppress = SuppressCPUSet
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, settings)
	assert.Equal(t, 1, s.run(5*time.Minute, func(now time.Duration) float64 { return 0.15 + 0.05*math.Sin(now.Seconds()) }))
	s.run(cpusetPatience+2*time.Second, steady(0.1))
	assert.Equal(t, 2*OneCPU, s.plan.Budget)
}

func TestARestrictionThatHelpsStays(t *testing.T) {
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, defaults)
	s.run(time.Second, steady(0.3))
	assert.Equal(t, BoundNothing, s.plan.Bound)
	watch := s.plan.Watch(s.in)
	assert.Positive(t, watch.Late)
	assert.Zero(t, watch.BehindHost)
	assert.Equal(t, 100*time.Millisecond, time.Duration(watch.IndirectFactor)*defaults.ToleratedWait, "only a quota can answer")

	s.late = func(plan CPUPlan) Millicores { return max(0, plan.Budget-1100) / 2 }
	s.run(tick, steady(0.3))
	assert.EqualValues(t, 1050, s.plan.Cap)
	assert.Equal(t, BoundWait, s.plan.Bound)
	s.run(5*time.Minute, steady(0.3))
	assert.Less(t, s.ticksWhere(10*time.Minute, func() bool { return s.plan.Budget > 1050 }), 20, "it should probe ever more rarely")

	s.late = func(CPUPlan) Millicores { return 0 }
	s.run(maxBackOff+5*time.Second, steady(0.3))
	assert.Equal(t, 2*OneCPU, s.plan.Budget)
}

// starvedHost waits until it has 16 times its weight, or batch is capped.
func starvedHost(t *testing.T) *simulation {
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, defaults)
	s.onHost = true
	s.in.HostWeighable = true
	s.run(time.Second, steady(0.3))
	s.late = func(plan CPUPlan) Millicores {
		if plan.HostFactor >= 16 || plan.Cap != Unlimited {
			return 0
		}
		return 400
	}
	return s
}

func TestAStarvedHostGetsAsMuchWeightAsItNeedsAndBatchPaysNothing(t *testing.T) {
	s := starvedHost(t)
	s.run(2*tick, steady(0.3))
	assert.Equal(t, 16, s.plan.HostFactor)
	assert.Zero(t, s.ticksWhere(time.Minute, func() bool { return s.plan.Bound != BoundNothing || s.plan.HostFactor > 16 }))
	assert.Less(t, s.ticksWhere(10*time.Minute, func() bool { return s.plan.HostFactor < 16 }), 10, "it should try less ever more rarely")

	s.late = func(CPUPlan) Millicores { return 0 }
	s.run(maxBackOff+2*time.Second, steady(0.3))
	assert.Equal(t, 1, s.plan.HostFactor)
}

func TestARaisedWeightGrowsUntilShortWaitsEndToo(t *testing.T) {
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, defaults)
	s.onHost = true
	s.in.HostWeighable = true
	s.in.HostWaited = 100
	s.run(time.Second, steady(0.3))
	assert.Equal(t, 1, s.plan.HostFactor, "short waits alone raise nothing")

	s.late = func(plan CPUPlan) Millicores {
		s.in.HostWaited = map[int]Millicores{1: 500, 4: 100, 16: 5}[plan.HostFactor]
		return map[int]Millicores{1: 500}[plan.HostFactor]
	}
	s.run(5*time.Second, steady(0.3))
	assert.Equal(t, 16, s.plan.HostFactor)
}

func TestTheHostsWeightRisesByOneStepAtATime(t *testing.T) {
	s := starvedHost(t)
	s.in.HostWaited = 400
	for _, factor := range []int{4, 16, 64, 64} {
		s.run(tick, steady(0.3))
		assert.Equal(t, factor, s.plan.HostFactor)
	}
}

func TestTheHostsWeightIsNeverAtOthersExpense(t *testing.T) {
	s := starvedHost(t)
	s.run(time.Second, steady(0.3))
	assert.Positive(t, s.plan.Watch(s.in).BehindHost)

	s.in.BehindHost = 200
	raised := s.ticksWhere(time.Minute, func() bool { return s.plan.HostFactor > 1 })
	assert.LessOrEqual(t, raised, int(time.Minute/hostRest), "each try should end at the next reading")
	assert.Equal(t, BoundWait, s.plan.Bound, "so batch pays")

	s = starvedHost(t)
	s.run(time.Second, steady(0.3))
	s.run(3*tick, steady(1))
	assert.Equal(t, 1, s.plan.HostFactor, "on a full node, before any wait has ended")
}

func TestAHostWhoseWeightIsNotEbbdsGetsACap(t *testing.T) {
	s := starvedHost(t)
	s.in.HostWeighable = false
	s.run(tick, steady(0.3))
	assert.Equal(t, 1, s.plan.HostFactor)
	assert.EqualValues(t, 1050, s.plan.Cap)
}

func TestServicesThatDoNotWaitCostBatchNothing(t *testing.T) {
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, defaults)
	s.run(time.Second, steady(0.95))
	assert.EqualValues(t, Unlimited, s.plan.Cap)
	s.late = func(CPUPlan) Millicores { return 2000 }
	s.run(tick, steady(0.95))
	assert.Equal(t, defaults.Floor, s.plan.Cap)
}

func TestWithoutBPFBatchIsCappedOnceTheNodeIsNearlyFull(t *testing.T) {
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, defaults)
	s.in.WaitsExact = false
	s.run(time.Second, steady(0.8))
	assert.EqualValues(t, Unlimited, s.plan.Cap)
	s.run(tick, steady(0.9))
	assert.Equal(t, defaults.Floor, s.plan.Cap)
	s.run(3*time.Second, steady(0.7))
	assert.EqualValues(t, Unlimited, s.plan.Cap)
}

func TestWaitingCountsAsDemand(t *testing.T) {
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, defaults)
	s.settings.ToleratedWait = 100 * time.Millisecond // so that the waits themselves restrict nothing
	s.in.WaitsExact = false
	s.run(time.Second, steady(0.35))
	s.late = func(CPUPlan) Millicores { return 1300 }
	s.run(3*tick, steady(0.35))
	assert.Equal(t, BoundDemand, s.plan.Bound)
	assert.Equal(t, defaults.Floor, s.plan.Cap)
}

func TestARestrictionThatDoesNotHelpIsLifted(t *testing.T) {
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, defaults)
	s.late = func(CPUPlan) Millicores { return 300 }
	restricted := s.ticksWhere(10*time.Minute, func() bool { return s.plan.Budget < 2*OneCPU })
	assert.Positive(t, restricted)
	assert.Less(t, restricted, 6000/50)
}

func TestARestEndsWhenWaitsAreMeasuredAnotherWay(t *testing.T) {
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, defaults)
	s.late = func(CPUPlan) Millicores { return 300 }
	s.run(5*time.Second, steady(0.3))
	require.Equal(t, BoundNothing, s.plan.Bound, "the trial should have failed")
	s.in.WaitsExact = false
	s.run(tick, steady(0.3))
	assert.Equal(t, BoundWait, s.plan.Bound)
}

func TestAnUnjudgedStepEndsWhenWaitsAreMeasuredAnotherWay(t *testing.T) {
	s := simulate(t, generate(1, 2, 1), topology.CPUSet{}, defaults)
	s.in.WaitsExact = false
	s.late = func(CPUPlan) Millicores { return 300 }
	s.run(5*tick, steady(0.3))
	require.Equal(t, BoundWait, s.plan.Bound, "a trial should be under way")
	s.in.WaitsExact = true
	s.run(6*time.Second, steady(0.3))
	assert.Equal(t, BoundNothing, s.plan.Bound, "no step has helped")
}

func TestAHoldKeepsBatchAtItsFloor(t *testing.T) {
	settings := defaults
	settings.Suppress = SuppressQuota
	in := CPUInput{
		Now:          time.Minute,
		Elapsed:      tick,
		Picker:       NewPicker(generate(1, 10, 1), topology.CPUSet{}),
		Suppressible: true,
		Use:          CPUUse{Services: 2500},
	}
	plan := PlanCPU(unrestrictedCPU(), in, settings)
	assert.EqualValues(t, 4000, plan.Cap)

	in.Held = true
	plan = PlanCPU(plan, in, settings)
	assert.Equal(t, settings.Floor, plan.Cap)
	assert.Equal(t, BoundHold, plan.Bound)

	in.Suppressible = false
	assert.EqualValues(t, Unlimited, PlanCPU(plan, in, settings).Cap)
}

func TestPinsHoldWithSuppressionOff(t *testing.T) {
	settings := defaults
	settings.Suppress = SuppressOff
	s := simulate(t, generate(1, 4, 1), topology.NewCPUSet(0), settings)
	assert.Zero(t, PlanCPU(s.plan, s.in, settings).CPUs)

	s.in.Confined = true
	s.run(tick, steady(1))
	assert.Equal(t, "1-3", s.plan.CPUs.String())
	assert.EqualValues(t, Unlimited, s.plan.Cap)
}

func TestASpikeOnExclusiveCPUsCostsBatchNothing(t *testing.T) {
	in := CPUInput{
		Now:          time.Minute,
		Elapsed:      tick,
		Picker:       NewPicker(generate(1, 16, 1), topology.NewCPUSet(0, 1, 2, 3, 4, 5, 6, 7)),
		Suppressible: true,
		Use:          CPUUse{Services: 1500},
	}
	calm := PlanCPU(unrestrictedCPU(), in, defaults)
	in.Now += tick

	in.Use = CPUUse{Services: 9500, Exclusive: 8000}
	pinned := PlanCPU(calm, in, defaults)
	assert.Equal(t, calm.CPUs, pinned.CPUs)
	assert.Equal(t, calm.Cap, pinned.Cap)

	in.Use = CPUUse{Services: 9500}
	assert.Equal(t, defaults.Floor, PlanCPU(calm, in, defaults).Cap, "the same spike on shared CPUs")
}

func TestNoEligibleCPU(t *testing.T) {
	machine := generate(1, 2, 2)
	for _, mode := range []Suppression{SuppressAdaptive, SuppressCPUSet, SuppressQuota} {
		settings := defaults
		settings.Suppress = mode
		assert.Equal(t, defaults.Floor, planOnce(unrestrictedCPU(), NewPicker(machine, machine.Online), CPUUse{}, settings).Cap)
	}
}

func BenchmarkPlanFor1024CPUs(b *testing.B) {
	in := CPUInput{Elapsed: tick, Picker: NewPicker(generate(8, 64, 2), topology.CPUSet{}), Suppressible: true, Use: CPUUse{Services: 300_000}}
	plan := unrestrictedCPU()
	for b.Loop() {
		in.Now += tick
		plan = PlanCPU(plan, in, defaults)
	}
}
