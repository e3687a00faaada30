package cli

import (
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

func (f *flags) status() *cobra.Command {
	var watch bool
	command := reading(f, "status", "Show health, batch's budget and what bounds it", func(command *cobra.Command, _ []string) (control.Status, error) {
		status, err := f.askStatus()
		if err != nil {
			return status, err
		}
		if watch {
			return status, f.watchStatus(command)
		}
		status.History = nil
		return status, unhealthyUnless(status.Healthy)
	}, printStatus)
	command.Flags().BoolVar(&watch, "watch", false, "show it again each second, with a plot of the last minutes")
	return command
}

// watchStatus outlasts a restart of the daemon, and ends only when its output fails.
func (f *flags) watchStatus(command *cobra.Command) error {
	out := command.OutOrStdout()
	var clearScreen string
	if info, err := os.Stdout.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 && !f.json {
		clearScreen = "\x1b[H\x1b[J"
	}
	for ; ; time.Sleep(time.Second) {
		status, err := f.askStatus()
		fmt.Fprint(out, clearScreen)
		if err != nil {
			fmt.Fprintln(command.ErrOrStderr(), printable(err.Error()))
		} else if err := show(out, f.json, status, printStatus); err != nil {
			return err
		}
	}
}

func printStatus(p *printer, s control.Status) {
	state := "healthy"
	if !s.Healthy {
		state = "NOT HEALTHY"
	}
	gets := "may use"
	if s.Mode == "observe" {
		state += ", observing: nothing is written"
		gets = "would get"
	}
	p.fieldf("ebbd", "%s (%s, up %v)", state, s.Version, time.Since(s.Started).Round(time.Second))
	p.row("Cgroups", s.Cgroups)
	if s.Kubernetes {
		p.fieldf("Pods", "%d batch, %d best-effort, %d critical, %d service; from %s", s.Pods[policy.KindBatch], s.Pods[policy.KindBestEffort],
			s.Pods[policy.KindCritical], s.Pods[policy.KindService], describeSource(s.PodSource))
	}
	if s.Units > 0 || !s.Kubernetes {
		p.fieldf("Units", "%d batch", s.Units)
	}
	if s.Orders != (control.Orders{}) {
		p.row("Orders", describeOrders(s.Orders))
	}

	cpu := s.CPU
	p.fieldf("CPU", "services %v, host %v, batch %v, of %v", cpu.Use.Services, cpu.Use.Host, cpu.Use.Batch, cpu.Node)
	p.fieldf("Batch", "%s %v, bound by %s (%s: cap %v, CPUs %v)", gets, cpu.Budget, cpu.Bound, cpu.Suppress, cpu.Cap, cpu.CPUs)
	if cpu.Bound != policy.BoundNothing {
		p.row("", "because "+cpu.Bound.Meaning())
	}
	printCores(p, cpu.Machine, func(id int) string {
		switch {
		case cpu.Machine.Isolated.Has(id):
			return "i"
		case cpu.Exclusive.Has(id):
			return "x"
		case cpu.CPUs.Has(id):
			return "b"
		default:
			return "s"
		}
	})
	p.row("", "b batch too, s services only, x exclusive, i isolated")
	p.fieldf("cpu.idle", "%s: %s", onOff(cpu.Idle), cpu.IdleWhy)
	if cpu.Starved {
		p.row("Starved", "batch pods get a small part of the CPU that they request; see `ebbd explain`")
	}
	if cpu.HostFactor > 1 {
		p.fieldf("Host", "system.slice waited behind batch, and %s %d times its weight", gets, cpu.HostFactor)
	}
	p.row("Waits", describeWaits(s.Wait))

	memory := fmt.Sprintf("headroom %v, reserve %v", s.Memory.Headroom, s.Memory.Reserve)
	if s.Memory.Room != policy.Unlimited {
		memory += fmt.Sprintf("; batch holds %v, and %s %v more", s.Memory.Batch.Held(), gets, s.Memory.Room)
	}
	p.row("Memory", memory)
	p.fieldf("Eviction", "%s; %d evicted, %d refused; %d killed at a bound, %d at a limit", onOff(s.Memory.Evicting),
		s.Evictions.Accepted, s.Evictions.Refused, s.Evictions.KilledAtBound, s.Evictions.KilledAtLimit)
	printDisks(p, s.Disks, gets)
	printNetwork(p, s.Network, gets)
	if s.Kubernetes {
		p.row("Capacity", describeCapacity(s.Capacity))
	}
	p.fieldf("Savings", "batch has used %s; there was room for %s", describeUsage(s.Savings.Batch), describeUsage(s.Savings.Idle))
	printHistory(p, s)

	for _, problem := range s.Problems {
		p.row()
		p.row(fmt.Sprintf("%s %s: %s", problem.Severity, problem.Code, problem.Title))
		p.row("  " + problem.Detail)
		p.row("  Fix: " + problem.Remedy)
	}
}

func describeUsage(usage control.Usage) string {
	hour := time.Hour.Seconds()
	return fmt.Sprintf("%.2f core-hours and %.2f GiB-hours", usage.CPUSeconds/hour, usage.MemoryByteSeconds/hour/float64(policy.GiB))
}

func describeSource(source string) string {
	switch source {
	case "kubelet":
		return "kubelet's /pods"
	case "api":
		return "the API server"
	default:
		return "paths alone"
	}
}

func onOff(on bool) string {
	if on {
		return "on"
	}
	return "off"
}

// printCores draws each socket, with a word for each core and a letter for each thread.
func printCores(p *printer, machine *topology.Machine, letter func(id int) string) {
	var sockets []string
	for _, threads := range machine.Cores() {
		for len(sockets) <= threads[0].Socket {
			sockets = append(sockets, "")
		}
		for _, cpu := range threads {
			sockets[threads[0].Socket] += letter(cpu.ID)
		}
		sockets[threads[0].Socket] += " "
	}
	for i, cores := range sockets {
		for label := fmt.Sprint("Socket ", i); cores != ""; label = "" {
			end := strings.LastIndexByte(cores[:min(len(cores), 66)], ' ')
			if end < 0 {
				end = strings.IndexByte(cores, ' ')
			}
			p.row(label, cores[:end])
			cores = cores[end+1:]
		}
	}
}

func describeWaits(wait control.Wait) string {
	switch h := wait.Histogram; {
	case wait.Source == "pressure":
		return "estimated from pressure, without BPF"
	case wait.Source != "bpf":
		return "not measured"
	case h.Count() == 0:
		return fmt.Sprintf("none behind batch; %v tolerated", wait.Tolerated)
	default:
		return fmt.Sprintf("%d behind batch: p50 < %v, p99 < %v; %v tolerated", h.Count(), h.Quantile(0.5), h.Quantile(0.99), wait.Tolerated)
	}
}

// printDisks leaves out the disks that batch does not use.
func printDisks(p *printer, disks control.Disks, gets string) {
	switch {
	case !disks.Protect:
		p.row("Disks", "not protected")
	case disks.Source == "none":
		p.row("Disks", "not measured")
	case disks.Source == "pressure":
		p.fieldf("Disks", "waits estimated from pressure, without BPF; %v tolerated", disks.Tolerated)
	default:
		p.fieldf("Disks", "waits measured; %v tolerated", disks.Tolerated)
	}
	if disks.Lacks != "" {
		p.row("", disks.Lacks)
	}
	for _, disk := range disks.Devices {
		switch {
		case disk.Bound != policy.BoundNothing:
			p.fieldf("", "%s: batch moves %v, and %s %v, bound by %s", disk.Name, disk.Batch, gets, disk.Cap, disk.Bound)
		case disk.Batch.Operations > 0:
			p.fieldf("", "%s: batch moves %v, with no cap", disk.Name, disk.Batch)
		}
	}
}

// printNetwork leaves out a direction that batch has not used.
func printNetwork(p *printer, network control.Network, gets string) {
	switch {
	case !network.Protect:
		p.row("Network", "not protected")
	case network.Lacks != "":
		p.row("Network", network.Lacks)
	default:
		p.fieldf("Network", "%v each way, on %s", network.Bandwidth, strings.Join(network.Devices, ", "))
	}
	for i, direction := range network.Directions() {
		use := fmt.Sprintf("%s: services %v, batch %v", policy.DirectionNames[i], direction.Services, direction.Batch)
		switch {
		case direction.BatchBytes == 0:
		case direction.Bound == policy.BoundNothing:
			p.row("", use)
		default:
			p.fieldf("", "%s; it %s %v, bound by %s", use, gets, direction.Cap, direction.Bound)
		}
	}
}

func describeCapacity(c control.Capacity) string {
	text := "being measured"
	if c.Idle != nil {
		text = fmt.Sprintf("%v idle", c.Idle)
	}
	switch {
	case c.Advertised != nil && c.Closed != "":
		text += fmt.Sprintf("; %v still advertised, to be withdrawn: %s", c.Advertised, c.Closed)
	case c.Advertised != nil:
		text += fmt.Sprintf("; %v advertised, %v requested", c.Advertised, c.Claimed)
	case c.Closed != "":
		text += fmt.Sprintf("; %v requested; no room is offered: %s", c.Claimed, c.Closed)
	default:
		text += "; not advertised"
	}
	return text
}

// printHistory plots five seconds to a column, each at its peak, on a scale from nothing to the whole node.
func printHistory(p *printer, s control.Status) {
	if len(s.History) == 0 {
		return
	}
	bars := []rune(" ▁▂▃▄▅▆▇█")
	plot := func(label string, of func(control.Moment) policy.Millicores) {
		var line []rune
		for end := len(s.History); end > 0; end -= 5 {
			var peak policy.Millicores
			for _, moment := range s.History[max(0, end-5):end] {
				peak = max(peak, of(moment))
			}
			line = append([]rune{bars[min(8, (8*peak+s.CPU.Node*9/10)/s.CPU.Node)]}, line...)
		}
		p.fieldf(label, "|%60s|", string(line))
	}
	p.row()
	p.fieldf("", "the last five minutes, from 0 to %v", s.CPU.Node)
	plot("Services", func(m control.Moment) policy.Millicores { return m.Services })
	plot("Batch", func(m control.Moment) policy.Millicores { return m.Batch })
	plot("Budget", func(m control.Moment) policy.Millicores { return m.Budget })
	plot("Waiting", func(m control.Moment) policy.Millicores { return m.Late })
}
