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
		"first":                           {want: &idle},
		"no real change":                  {in: CapacityInput{Published: &nearly}, want: &nearly},
		"a rise":                          {in: CapacityInput{Published: &low}, want: &idle},
		"a fall goes by way of no figure": {in: CapacityInput{Published: &Amounts{CPU: 5000, Memory: 39 * GiB}}},
		"and waits for pods on their way": {in: CapacityInput{JustRemoved: true}},
		"claims that fit":                 {in: CapacityInput{Claims: Claims{Ebbd: idle}}, want: &idle},
		"claims that do not":              {in: CapacityInput{Reserved: node, Claims: Claims{Ebbd: claimed}}},
		"Koordinator's pods take room":    {in: CapacityInput{Claims: Claims{Koordinator: low}}, want: &low},
		"closed":                          {in: CapacityInput{Closed: "drain", Published: &idle, Claims: Claims{Ebbd: claimed}}},
	} {
		test.in.Node = node
		test.in.Peak.Services = Amounts{CPU: 1000, Memory: 10 * GiB}
		assert.Equal(t, test.want, PlanCapacity(test.in, CapacitySettings{CPUPercent: 50, MemoryPercent: 50}).Offer, name)
	}
}

func TestWhyANodeOffersNoRoom(t *testing.T) {
	assert.Empty(t, Openness{Pods: 98, PodSlots: 110}.Closed())
	for want, openness := range map[string]Openness{
		"drained":       {Draining: true},
		"on hold":       {Held: true},
		"limit of pods": {Pods: 99, PodSlots: 110},
		"short":         {JustShort: true},
		"DiskPressure":  {Pressure: "DiskPressure"},
	} {
		assert.Contains(t, openness.Closed(), want)
	}
}
