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
	command := reading(f, "pods", "List the pods and batch units: what they asked for, may use and use", func(*cobra.Command, []string) ([]control.Pod, error) {
		return control.Ask[[]control.Pod](f.runDir, control.Request{Verb: "pods"})
	}, printPods)
	command.Long = `List the pods and batch units. For CPU and for memory, show what each asked for, what it may
use now and what it uses. WHY gives the cause if ebbd allows it less than it asked for.
"500m..2000m" is a request and a higher limit, and "500m.." a request with no limit.
"A -> B" means that the cgroup holds A where the plan wants B.`
	return command
}

func printPods(p *printer, pods []control.Pod) {
	p.row("POD", "KIND", "CPU ASKED", "MAY USE", "USES", "MEMORY ASKED", "MAY USE", "USES", "WHY")
	for _, pod := range pods {
		askedCPU, askedMemory := "?", "?"
		if asked := pod.Asked; asked != nil {
			askedCPU = askedCell(asked.Request.CPU, asked.Limit.CPU)
			askedMemory = askedCell(asked.Request.Memory, asked.Limit.Memory)
		}
		_, cpu, memory := limitCells(pod.Actual, pod.Wanted)
		if confined := policy.MillicoresOf(pod.Wanted.CPUs); confined > 0 && confined.Quota() < cmp.Or(pod.Wanted.Quota, pod.Actual.Quota) {
			cpu = confined.String()
		}
		why := cmp.Or(pod.Fault, policy.DescribeRestraints(pod.Restraints))
		p.row(podName(pod), pod.Kind, askedCPU, cpu, pod.Used.CPU, askedMemory, memory, pod.Used.Memory, why)
	}
}

func askedCell[T ~int64](request, limit T) string {
	switch {
	case request == limit:
		return fmt.Sprint(request)
	case request == 0 && limit == policy.Unlimited:
		return "-"
	case limit == policy.Unlimited:
		return fmt.Sprint(request, "..")
	case request == 0:
		return fmt.Sprint("..", limit)
	default:
		return fmt.Sprint(request, "..", limit)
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
batch hurts it, or why it was ended, and point out likely mistakes in its spec.
The start of a name is enough if only one begins so.`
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
		p.row(podName(*pod), "WEIGHT", "CPU IT MAY USE", "MEMORY IT MAY USE")
		weight, cpu, memory := limitCells(pod.Actual, pod.Wanted)
		p.row("  pod", weight, cpu, memory)
		for _, c := range e.Containers {
			weight, cpu, memory := limitCells(c.Actual, c.Wanted)
			p.row(fmt.Sprintf("  container %.40s", c.Name), weight, cpu, memory)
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
		if decision.Repeats > 0 {
			text += fmt.Sprintf(" (%d times)", decision.Repeats+1)
		}
		decisions = append(decisions, decision.At.Local().Format(time.Stamp)+" "+text)
	}
	p.section("Recent decisions", decisions)
}
