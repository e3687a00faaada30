package policy

import "time"

// IdlePlan says whether suppressed workloads' threads get the policy SCHED_IDLE. The kernel then treats their CPU as
// free when it looks for one for a service.
type IdlePlan struct {
	Set bool
	Why string
	// Due lists the workloads to look through for threads without it. A thread inherits the policy, but one that
	// comes from outside, as with `kubectl exec`, does not.
	Due []string

	unchecked map[string]time.Duration // by UID: CPU time used since the last look
}

const (
	// A look is due after this much CPU time, so its cost stays a small part of batch's own.
	idleCheckAfter = time.Second
	idleCheckPause = time.Second
)

// ChooseIdle applies the setting cpu.idle, which is "auto", "always" or "never".
func ChooseIdle(setting string, suppress Suppression) IdlePlan {
	switch {
	case setting == "never":
		return IdlePlan{Why: `cpu.idle is "never"`}
	case suppress != SuppressAdaptive && (setting == "auto" || suppress == SuppressOff):
		return IdlePlan{Why: `cpu.suppress is not "adaptive"`}
	default:
		return IdlePlan{Set: true, Why: "batch's threads run as SCHED_IDLE"}
	}
}

// planIdle makes the node's next plan for threads.
func planIdle(last IdlePlan, snapshot *Snapshot, settings CPUSettings) IdlePlan {
	plan := ChooseIdle(settings.Idle, settings.Suppress)
	if !plan.Set {
		return plan
	}
	now, elapsed := snapshot.CPU.Now, snapshot.CPU.Elapsed
	mayLook := now/idleCheckPause != (now-elapsed)/idleCheckPause
	plan.unchecked = make(map[string]time.Duration, len(snapshot.Active))
	for _, workload := range snapshot.Active {
		used := last.unchecked[workload.UID] + workload.Used.Over(elapsed)
		if mayLook && used >= idleCheckAfter {
			plan.Due = append(plan.Due, workload.UID)
		} else {
			plan.unchecked[workload.UID] = used
		}
	}
	return plan
}
