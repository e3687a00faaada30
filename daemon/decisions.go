package daemon

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// This file chooses what `ebbd explain` recounts, and keeps the part about pods across a restart.

// noteBudget passes over small moves of a cap that keeps its cause. Each note starts from the figure of the one before.
func (m *managing) noteBudget(old *policy.CPUPlan) {
	plan, noted := &m.plan.CPU, &m.notedCPU
	if plan.HostFactor > 1 && old.HostFactor == 1 {
		m.d.decisions.Add("", "Raised system.slice's weight, because the host's services waited behind batch.")
	}
	if noted.Budget == 0 {
		*noted = policy.CPUPlan{Budget: policy.MillicoresOf(m.d.machine.Online), Bound: policy.BoundNothing}
	}
	far := plan.Budget >= 2*noted.Budget || 2*plan.Budget <= noted.Budget
	if plan.Budget != noted.Budget && (far || plan.Bound != noted.Bound || plan.CPUs != noted.CPUs) {
		m.d.decisions.Add("", fmt.Sprintf("Batch's budget went from %v to %v. %s", noted.Budget, plan.Budget, strings.Join(plan.Reasons, " ")))
		*noted = *plan
	}
}

// noteDisks notes when a cap comes or goes.
func (m *managing) noteDisks(old *policy.DisksPlan) {
	for device, disk := range m.plan.Disks.Disks {
		switch disk.Bound {
		case cmp.Or(old.Disks[device].Bound, policy.BoundNothing):
		case policy.BoundNothing:
			m.d.decisions.Add("", strings.Join(append([]string{"Lifted the cap on disk " + disk.Name + "."}, disk.Reasons()...), " "))
		default:
			m.d.decisions.Add("", strings.Join(disk.Reasons(), " "))
		}
	}
}

func (d *Daemon) decideOnPod(pod, text string) {
	d.decisions.Add(pod, text)
	d.decisionsUnsaved = true
}

// recallDecisions needs no problem on the board: the journal has them too, and the next one makes a new file.
func (d *Daemon) recallDecisions() {
	var err error
	d.decisions.Pods, err = d.state.Decisions()
	if err != nil {
		d.options.Log.Warn().Err(err).Msg("earlier decisions about pods are forgotten")
	}
}

// saveDecisions is for each second, so that a wave of kills is one write.
func (d *Daemon) saveDecisions() {
	if d.decisionsUnsaved && !d.options.DryRun {
		d.state.KeepDecisions(d.decisions.Pods)
	}
	d.decisionsUnsaved = false
}
