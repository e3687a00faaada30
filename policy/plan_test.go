package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/topology"
)

// crowdedNode is short of both CPU and memory, and has one busy pod, "a".
func crowdedNode() Snapshot {
	return Snapshot{
		CPU: CPUInput{
			Now:          time.Minute,
			Elapsed:      tick,
			Use:          CPUUse{Services: 7500, Batch: 500},
			Picker:       NewPicker(generate(1, 8, 1), topology.CPUSet{}),
			Suppressible: true,
		},
		Active: []Activity{{UID: "a", Kind: KindBatch, Used: 500, Entitlement: Entitlement{Request: 100, Limit: Unlimited}}},
		Memory: node(time.Minute, 15*GiB, holding("a", 4*GiB, 0)),
	}
}

func TestServicesAndCriticalPodsNeverPay(t *testing.T) {
	for _, mode := range []Suppression{SuppressAdaptive, SuppressCPUSet, SuppressQuota, SuppressOff} {
		for _, held := range []bool{false, true} {
			settings := Settings{CPU: defaults, Memory: protect}
			settings.CPU.Suppress = mode
			snapshot := crowdedNode()
			snapshot.CPU.Held = held
			plan := Next(FirstPlan(), snapshot, settings)

			// A pod can change its kind while the plan still names it.
			assert.NotEqual(t, Unrestricted(), plan.Restriction("a", KindBatch), mode)
			assert.Equal(t, Unrestricted(), plan.Restriction("a", KindService), mode)
			assert.Equal(t, Unrestricted(), plan.Restriction("a", KindCritical), mode)
		}
	}
}

func TestBestEffortDoesNotPayWithMemory(t *testing.T) {
	plan := Next(FirstPlan(), crowdedNode(), Settings{CPU: defaults, Memory: protect})
	want := Restriction{Share: defaults.Floor, CPUs: topology.NewCPUSet(7), Bound: unbounded()}
	assert.Equal(t, want, plan.Restriction("a", KindBestEffort))

	assert.Equal(t, want, plan.Common())
	want.Bound = MemoryBound{Soft: 4*GiB + mostSlack, Hard: 4*GiB + mostSlack}
	assert.Equal(t, want, plan.Restriction("a", KindBatch))
}

func TestTheFirstPlanRestrictsNothing(t *testing.T) {
	plan := FirstPlan()
	assert.Equal(t, Unrestricted(), plan.Restriction("a", KindBatch))
}

func TestMemoryIsPlannedOnlyFromANewReading(t *testing.T) {
	settings := Settings{CPU: defaults, Memory: protect}
	snapshot := crowdedNode()
	first := Next(FirstPlan(), snapshot, settings)

	snapshot.Memory.Batch = nil
	assert.Equal(t, first.Memory, Next(first, snapshot, settings).Memory)
	snapshot.Memory.Now += time.Second
	assert.Empty(t, Next(first, snapshot, settings).Memory.Bounds)
}
