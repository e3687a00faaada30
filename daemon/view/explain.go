package view

import (
	"fmt"
	"slices"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/policy"
)

// ExplainNode gives the reasons for the node's plan, given all its pods.
func (s *Scene) ExplainNode(pods []Pod) control.Explanation {
	e := control.Explanation{
		Reasons:   slices.Concat(s.Plan.CPU.Reasons, s.Starvation.Reasons, s.Plan.Memory.Reasons, s.diskReasons(), s.Plan.Network.Reasons(), s.CapacityReasons),
		Decisions: s.Decisions.all(),
	}
	if name, waited := foremost(pods, func(pod *Pod) time.Duration { return pod.Waited }); waited > 0 {
		e.Findings.Addf("The pod that has waited longest behind batch is %s, for %v in all.", name, waited.Round(time.Millisecond))
	}
	if name, caused := foremost(pods, func(pod *Pod) time.Duration { return pod.Caused }); caused > 0 {
		e.Findings.Addf("The pod that has made services wait longest is %s, for %v in all.", name, caused.Round(time.Millisecond))
	}
	return e
}

// ExplainUnknown is for a name that nothing here goes by. A pod that no node has taken yet is the likeliest.
func (s *Scene) ExplainUnknown(name string) error {
	unknown := fmt.Errorf("no pod or batch unit %q is on this node; `ebbd pods` lists those that are", name)
	if !s.ExpectsPods {
		return unknown
	}
	var room string
	switch capacity := s.Capacity; {
	case capacity.Advertised != nil:
		room = fmt.Sprintf("This node offers batch %v, of which pods have claimed %v", capacity.Advertised, capacity.Claimed)
	case capacity.Closed != "":
		room = "This node offers no room for batch: " + capacity.Closed
	case capacity.Advertising:
		room = "This node offers no room for batch until it has been measured"
	default:
		room = "ebbd offers no room for batch on this node: report.batch_capacity is off"
	}
	return fmt.Errorf("%w.\nIf it is Pending, the scheduler has not put it here, and `kubectl describe pod` says why.\n%s", unknown, room)
}

// ExplainGone is for one that only the decisions know.
func (s *Scene) ExplainGone(name string) control.Explanation {
	return control.Explanation{Findings: policy.Reasons{name + " no longer runs on this node."}, Decisions: s.Decisions.about(name)}
}

// ExplainListed is for a pod that is this node's, and has no cgroup.
func (s *Scene) ExplainListed(spec *policy.Pod) control.Explanation {
	e := control.Explanation{Decisions: s.Decisions.about(spec.FullName())}
	if spec.Finished || spec.Terminating {
		e.Findings.Addf("%s has ended.", spec.FullName())
	} else {
		e.Findings.Addf("%s has been given to this node, but kubelet has made no cgroup for it yet. `kubectl describe pod` says why.", spec.FullName())
		e.Findings = append(e.Findings, whyNotStarted(spec)...)
	}
	// Without a cgroup, only the spec can say which class kubelet will give it.
	tier := policy.Burstable
	if spec.NativeRequest() == spec.Overhead {
		tier = policy.BestEffort
	}
	e.Hints = policy.Hints(spec, tier)
	return e
}

func whyNotStarted(spec *policy.Pod) (found policy.Reasons) {
	switch {
	case spec.Waiting != "":
		found.Addf("By the pod list, its %s. `kubectl describe pod` has the details.", spec.Waiting)
	case !spec.Running && !spec.Finished:
		found.Addf("By the pod list it is still Pending, and kubelet has not said what it waits for.")
	}
	return found
}

// ExplainRunning is for a pod with a cgroup, given all such pods.
func (s *Scene) ExplainRunning(pod *Pod, all []Pod) control.Explanation {
	read := pod.read()
	e := control.Explanation{Pod: &read, Reasons: pod.Reasons, Decisions: s.Decisions.about(pod.Name())}
	if pod.Spec != nil {
		e.Hints = policy.Hints(pod.Spec, pod.Tier)
		e.Findings = whyNotStarted(pod.Spec)
	}
	if pod.Failure != nil {
		e.Findings.Addf("A limit is not in force: %v.", pod.Failure)
	}
	if pod.Kind.Suppressed() {
		e.Findings = slices.Concat(e.Findings, s.whySlow(pod), s.whyDisksSlow(pod), s.whyNetworkSlow(pod))
	} else {
		e.Findings = append(e.Findings, s.whetherHurt(pod, all)...)
	}

	e.Findings = append(e.Findings, throttling("The pod", pod.Dir)...)
	for _, c := range pod.Containers {
		// Kubelet names each container that it has started, so what is left without a name is the sandbox.
		if c.Name != host.Sandbox && c.Name != "" {
			e.Containers = append(e.Containers, control.Container{Name: c.Name, ID: c.ID, Wanted: c.Want, Actual: c.Dir.Limits()})
			e.Findings = append(e.Findings, throttling("Container "+c.Name, c.Dir)...)
		}
	}
	return e
}

// whySlow answers "why is my job slow?".
func (s *Scene) whySlow(pod *Pod) (found policy.Reasons) {
	cpu := &s.Plan.CPU
	restriction := pod.Restriction(&s.Plan)
	if len(pod.HeldBack) > 0 {
		found.Addf("It is being held back (%s).", policy.DescribeRestraints(pod.HeldBack))
	}
	found.Addf("It uses %v. All of batch uses %v of a budget of %v, which is bound by %s.", pod.UsedCPU, cpu.Use.Batch, cpu.Budget, cpu.Bound)
	if cpu.Bound == policy.BoundNothing {
		found.Addf("Services and the host use %v, and come first.", cpu.Use.Services+cpu.Use.Host)
	} else {
		found = append(found, cpu.Reasons...)
	}
	if !pod.Unit {
		found = append(found, s.Starvation.Reasons...)
	}
	if restriction.Share != policy.Unlimited {
		found.Addf("Its share of the cap is %v. Shares go by request, here %v, and what one pod does not use goes to the others.",
			restriction.Share, pod.Entitlement.Request)
	}

	if restriction.Bound.Hard != policy.Unlimited {
		found.Addf("Its memory is bounded at %v: what it holds, and all that the node can spare.", restriction.Bound.Hard)
	}
	if pod.Kind == policy.KindBatch && (s.Plan.Memory.Headroom < s.Plan.Memory.Reserve || policy.Restrains(pod.HeldBack, policy.ResourceMemory)) {
		found = append(found, s.Plan.Memory.Reasons...)
	}
	if s.Wait.Source == sense.FromBPF {
		found.Addf("Services have waited %v in all behind it.", pod.Caused.Round(time.Millisecond))
	}
	return found
}

func throttling(subject string, dir cgroupfs.Dir) (found policy.Reasons) {
	periods, throttled, _ := dir.Throttling() // the group may have gone
	if throttled > 0 && throttled*100 >= periods {
		found.Addf("%s has run into its own CPU limit or its share in %d%% of the periods in which it ran.", subject, throttled*100/periods)
	}
	return found
}
