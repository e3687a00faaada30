package workload

import (
	"errors"

	"github.com/ebbd/ebbd/policy"
)

// PlanAll makes every workload's plan again.
func (t *Table) PlanAll() {
	for _, w := range t.all {
		t.plan(w)
	}
}

// plan makes a workload's plan and hands it to the tree.
func (t *Table) plan(w *Workload) {
	w.Spec = t.findSpec(w)
	unlisted := w.Spec == nil && w.Adopted == ""
	w.Spared = unlisted && t.loop.Now()-w.AddedAt < listGrace
	// Kubelet makes the logs only once the volumes are there, and the pod's first container brings another plan.
	w.inSystemNamespace = unlisted && !w.Spared && w.Tier == policy.BestEffort && t.settings.Logs.InSystemNamespace(w.UID)
	plan := t.PlanOf(w)
	if t.decided(w, plan.Kind) {
		t.tree.SetPodPlan(w.UID, plan)
	}

	if w.Kind != "" {
		t.count(w, -1)
	}
	w.Kind = plan.Kind
	t.count(w, 1)
	w.Entitlement = plan.Entitlement
	w.MemoryLimit = plan.MemoryLimit()
	w.EbbdsLimit = plan.TightensMemory()
	t.starting.Keep(w, t.isStarting(w) && w.Kind.Suppressed())

	t.follower.Planned(w)
	t.nameContainers(w, plan)
}

func (t *Table) count(w *Workload, change int) {
	if w.Unit {
		t.units += change
	} else {
		t.counts[w.Kind] += change
	}
}

// PlanOf returns a workload's plan, with its reasons.
func (t *Table) PlanOf(w *Workload) policy.PodPlan {
	in := t.inputOf(w)
	if w.Spec == nil && w.Adopted != "" {
		return policy.AdoptPod(in, w.Adopted, t.tree.Own(w.UID))
	}
	return policy.PlanPod(in)
}

func (t *Table) inputOf(w *Workload) policy.PodInput {
	return policy.PodInput{
		Pod:      w.Spec,
		Tier:     w.Tier,
		Starting: t.isStarting(w),
		Victim:   w.victim,
		CPURatio: t.settings.CPURatio,
		Pools:    t.settings.Pools,
		Burst:    t.settings.Burst,

		InSystemNamespace: w.inSystemNamespace,
		Kubelet:           t.settings.Kubelet,
		ExclusiveCPUs:     t.tree.HasExclusiveCPUs(w.UID),
	}
}

// EndBursts puts back the quotas that koordlet's burst had raised when it left. It needs a fresh pod list.
func (t *Table) EndBursts() error {
	var errs []error
	for _, w := range t.all {
		if w.Spec != nil && !w.Unit && w.Tier != policy.BestEffort {
			errs = append(errs, t.tree.EndBurst(w.UID, t.inputOf(w).KubeletQuotas()))
		}
	}
	return errors.Join(errs...)
}

// decided reports whether there is enough to go on. Until then, what an earlier process put in force stays.
func (t *Table) decided(w *Workload, kind policy.Kind) bool {
	if w.Spec == nil {
		return w.Adopted == "" && kind != policy.KindService
	}
	awaitingPools := t.settings.Pinning && t.settings.Pools == nil
	return kind != policy.KindService || !awaitingPools
}

func (t *Table) isStarting(w *Workload) bool {
	return w.startedAt != 0 && t.loop.Now()-w.startedAt < startGrace
}

// findSpec keeps the last spec of a pod that has left the list while its cgroup is still there.
func (t *Table) findSpec(w *Workload) *policy.Pod {
	if w.Unit {
		return policy.UnitSpec(w.UID, t.tree.UnitLimits(w.UID))
	}
	if spec := t.list.pods[w.UID]; spec != nil {
		return spec
	}
	if w.Spec == nil || w.Spec.Static {
		for _, mirror := range t.list.mirrors {
			if mirror.UID == w.UID && t.settings.Logs.Vouches(mirror) {
				return mirror
			}
		}
	}
	return w.Spec
}

// lookForMirrors gives static pods another look, since kubelet vouches for one only once it has made its logs.
func (t *Table) lookForMirrors() {
	for _, mirror := range t.list.mirrors {
		if w := t.all[mirror.UID]; w != nil && w.Spec == nil {
			t.plan(w)
		}
	}
}
