package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// Pod is a copy of what the loop knows of a workload. What its files hold is read later, outside the loop.
type Pod struct {
	workload.Workload
	Wanted         policy.Limits
	UsedCPU        policy.Millicores
	Waited, Caused time.Duration
	HeldBack       []policy.Restraint // those that it presses against
	Restraints     []policy.Restraint // and the others too
	Failure        error              // why a limit is not in force, if so

	// Only for the pod that is being explained.
	Age        time.Duration
	Disk       sense.DiskRecord
	Network    sense.NetworkRecord
	Reasons    policy.Reasons
	Containers []cgroupfs.Container
}

// ListPods reads the pods' files.
func ListPods(pods []Pod) []control.Pod {
	list := make([]control.Pod, len(pods))
	for i := range pods {
		list[i] = pods[i].read()
	}
	slices.SortFunc(list, func(a, b control.Pod) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UID, b.UID))
	})
	return list
}

func (p *Pod) read() control.Pod {
	memory, _ := p.Dir.Memory() // the pod may have gone
	pod := control.Pod{
		UID:        p.UID,
		Kind:       p.Kind,
		Tier:       p.Tier,
		Cgroup:     p.Dir.String(),
		Wanted:     p.Wanted,
		Actual:     p.Dir.Limits(),
		Used:       policy.Amounts{CPU: p.UsedCPU, Memory: memory.Held()},
		Restraints: p.Restraints,
		Waited:     p.Waited,
		Caused:     p.Caused,
	}
	if p.Spec != nil {
		pod.Namespace = p.Spec.Namespace
		pod.Name = p.Spec.Name
		pod.Fault = p.Spec.Fault
		pod.Asked = new(p.Spec.Asked())
	}
	if p.Failure != nil {
		pod.Fault = p.Failure.Error()
	}
	return pod
}
