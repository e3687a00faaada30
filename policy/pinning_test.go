package policy

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/topology"
)

func TestPinningRules(t *testing.T) {
	pools := &Pools{
		Machine:       generate(2, 2, 2),
		Shared:        topology.NewCPUSet(1, 2, 3, 4, 5),
		System:        topology.NewCPUSet(0),
		KubeletStatic: true,
	}
	two := []Container{{Name: "c", Native: both(2000, 0)}}
	for want, pod := range map[string]*Pod{
		"6-7": {Class: "LSR", Pin: topology.NewCPUSet(6, 7), Containers: two},
		"4-5": {Class: "LS", NUMANodes: []int{1}},
		"0":   {Class: "SYSTEM"},
		"1-5": {Class: "LS", Pin: topology.NewCPUSet(6, 7), Containers: two},
		"":    {Class: "LSE", Pin: pools.Machine.Online, Containers: two},
	} {
		assert.Equal(t, want, PlanPod(PodInput{Pod: pod, Tier: Guaranteed, Pools: pools}).CPUs.String())
	}
}
