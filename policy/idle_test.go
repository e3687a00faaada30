package policy

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestChooseIdle(t *testing.T) {
	for setting, modes := range map[string][]Suppression{
		"auto":   {SuppressAdaptive},
		"always": {SuppressAdaptive, SuppressCPUSet, SuppressQuota},
		"never":  nil,
	} {
		var got []Suppression
		for _, mode := range []Suppression{SuppressAdaptive, SuppressCPUSet, SuppressQuota, SuppressOff} {
			plan := ChooseIdle(setting, mode)
			assert.NotEmpty(t, plan.Why)
			if plan.Set {
				got = append(got, mode)
			}
		}
		assert.Equal(t, modes, got, setting)
	}
}

func TestThreadsAreLookedThroughInProportionToUse(t *testing.T) {
	snapshot := Snapshot{
		CPU:    CPUInput{Elapsed: tick},
		Active: []Activity{{UID: "huge", Used: 64 * OneCPU}, {UID: "light", Used: 100}, {UID: "asleep"}},
	}
	var plan IdlePlan
	looks := map[string]int{}
	for range time.Minute / tick {
		snapshot.CPU.Now += tick
		plan = planIdle(plan, &snapshot, defaults)
		for _, uid := range plan.Due {
			looks[uid]++
		}
	}
	assert.Equal(t, map[string]int{"huge": 60, "light": 6}, looks)
}
