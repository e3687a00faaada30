package cli

import (
	"fmt"
	"io"
	"os"
	"os/signal"
	"runtime"
	"runtime/debug"
	"syscall"
	"time"

	"github.com/coreos/go-systemd/v22/journal"
	"github.com/rs/zerolog"
	"github.com/spf13/cobra"

	"github.com/ebbd/ebbd/daemon"
)

func (f *flags) options() daemon.Options {
	return daemon.Options{Version: f.version, ConfigPath: f.configPath, RunDir: f.runDir, StateDir: f.stateDir, Sysfs: "/sys"}
}

func (f *flags) run() *cobra.Command {
	var dryRun bool
	var sysfs string
	command := verb("run", "Run the daemon", func(command *cobra.Command, _ []string) error {
		// The loop is one goroutine. More threads, on a machine of hundreds of CPUs, would only cost memory.
		runtime.GOMAXPROCS(2)
		debug.SetMemoryLimit(128 << 20) // half of the unit's MemoryMax
		signals := make(chan os.Signal, 4)
		signal.Notify(signals, syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP, syscall.SIGUSR2)
		defer signal.Stop(signals)
		options := f.options()
		options.DryRun = dryRun
		options.Sysfs = sysfs
		options.Signals = signals
		options.Log = newLogger(command.ErrOrStderr())
		return daemon.Run(options)
	})
	command.Long = `Run the daemon. SIGHUP reloads the configuration. SIGTERM and SIGINT lift
suppression and stop. SIGUSR2 exits with the caps in force, for the next process.`
	command.Flags().BoolVar(&dryRun, "dry-run", false, "observe: write nothing to cgroups or the API")
	command.Flags().StringVar(&sysfs, "sysfs", "/sys", "read the CPU topology from this `DIR`")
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
