package view

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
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
	if len(pods) == 0 {
		return e
	}
	victim := slices.MaxFunc(pods, func(a, b Pod) int { return cmp.Compare(a.Waited, b.Waited) })
	if victim.Waited > 0 {
		e.Findings.Addf("The pod that has waited longest behind batch is %s, for %v in all.", victim.Name(), victim.Waited.Round(time.Millisecond))
	}
	culprit := slices.MaxFunc(pods, func(a, b Pod) int { return cmp.Compare(a.Caused, b.Caused) })
	if culprit.Caused > 0 {
		e.Findings.Addf("The pod that has made services wait longest is %s, for %v in all.", culprit.Name(), culprit.Caused.Round(time.Millisecond))
	}
	return e
}

// ExplainPod answers for a name, given the pods that go by it.
func (s *Scene) ExplainPod(name string, pods []Pod) (control.Explanation, error) {
	switch len(pods) {
	case 0:
		return s.explainGone(name)
	case 1:
		return s.explainRunning(&pods[0]), nil
	}
	var names []string
	for _, pod := range pods {
		names = append(names, pod.Name()+" ("+pod.UID+")")
	}
	slices.Sort(names)
	return control.Explanation{}, fmt.Errorf("%q could be %s", name, strings.Join(names, " or "))
}

func (s *Scene) explainGone(name string) (control.Explanation, error) {
	decisions := s.Decisions.about(func(pod string) bool { return pod == name || strings.HasSuffix(pod, "/"+name) })
	if len(decisions) == 0 {
		return control.Explanation{}, fmt.Errorf("no pod or batch unit %q runs on this node; `ebbd pods` lists those that do", name)
	}
	return control.Explanation{Findings: policy.Reasons{"It no longer runs on this node."}, Decisions: decisions}, nil
}

func (s *Scene) explainRunning(pod *Pod) control.Explanation {
	read := pod.read()
	e := control.Explanation{
		Pod:       &read,
		Reasons:   pod.Reasons,
		Decisions: s.Decisions.about(func(name string) bool { return name == pod.Name() }),
	}
	if pod.Spec != nil {
		e.Hints = policy.Hints(pod.Spec, pod.Tier)
	}
	if pod.Failure != nil {
		e.Findings.Addf("A limit is not in force: %v.", pod.Failure)
	}
	if pod.Kind.Suppressed() {
		e.Findings = slices.Concat(e.Findings, s.whySlow(pod), s.whyDisksSlow(pod), s.whyNetworkSlow(pod))
	} else {
		e.Findings = append(e.Findings, s.whetherHurt(pod))
		e.Findings = slices.Concat(e.Findings, s.whetherDisksHurt(pod), s.whetherNetworkHurts())
	}

	e.Findings = append(e.Findings, throttling("The pod", pod.Dir)...)
	for _, c := range pod.Containers {
		if c.Name != host.Sandbox {
			e.Containers = append(e.Containers, control.Container{Name: c.Name, ID: c.ID, Wanted: c.Want, Actual: c.Dir.Limits()})
			e.Findings = append(e.Findings, throttling("Container "+c.Name, c.Dir)...)
		}
	}
	return e
}

// whetherHurt answers "is batch hurting it?".
func (s *Scene) whetherHurt(pod *Pod) string {
	if s.Wait.Source != sense.FromBPF {
		return "Its waits behind batch are not measured, because BPF is off."
	}
	return fmt.Sprintf("It has waited %v in all for a CPU that batch held, over the %v that ebbd has watched it. That includes waits behind other services while batch held a CPU that it could have used.",
		pod.Waited.Round(time.Millisecond), pod.Age.Round(time.Second))
}

// whySlow answers "why is my job slow?".
func (s *Scene) whySlow(pod *Pod) (found policy.Reasons) {
	cpu := &s.Plan.CPU
	restriction := pod.Restriction(&s.Plan)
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
	if pod.Kind == policy.KindBatch && (s.Snapshot.Memory.Stalled || s.Plan.Memory.Release > 0) {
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
