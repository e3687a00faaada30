// Package cli is ebbd's verbs. It is apart from main so that the manual pages can be made from it.
package cli

import (
	"errors"
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/state"
)

// Exit codes.
const (
	exitFailure   = 1
	exitMisuse    = 2
	exitUnhealthy = 3
)

// exitError is an error of a verb that was called correctly. Any other is misuse.
type exitError struct {
	code int
	err  error // nil if the output has said it all
}

func (e exitError) Error() string { return fmt.Sprint(e.err) }

// flags are those that several verbs share.
type flags struct {
	version                      string
	configPath, runDir, stateDir string
	json                         bool
}

// Main runs one verb and returns the exit code.
func Main(version string, args []string, stdout, stderr io.Writer) int {
	root := NewCommand(version)
	root.SetArgs(args)
	root.SetOut(stdout)
	root.SetErr(stderr)
	called, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	exit, is := errors.AsType[exitError](err)
	if !is {
		fmt.Fprintf(stderr, "ebbd: %s\nRun `%s --help` for usage.\n", printableLines(err.Error()), called.CommandPath())
		return exitMisuse
	}
	if exit.err != nil {
		fmt.Fprintf(stderr, "ebbd: %s\n", printableLines(exit.Error()))
	}
	return exit.code
}

// NewCommand returns the tree of verbs.
func NewCommand(version string) *cobra.Command {
	f := &flags{version: version}
	root := &cobra.Command{
		Use:   "ebbd",
		Short: "Let batch work use what services leave idle",
		Long: `ebbd lets batch work use the CPU, memory, disks and network that services leave idle,
on a Kubernetes node or any systemd host, and takes them back when services need them.

Exit codes: 0 success, 1 failure, 2 misuse, 3 status or doctor found an error.`,
		SilenceErrors: true, SilenceUsage: true, DisableAutoGenTag: true,
	}
	root.PersistentFlags().StringVar(&f.configPath, "config", config.DefaultPath, "read this `FILE`, and the conf.d beside it")
	root.PersistentFlags().StringVar(&f.runDir, "run-dir", control.DefaultRunDir, "`DIR` of the socket, the lock and the undo record")
	root.PersistentFlags().StringVar(&f.stateDir, "state-dir", state.DefaultDir, "`DIR` of what outlasts a reboot")
	root.AddCommand(f.run(), f.exec(), f.status(), f.pods(), f.explain(), f.topology(), f.doctor(), f.check(), f.config(),
		f.hold(), f.drain(), f.resume(), f.restore(), f.afterStop(), f.showVersion())
	return root
}

// verb makes a command that takes no arguments.
func verb(use, short string, run func(command *cobra.Command, args []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(command *cobra.Command, args []string) error {
		err := run(command, args)
		if _, decided := errors.AsType[exitError](err); err != nil && !decided {
			return exitError{code: exitFailure, err: err}
		}
		return err
	}}
}

// reading makes a verb that fetches something, and prints it as JSON or as text.
func reading[T any](f *flags, use, short string, fetch func(*cobra.Command, []string) (T, error), text func(*printer, T)) *cobra.Command {
	command := verb(use, short, func(command *cobra.Command, args []string) error {
		result, err := fetch(command, args)
		if exit, decided := errors.AsType[exitError](err); err != nil && (!decided || exit.err != nil) {
			return err
		}
		return errors.Join(show(command.OutOrStdout(), f.json, result, text), err)
	})
	command.Flags().BoolVar(&f.json, "json", false, "print JSON")
	return command
}

// unhealthyUnless makes a reading verb exit with its own code after it has printed its result.
func unhealthyUnless(healthy bool) error {
	if healthy {
		return nil
	}
	return exitError{code: exitUnhealthy}
}
