package cli

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"slices"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/state"
)

func (f *flags) run() *cobra.Command {
	options := daemon.Options{Version: f.version}
	command := verb("run", "Run the daemon", func(command *cobra.Command, _ []string) error {
		// The loop is one goroutine. More threads, on a machine of hundreds of CPUs, would only cost memory.
		runtime.GOMAXPROCS(2)
		debug.SetMemoryLimit(128 << 20) // half of the unit's MemoryMax
		signals := make(chan os.Signal, 4)
		signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR2)
		defer signal.Stop(signals)
		options.ConfigPath = f.configPath
		options.RunDir = f.runDir
		options.Signals = signals
		options.Log = newLogger(command.ErrOrStderr())
		return daemon.Run(options)
	})
	command.Long = `Run the daemon. SIGHUP reloads the configuration. SIGTERM and SIGINT lift
suppression and stop. SIGUSR2 exits with the caps in force, for the next process.`
	command.Flags().BoolVar(&options.DryRun, "dry-run", false, "observe: write nothing to cgroups or the API")
	command.Flags().StringVar(&options.StateDir, "state-dir", state.DefaultDir, "`DIR` of what outlasts a reboot")
	command.Flags().StringVar(&options.Sysfs, "sysfs", "/sys", "read the CPU topology from this `DIR`")
	return command
}

// newLogger puts the fields into the text, where plain journalctl shows them, and quotes their values.
func newLogger(out io.Writer) zerolog.Logger {
	writer := zerolog.ConsoleWriter{Out: out, NoColor: true, TimeFormat: time.DateTime}
	if toJournal, _ := journal.StderrIsJournalStream(); !toJournal {
		return zerolog.New(writer).With().Timestamp().Logger()
	}
	priorities := map[any]journal.Priority{"error": journal.PriErr, "warn": journal.PriWarning, "info": journal.PriInfo}
	writer.PartsOrder = []string{zerolog.LevelFieldName, zerolog.MessageFieldName}
	writer.FormatLevel = func(level any) string { return fmt.Sprintf("<%d>%v:", priorities[level], level) }
	return zerolog.New(writer)
}

func (f *flags) restore() *cobra.Command {
	var scope string
	command := verb("restore", "Undo ebbd's changes to the cgroups", func(command *cobra.Command, _ []string) error {
		lock, err := control.Lock(f.runDir)
		if err != nil {
			return fmt.Errorf("%w; restore needs root, and `systemctl stop ebbd` first", err)
		}
		defer lock.Close()
		groups, err := cgroupfs.Restore(cgroupfs.Linux{}, f.runDir, cgroupfs.Scope(scope))
		if err == nil && cgroupfs.Scope(scope) == cgroupfs.RestoreAll {
			fmt.Fprintf(command.OutOrStdout(), "Cgroups put back at kubelet's values: %d.\n", groups)
		}
		return err
	})
	command.Long = `Put every cgroup that ebbd has changed back at kubelet's values, running pods'
own limits included. It needs neither the configuration nor the network, and
refuses while the daemon runs.`
	command.Flags().StringVar(&scope, "only", string(cgroupfs.RestoreAll), "undo this `PART`: idle, suppression or all")
	command.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains([]cgroupfs.Scope{cgroupfs.RestoreIdle, cgroupfs.RestoreSuppression, cgroupfs.RestoreAll}, cgroupfs.Scope(scope)) {
			return fmt.Errorf("--only: %q is not idle, suppression or all", scope)
		}
		return nil
	}
	return command
}
