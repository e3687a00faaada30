package daemon_test

import (
	"fmt"
	"strconv"
	"testing/synctest"
	"time"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

const (
	mib = policy.MiB
	gib = policy.GiB

	batchCPU    = "ebbd/batch-cpu"
	batchMemory = "ebbd/batch-memory"

	flatOut policy.Millicores = 4000
	floor   policy.Millicores = 250

	noQuota = policy.Millicores(policy.Unlimited)
	noLimit = policy.Bytes(policy.Unlimited)

	// settling covers a pod's start, during which its limits are eased.
	settling = 10 * time.Second
)

// batchSpec has no limits.
func batchSpec(name string, request int) simnode.PodSpec {
	return simnode.PodSpec{Name: name, Requests: map[string]string{batchCPU: strconv.Itoa(request)}}
}

// outsideSpec is batch that one native request puts outside BestEffort.
func outsideSpec(name string, request int) simnode.PodSpec {
	spec := batchSpec(name, request)
	spec.Requests["memory"] = "1Mi"
	return spec
}

// limitedSpec is batch with limits of one CPU and 512 MiB.
func limitedSpec(name string) simnode.PodSpec {
	return simnode.PodSpec{Name: name, Resources: map[string]string{batchCPU: "1000", batchMemory: "512Mi"}}
}

func (r *rig) add(kind policy.Kind, spec simnode.PodSpec) *simnode.Pod {
	pod := r.AddPod(spec)
	r.guard.expect(pod, kind)
	synctest.Wait()
	return pod
}

func (r *rig) batch(name string) *simnode.Pod { return r.add(policy.KindBatch, batchSpec(name, 1000)) }

func (r *rig) busyBatch(name string) *simnode.Pod {
	pod := r.batch(name)
	pod.Burn(flatOut)
	return pod
}

func (r *rig) quietBatch(count int, spec func(name string, request int) simnode.PodSpec) []*simnode.Pod {
	var pods []*simnode.Pod
	for range count {
		pods = append(pods, r.add(policy.KindBatch, spec("", 1000)))
	}
	return pods
}

func (r *rig) service(name string) *simnode.Pod {
	return r.add(policy.KindService, simnode.PodSpec{Name: name, Requests: map[string]string{"cpu": "1", "memory": "1Gi"}})
}

func (r *rig) critical(name string) *simnode.Pod {
	return r.add(policy.KindCritical, simnode.PodSpec{Name: name, DaemonSet: true})
}

func (r *rig) bestEffort(name string) *simnode.Pod {
	return r.add(policy.KindBestEffort, simnode.PodSpec{Name: name})
}

func fullName(pod *simnode.Pod) string { return fmt.Sprintf("%s/%s", simnode.Namespace, pod.Name()) }

// rates lets time pass, and returns the millicores that each pod used meanwhile.
func (r *rig) rates(length time.Duration, pods ...*simnode.Pod) []float64 {
	var before []time.Duration
	for _, pod := range pods {
		before = append(before, pod.Group().CPUTime())
	}
	r.wait(length)
	var rates []float64
	for i, pod := range pods {
		rates = append(rates, float64(policy.RateOf(pod.Group().CPUTime()-before[i], length)))
	}
	return rates
}

// rate is one pod's over the next second.
func (r *rig) rate(pod *simnode.Pod) float64 { return r.rates(time.Second, pod)[0] }

func anonymous(size policy.Bytes) simnode.Memory { return simnode.Memory{Anonymous: size} }

func tmpfs(size policy.Bytes) simnode.Memory { return simnode.Memory{Anonymous: mib, Tmpfs: size} }

func kernelMemory(size policy.Bytes) simnode.Memory { return simnode.Memory{Kernel: size} }

// grow takes 640 MiB a second until the pod holds the size or is killed. It returns the most that the pod held.
func (r *rig) grow(pod *simnode.Pod, size policy.Bytes, as func(policy.Bytes) simnode.Memory) policy.Bytes {
	const step = 32 * mib
	kills := pod.Kills()
	held := pod.Held().Anonymous
	for held < size {
		next := min(held+step, size)
		pod.Hold(as(next))
		r.wait(50 * time.Millisecond)
		if pod.Kills() > kills {
			break
		}
		held = next
	}
	return held
}
