package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/doctor"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/topology"
)

// The verbs in this file need no daemon.

func (f *flags) topology() *cobra.Command {
	var sysfs string
	command := reading(f, "topology", "Show the online CPUs by core, socket, NUMA node and L3 cache", func(*cobra.Command, []string) (*topology.Machine, error) {
		return topology.Read(sysfs)
	}, func(p *printer, machine *topology.Machine) {
		p.row("CPU", "CORE", "SOCKET", "NODE", "L3")
		for _, cpu := range machine.CPUs {
			cache := fmt.Sprint(cpu.L3)
			if cpu.L3 < 0 {
				cache = "-"
			}
			var note string
			if machine.Isolated.Has(cpu.ID) {
				note = "isolated"
			}
			p.row(cpu.ID, cpu.Core, cpu.Socket, cpu.Node, cache, note)
		}
	})
	command.Flags().StringVar(&sysfs, "sysfs", "/sys", "read this `DIR` in place of /sys")
	return command
}

func (f *flags) doctor() *cobra.Command {
	return reading(f, "doctor", "Check whether this node can run ebbd, and print the fixes", func(command *cobra.Command, _ []string) ([]doctor.Finding, error) {
		findings, err := doctor.Examine(command.Context(), f.configPath, "/sys")
		if err != nil {
			return nil, err
		}
		return findings, unhealthyUnless(!slices.ContainsFunc(findings, func(each doctor.Finding) bool { return each.Result == string(health.Error) }))
	}, func(p *printer, findings []doctor.Finding) {
		for _, finding := range findings {
			p.row(finding.Result, finding.Check, finding.Detail)
			if finding.Remedy != "" {
				p.row("", "", "Fix: "+finding.Remedy)
			}
		}
	})
}

func (f *flags) check() *cobra.Command {
	type verdict struct {
		Valid bool   `json:"valid"`
		Error string `json:"error,omitempty"`
	}
	return reading(f, "check", "Check the configuration", func(*cobra.Command, []string) (verdict, error) {
		_, err := config.Load(f.configPath)
		if err != nil && f.json {
			return verdict{Error: err.Error()}, exitError{code: exitFailure}
		}
		return verdict{Valid: true}, err
	}, func(p *printer, _ verdict) { p.row("The configuration is valid.") })
}

func (f *flags) config() *cobra.Command {
	command := reading(f, "config", "Show each setting and where it came from", func(command *cobra.Command, _ []string) ([]config.Entry, error) {
		if !command.Flags().Changed("config") {
			entries, err := control.Ask[[]config.Entry](f.runDir, control.Request{Verb: "config"})
			if !errors.Is(err, control.ErrNotRunning) && !errors.Is(err, fs.ErrPermission) {
				return entries, err
			}
		}
		settings, err := config.Load(f.configPath)
		if err != nil {
			return nil, err
		}
		return settings.Entries(), nil
	}, func(p *printer, entries []config.Entry) {
		for _, entry := range entries {
			p.row(entry.TOML(), "# "+entry.Origin)
		}
	})
	command.Long = `Show each setting and where it came from: those of the running daemon, or else,
and with --config, those in the files.`
	return command
}

func (f *flags) showVersion() *cobra.Command {
	return reading(f, "version", "Show the version", func(*cobra.Command, []string) (map[string]string, error) {
		return map[string]string{"version": f.version, "go": runtime.Version(), "arch": runtime.GOARCH}, nil
	}, func(p *printer, _ map[string]string) { p.row("ebbd " + f.version) })
}
