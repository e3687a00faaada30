package cli

import (
	"cmp"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
)

func (f *flags) pods() *cobra.Command {
	command := reading(f, "pods", "List the pods and batch units, with their limits and use", func(*cobra.Command, []string) ([]control.Pod, error) {
		return control.Ask[[]control.Pod](f.runDir, control.Request{Verb: "pods"})
	}, printPods)
	command.Long = `List the pods and batch units, with the limits that their cgroups hold and what they use.
"A -> B" means that the file holds A where the plan wants B.`
	return command
}

func printPods(p *printer, pods []control.Pod) {
	p.row("POD", "KIND", "WEIGHT", "CPU LIMIT", "MEMORY LIMIT", "CPU", "MEMORY")
	for _, pod := range pods {
		weight, cpu, memory := limitCells(pod.Actual, pod.Wanted)
		p.row(podName(pod), pod.Kind, weight, cpu, memory, pod.Used.CPU, pod.Used.Memory, pod.Fault)
	}
}

func podName(pod control.Pod) string {
	if pod.Namespace == "" {
		return cmp.Or(pod.Name, pod.UID)
	}
	return pod.Namespace + "/" + pod.Name
}

// limitCells passes over what the files' coarser units lose: a v2 weight is a step of 26 shares, and memory is in pages.
func limitCells(actual, wanted policy.Limits) (weight, cpu, memory string) {
	return cell(actual.Shares, wanted.Shares, 27), cell(actual.Quota, wanted.Quota, 100), cell(actual.Memory, wanted.Memory, 64<<10)
}

func cell[T ~int64](actual, wanted, step T) string {
	if wanted != 0 && (actual > wanted || wanted-actual >= step) {
		return fmt.Sprintf("%v -> %v", actual, wanted)
	}
	return fmt.Sprint(cmp.Or(wanted, actual))
}

func (f *flags) explain() *cobra.Command {
	command := reading(f, "explain [POD]", "Show the reasons behind the node's plan, or a pod's", func(_ *cobra.Command, args []string) (control.Explanation, error) {
		request := control.Request{Verb: "explain"}
		if len(args) > 0 {
			request.Pod = args[0]
		}
		return control.Ask[control.Explanation](f.runDir, request)
	}, printExplanation)
	command.Long = `Show the inputs and arithmetic behind the node's plan and the recent decisions.
Given a unit's name, or a pod as NAMESPACE/NAME, NAME or UID, say what slows it down, whether
batch hurts it, or why it was ended, and point out likely mistakes in its spec.`
	command.Args = cobra.MaximumNArgs(1)
	command.ValidArgsFunction = func(_ *cobra.Command, args []string, _ string) (names []string, _ cobra.ShellCompDirective) {
		if len(args) == 0 {
			pods, _ := control.Ask[[]control.Pod](f.runDir, control.Request{Verb: "pods"}) // no daemon, no completions
			for _, pod := range pods {
				names = append(names, printable(podName(pod)))
			}
		}
		return names, cobra.ShellCompDirectiveNoFileComp
	}
	return command
}

func printExplanation(p *printer, e control.Explanation) {
	if pod := e.Pod; pod != nil {
		p.row(podName(*pod), "WEIGHT", "CPU LIMIT", "MEMORY LIMIT")
		weight, cpu, memory := limitCells(pod.Actual, pod.Wanted)
		p.row("  pod", weight, cpu, memory)
		for _, c := range e.Containers {
			weight, cpu, memory := limitCells(c.Actual, c.Wanted)
			p.row(fmt.Sprintf("  container %.40s", cmp.Or(c.Name, c.ID)), weight, cpu, memory)
		}
	}
	p.section("Why", e.Reasons)
	p.section("Findings", e.Findings)
	p.section("Check the spec", e.Hints)
	var decisions []string
	for _, decision := range e.Decisions[max(0, len(e.Decisions)-15):] {
		text := decision.Text
		if decision.Pod != "" {
			text = decision.Pod + ": " + text
		}
		decisions = append(decisions, decision.At.Local().Format(time.TimeOnly)+" "+text)
	}
	p.section("Recent decisions", decisions)
}
