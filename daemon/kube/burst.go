package kube

import (
	"fmt"

	"github.com/ebbd/ebbd/policy"
)

// KoordinatorBurst is the form that a pod's annotation and the NodeSLO share.
type KoordinatorBurst struct {
	Policy          string
	CPUBurstPercent *int
}

// Ask gives the kernel's burst for each of Koordinator's policies, and no more of it than the kernel takes.
func (b KoordinatorBurst) Ask() (policy.BurstAsk, error) {
	var ask policy.BurstAsk
	switch b.Policy {
	case "":
	case "none":
		ask.Off = true
	case "auto", "cpuBurstOnly", "cfsQuotaBurstOnly":
		ask.On = true
	default:
		return ask, fmt.Errorf(`the policy %.40q is not "auto", "cpuBurstOnly", "cfsQuotaBurstOnly" or "none"`, b.Policy)
	}
	switch percent := b.CPUBurstPercent; {
	case percent == nil:
	case *percent < 0:
		return policy.BurstAsk{}, fmt.Errorf("cpuBurstPercent is %d, which is below zero", *percent)
	case *percent == 0:
		ask = policy.BurstAsk{Off: true}
	default:
		ask.Percent = min(*percent, policy.MostBurstPercent)
	}
	return ask, nil
}
