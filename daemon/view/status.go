package view

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
)

// Status is the node at a glance.
func (s *Scene) Status() control.Status {
	status := control.Status{
		Version:    s.Version,
		Mode:       s.Mode,
		Healthy:    !slices.ContainsFunc(s.Problems, func(p health.Problem) bool { return p.Severity == health.Error }),
		Problems:   s.Problems,
		Started:    s.Started,
		Ticked:     s.Ticked,
		Cgroups:    cmp.Or(s.Cgroups, "not found yet"),
		PodSource:  cmp.Or(string(s.PodSource), "none"),
		Pods:       s.Counts,
		Units:      s.Units,
		Kubernetes: s.ExpectsPods,
		Orders:     s.Orders,
		CPU:        s.cpu(),
		Wait:       s.Wait,
		Memory: control.Memory{
			Headroom: s.Plan.Memory.Headroom,
			Reserve:  s.Plan.Memory.Reserve,
			Room:     max(0, s.Plan.Memory.Room),
			Bounded:  len(s.Plan.Memory.Bounds),
			Batch:    s.Snapshot.Memory.BatchUse(),
			Evicting: s.Evicting,
		},
		Disks:     s.disks(),
		Network:   s.network(),
		Capacity:  s.Capacity,
		Counters:  s.Counters,
		Evictions: s.Evictions,
		Savings:   s.Savings,
	}
	status.Wait.Tolerated = time.Duration(s.Config.CPU.ToleratedWait)
	for _, second := range s.History {
		status.History = append(status.History, control.Moment{
			Services: second.Demand.Services.CPU + second.Demand.Host.CPU,
			Batch:    second.Batch,
			Budget:   second.Budget,
			Late:     second.Late,
		})
	}
	return status
}

func (s *Scene) cpu() control.CPU {
	plan := &s.Plan.CPU
	return control.CPU{
		Suppress:   s.Config.CPU.Suppress,
		Node:       policy.MillicoresOf(s.Machine.Online),
		Use:        plan.Use,
		Budget:     plan.Budget,
		Floor:      cmp.Or(plan.Floor, s.Config.CPUSettings().Floor),
		Bound:      plan.Bound,
		Cap:        plan.Cap,
		CPUs:       cmp.Or(plan.CPUs, s.Machine.Online),
		Exclusive:  s.Layout.Exclusive,
		Idle:       s.Plan.Idle.Set,
		IdleWhy:    s.Plan.Idle.Why,
		HostFactor: plan.HostFactor,
		Starved:    s.Starvation.Starved,
		Machine:    s.Machine,
	}
}

// Summary is the line that `systemctl status` shows. Its figures move too often to tell systemd of each change.
func (s *Scene) Summary() (state, figures string) {
	state = "healthy"
	switch {
	case len(s.Problems) > 0:
		return string(s.Problems[0].Severity) + ": " + s.Problems[0].Title, ""
	case s.Cgroups == "" || (s.NoPods && s.ExpectsPods):
		return "waiting for kubelet's cgroups", ""
	case s.Orders.Drain:
		state = "draining"
	}
	cpus := float64(s.Plan.CPU.Budget) / float64(policy.OneCPU)
	figures = fmt.Sprintf(", %d batch pods, %d batch units, budget %.1f of %d CPUs, bound by %s", s.Counts[policy.KindBatch], s.Units, cpus, s.Machine.Online.Len(), s.Plan.CPU.Bound)
	return state + "; " + s.Mode + " mode", figures
}
