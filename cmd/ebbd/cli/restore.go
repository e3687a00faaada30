package cli

import (
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon"
	"github.com/ebbd/ebbd/daemon/control"
)

func (f *flags) restore() *cobra.Command {
	var scope string
	command := verb("restore", "Undo ebbd's changes to the cgroups and the Node", func(command *cobra.Command, _ []string) error {
		lock, err := control.Lock(f.runDir)
		if err != nil {
			return fmt.Errorf("%w; restore needs root, and `systemctl stop ebbd` first", err)
		}
		defer lock.Close()
		groups, err := daemon.Restore(f.options(), cgroupfs.Scope(scope))
		if err == nil && cgroupfs.Scope(scope) == cgroupfs.RestoreAll {
			fmt.Fprintf(command.OutOrStdout(), "Cgroups put back at kubelet's values: %d.\n", groups)
		}
		if cgroupfs.Scope(scope) == cgroupfs.RestoreIdle {
			return err
		}
		return errors.Join(err, daemon.EraseFromNode(f.options()))
	})
	command.Long = `Put every cgroup that ebbd has changed back at kubelet's values, running pods'
own limits included. That needs neither the configuration nor the network, unless
the undo record has been lost. Then take ebbd's resources, condition and
annotation off the Node. It refuses while the daemon runs.`
	command.Flags().StringVar(&scope, "only", string(cgroupfs.RestoreAll), "undo this `PART`: idle, suppression or all")
	command.PreRunE = func(*cobra.Command, []string) error {
		if !slices.Contains([]cgroupfs.Scope{cgroupfs.RestoreIdle, cgroupfs.RestoreSuppression, cgroupfs.RestoreAll}, cgroupfs.Scope(scope)) {
			return fmt.Errorf("--only: %q is not idle, suppression or all", scope)
		}
		return nil
	}
	return command
}

// afterStop is the unit's ExecStopPost.
func (f *flags) afterStop() *cobra.Command {
	command := verb("after-stop", "Put priorities back, and close the Node if the daemon failed", func(*cobra.Command, []string) error {
		lock, err := control.Lock(f.runDir)
		if err != nil {
			return err
		}
		defer lock.Close()
		_, err = daemon.Restore(f.options(), cgroupfs.RestoreIdle)
		// A stop has closed the Node already, and a restart leaves it open for the next process.
		if os.Getenv("SERVICE_RESULT") == "success" {
			return err
		}
		return errors.Join(err, daemon.CloseAfterFailure(f.options()))
	})
	command.Hidden = true
	return command
}
