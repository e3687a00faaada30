package daemon

import (
	"fmt"
	"time"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
)

// eviction is how far a pod is on its way out.
type eviction struct {
	asking       bool
	accepted     bool
	leavingSince time.Duration // when it was asked for, or seen to be terminating
	notBefore    time.Duration // after a refusal
}

// evictions counts the API server's answers.
type evictions struct {
	control.Evictions
	refusedAt time.Duration
}

const (
	// A pod that takes longer than its grace and this to go no longer counts as memory on its way back.
	exitAllowance = 10 * time.Second
	refusalPause  = 5 * time.Second
	// drainRate is the most evictions that a drain asks for in a second.
	drainRate = 5
)

// evictionEnabled reports whether ebbd may evict for memory.
func (d *daemon) evictionEnabled() bool {
	return d.config.Memory.Evict == "always" || (d.config.Memory.Evict == "auto" && d.capacity.advertising)
}

// returningMemory sums what the pods that are on their way out will free.
func (d *daemon) returningMemory() (returning policy.Bytes) {
	d.memory.exiting = false
	for pod := range d.pods.leaving {
		if d.now()-pod.eviction.leavingSince > time.Duration(d.config.Memory.EvictionGrace)+exitAllowance {
			delete(d.pods.leaving, pod)
			continue
		}
		use, _ := pod.Dir.Memory() // a group that has gone holds nothing
		returning += use.Unreclaimable
		d.memory.exiting = d.memory.exiting || pod.eviction.accepted
	}
	return returning
}

// evictable lists the pods that may be asked for now. Without a current pod list there are none.
func (d *daemon) evictable() (pods []*podEntry) {
	if d.pods.source == "" || !d.api.client.HasAPI() {
		return nil
	}
	for _, pod := range d.pods.entries {
		_, leaving := d.pods.leaving[pod]
		if policy.Evictable(pod.spec, pod.Tier) && !leaving && !pod.eviction.asking && d.now() >= pod.eviction.notBefore {
			pods = append(pods, pod)
		}
	}
	return pods
}

// evictForMemory reports whether it found a pod to evict.
func (d *daemon) evictForMemory(release policy.Bytes) bool {
	if !d.evictionEnabled() {
		return false
	}
	var candidates []policy.Candidate
	for _, pod := range d.evictable() {
		if use, err := pod.Dir.Memory(); err == nil {
			candidates = append(candidates, policy.Candidate{Pod: pod.spec, Used: use.Unreclaimable})
		}
	}
	victims := policy.ChooseVictims(candidates, release)
	for _, victim := range victims {
		why := fmt.Sprintf("%s, so %v must be freed; the pod has priority %d and holds %v against a request of %v",
			d.memory.plan.Why, release, victim.Pod.Priority, victim.Used, victim.Pod.Request().Memory)
		d.evict(d.pods.entries[victim.Pod.UID], time.Duration(d.config.Memory.EvictionGrace), why)
	}
	return len(victims) > 0
}

// drain evicts batch pods on the operator's order. Nothing is short, so they keep their own grace periods.
func (d *daemon) drain() {
	if d.now() > d.evictions.refusedAt+2*refusalPause {
		d.board.Set(health.EvictionBlocked, nil)
	}
	if !d.orders().Evict {
		return
	}
	asked := 0
	for _, pod := range d.evictable() {
		if !pod.eviction.accepted && !pod.spec.Terminating && asked < drainRate {
			asked++
			d.evict(pod, 0, "the node is being drained of batch")
		}
	}
}

func (d *daemon) evict(pod *podEntry, grace time.Duration, why string) {
	pod.eviction.leavingSince = d.now()
	d.pods.leaving.set(pod, true)
	if !d.enforcing {
		d.decide(pod.name(), "Would have evicted it: "+why+".")
		return
	}
	pod.eviction.asking = true
	client, spec := d.api.client, pod.spec
	d.workers.Go(func() {
		err := client.Evict(d.ctx, spec, grace)
		d.inLoop(func() { d.finishEviction(pod, why, err) })
		if err == nil {
			if err := client.RecordEvent(d.ctx, spec, "EvictedByEbbd", "Evicted by ebbd: "+why+"."); err != nil && d.ctx.Err() == nil {
				d.Log.Warn().Str("pod", spec.FullName()).Err(err).Msg("the eviction's Event was not recorded")
			}
		}
	})
}

func (d *daemon) finishEviction(pod *podEntry, why string, err error) {
	pod.eviction.asking = false
	if err != nil {
		d.evictions.Refused++
		d.evictions.refusedAt = d.now()
		d.board.Set(health.EvictionBlocked, fmt.Errorf("%s: %w", pod.name(), err))
		if pod.eviction.notBefore == 0 {
			d.decide(pod.name(), fmt.Sprintf("Its eviction was refused (%v), though %s.", err, why))
		}
		pod.eviction.leavingSince, pod.eviction.notBefore = 0, d.now()+refusalPause
		d.pods.leaving.set(pod, false)
	} else {
		d.evictions.Accepted++
		d.decide(pod.name(), "Evicted it: "+why+".")
		d.Log.Info().Str("pod", pod.name()).Str("reason", why).Msg("evicted")
		pod.eviction.accepted = true
	}
	if d.pods.entries[pod.UID] == pod {
		d.planPod(pod)
		d.memory.reading.Now = 0 // after a refusal the next victim should not have to wait for the tick
		d.planMemory(true)
	}
}
