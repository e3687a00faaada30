package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCapacity(t *testing.T) {
	node := Amounts{CPU: 10_000, Memory: 100 * GiB}
	idle := Amounts{CPU: 4000, Memory: 40 * GiB}
	claimed := Amounts{CPU: 500, Memory: GiB}
	nearly := Amounts{CPU: 4200, Memory: 39 * GiB}
	low := Amounts{CPU: 2000, Memory: 20 * GiB}
	for name, test := range map[string]struct {
		in   CapacityInput
		want *Amounts
	}{
		"first":             {want: &idle},
		"no real change":    {in: CapacityInput{Published: &nearly}, want: &nearly},
		"a real change":     {in: CapacityInput{Published: &Amounts{CPU: 5000, Memory: 39 * GiB}}, want: &idle},
		"too young to rise": {in: CapacityInput{Published: &low, Young: true}, want: &low},
		"full":              {in: CapacityInput{Reserved: node, Claimed: claimed}, want: &claimed},
		"draining":          {in: CapacityInput{Closed: "drain", Withdraw: true, Claimed: claimed}, want: &claimed},
		"drained":           {in: CapacityInput{Closed: "drain", Withdraw: true}},
	} {
		test.in.Node = node
		test.in.Peak.Services = Amounts{CPU: 1000, Memory: 10 * GiB}
		assert.Equal(t, test.want, PlanCapacity(test.in, CapacitySettings{CPUPercent: 50, MemoryPercent: 50}).Offer, name)
	}
}

func TestWhyANodeOffersNoRoom(t *testing.T) {
	assert.Empty(t, Openness{Asked: true, Pods: 98, PodSlots: 110}.Closed())
	for want, openness := range map[string]Openness{
		"is off":        {},
		"drained":       {Asked: true, Draining: true},
		"on hold":       {Asked: true, Held: true},
		"limit of pods": {Asked: true, Pods: 99, PodSlots: 110},
		"short":         {Asked: true, JustShort: true},
		"DiskPressure":  {Asked: true, Pressure: "DiskPressure"},
	} {
		assert.Contains(t, openness.Closed(), want)
	}
}
