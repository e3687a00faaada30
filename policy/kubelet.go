package policy

import (
	"slices"
	"time"
)

// Kubelet is what a pod's plan has to know of kubelet. The zero value is a kubelet before 1.36, at its defaults.
type Kubelet struct {
	ReadsBack   ReadsBack
	NoQuotas    bool          // cpuCFSQuota is off
	QuotaPeriod time.Duration // zero for the default
}

// ReadsBack says whether kubelet's release publishes what a pod's cgroup holds as the pod's resources. The scheduler
// then counts the cgroup's weight as a CPU request.
type ReadsBack uint8

// The answers.
const (
	ReadsNothingBack ReadsBack = iota
	MayReadBack                // its release is not known
	ReadsPodsBack
)

// ReadsBackIn answers for the minor number of a release, which is zero if it is not known.
func ReadsBackIn(minor int) ReadsBack {
	// Requests count only from 1.37, but the control plane can be a release ahead of kubelet.
	const first = 36
	switch {
	case minor == 0:
		return MayReadBack
	case minor >= first:
		return ReadsPodsBack
	default:
		return ReadsNothingBack
	}
}

// keepsWeight says why the pod's weight has to stay as kubelet set it, or returns "".
func (k Kubelet) keepsWeight(pod *Pod) string {
	switch {
	case k.ReadsBack == ReadsPodsBack || (pod != nil && pod.ReadBack):
		return "kubelet would publish it as the pod's CPU request"
	case k.ReadsBack == MayReadBack && (pod == nil || !pod.Running):
		return "it is not known yet whether kubelet would publish it as the pod's CPU request"
	default:
		return ""
	}
}

// runtimeQuota is the most that the runtime can make of a quota, or 0 for none.
func runtimeQuota(quota QuotaMicros) QuotaMicros {
	if quota == Unlimited {
		return 0
	}
	return (quota + SystemdQuotaStep - 1) / SystemdQuotaStep * SystemdQuotaStep
}

// leastQuota is what the kernel's smallest quota comes to in a container with a shorter period, or 0 if it has none.
func (k Kubelet) leastQuota() QuotaMicros {
	period := QuotaMicros(k.QuotaPeriod.Microseconds())
	if period == 0 || period >= QuotaPeriodMicros {
		return 0
	}
	return (MinQuota*QuotaPeriodMicros + period - 1) / period
}

// asEnforced returns the pod without the CPU limits that kubelet makes no quota of. Those of containers with CPUs of
// their own got one before 1.33, but it never held them back.
func (in PodInput) asEnforced() *Pod {
	if !in.Kubelet.NoQuotas && !in.ExclusiveCPUs {
		return in.Pod
	}
	pod := *in.Pod
	pod.PodLevel.Limit.CPU = 0
	pod.Containers = slices.Clone(pod.Containers)
	for i := range pod.Containers {
		limit := &pod.Containers[i].Native.Limit
		if in.Kubelet.NoQuotas || limit.CPU%OneCPU == 0 {
			limit.CPU = 0
		}
	}
	return &pod
}

func (p *Pod) stock() Limits { return stockLimits(p.NativeRequest(), p.nativeLimit()) }

func (p *Pod) stockOf(c Container) Limits {
	return stockLimits(c.Native.Request, c.nativeLimit().Min(OrElse(p.PodLevel.Limit, c.nativeLimit())))
}

// KubeletQuotas are the quotas that kubelet gives a pod.
type KubeletQuotas struct {
	Pod        QuotaMicros
	Containers map[string]QuotaMicros // by ID
}

// KubeletQuotas needs the pod's spec.
func (in PodInput) KubeletQuotas() KubeletQuotas {
	pod := in.asEnforced()
	quotas := KubeletQuotas{Pod: pod.stock().Quota, Containers: map[string]QuotaMicros{}}
	for _, c := range pod.Containers {
		if c.ID != "" {
			quotas.Containers[c.ID] = pod.stockOf(c).Quota
		}
	}
	return quotas
}
