package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestPlanIdle(t *testing.T) {
	for name, test := range map[string]struct {
		setting    string
		change     func(*IdleInput)
		set, gated bool
	}{
		"auto":                  {setting: "auto", set: true},
		"never":                 {setting: "never"},
		"auto beside a quota":   {setting: "auto", change: func(in *IdleInput) { in.Suppress = SuppressQuota }},
		"always beside a quota": {setting: "always", change: func(in *IdleInput) { in.Suppress = SuppressQuota }, set: true},
		"suppression off":       {setting: "always", change: func(in *IdleInput) { in.Suppress = SuppressOff }},
		"an old kernel":         {setting: "always", change: func(in *IdleInput) { in.Supported = false }},
		"no systemd":            {setting: "always", change: func(in *IdleInput) { in.Systemd = false }},
		"auto opens no gate":    {setting: "auto", change: func(in *IdleInput) { in.NeedsGate = true }},
		"always does":           {setting: "always", change: func(in *IdleInput) { in.NeedsGate = true }, set: true, gated: true},
	} {
		in := IdleInput{Setting: test.setting, Suppress: SuppressAdaptive, Supported: true, Systemd: true}
		if test.change != nil {
			test.change(&in)
		}
		plan := PlanIdle(in, true)
		assert.Equal(t, test.set, plan.Set, name)
		assert.Equal(t, test.gated, plan.Gated, name)
		assert.NotEmpty(t, plan.Why, name)
		assert.False(t, PlanIdle(in, false).Set, "%s, with nothing to suppress", name)
	}
}
