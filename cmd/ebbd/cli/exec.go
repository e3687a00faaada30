package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/units"
	"github.com/ebbd/ebbd/policy"
)

// As env, nice and timeout have them, so that they stand apart from the command's own.
const (
	exitNotStarted    = 125
	exitNotExecutable = 126
	exitNotFound      = 127
)

// The least limits under which a command can start. Anything lower has lost its unit.
const (
	leastCPU    policy.Millicores = 10
	mostCPU                       = 10_000 * policy.OneCPU
	leastMemory                   = 4 * policy.MiB
)

func (*flags) exec() *cobra.Command {
	var cpu, memory string
	var limits policy.Amounts
	command := verb("exec [--cpu N] [--memory SIZE] -- COMMAND...", "Run a command as batch", func(command *cobra.Command, args []string) error {
		program, err := exec.LookPath(args[0])
		if err != nil {
			return notRun(err)
		}
		if err := (units.Systemd{}).Enter(command.Context(), scopeFor(program), "Batch command of ebbd exec", limits); err != nil {
			return exitError{code: exitNotStarted, err: notStarted(err)}
		}
		// If the machine runs out of memory all the same, batch should go first. Anyone may raise this.
		if err := os.WriteFile("/proc/self/oom_score_adj", []byte("1000"), 0); err != nil {
			return exitError{code: exitNotStarted, err: err}
		}
		return notRun(fmt.Errorf("%s: %w", program, syscall.Exec(program, args, os.Environ())))
	})
	command.Long = `Run a command as batch, in a scope of its own in batch.slice. The command takes
ebbd's place, so it has the terminal, gets the signals and gives the exit code.
systemd decides who may do this, as it does for systemd-run.

If the command cannot be started the exit code is 125, or 126 if it cannot be
executed, or 127 if it is not found.`
	command.Example = "  sudo ebbd exec --cpu 4 --memory 8Gi -- make -j8"
	command.Args = cobra.MinimumNArgs(1)
	command.DisableFlagsInUseLine = true
	command.Flags().SetInterspersed(false)
	command.Flags().StringVar(&cpu, "cpu", "", "use at most `N` CPUs, such as 2, 0.5 or 500m")
	command.Flags().StringVar(&memory, "memory", "", "use at most this `SIZE` of memory, such as 512Mi or 2G")
	command.PreRunE = func(*cobra.Command, []string) (err error) {
		limits, err = parseLimits(cpu, memory)
		return err
	}
	return command
}

func parseLimits(cpu, memory string) (policy.Amounts, error) {
	millicores, cpuErr := kube.Quantity(cpu).Milli()
	bytes, memoryErr := kube.Quantity(memory).Value()
	limits := policy.Amounts{CPU: policy.Millicores(millicores), Memory: policy.Bytes(bytes)}
	switch {
	case cpu != "" && (cpuErr != nil || limits.CPU < leastCPU || limits.CPU > mostCPU):
		return limits, fmt.Errorf("--cpu: %q is not a number of CPUs from 0.01 to 10000, such as 2, 0.5 or 500m", cpu)
	case memory != "" && (memoryErr != nil || limits.Memory < leastMemory):
		return limits, fmt.Errorf("--memory: %q is not a size of at least %v, such as 512Mi or 2G", memory, leastMemory)
	default:
		return limits, nil
	}
}

var unfitForUnit = regexp.MustCompile(`[^A-Za-z0-9_]+`)

// scopeFor leaves the arguments out, which can hold secrets.
func scopeFor(program string) string {
	return fmt.Sprintf("exec-%.40s-%06x.scope", unfitForUnit.ReplaceAllString(filepath.Base(program), "_"), rand.N(1<<24))
}

func notRun(err error) error {
	if errors.Is(err, exec.ErrNotFound) || errors.Is(err, fs.ErrNotExist) {
		return exitError{code: exitNotFound, err: err}
	}
	return exitError{code: exitNotExecutable, err: err}
}

func notStarted(err error) error {
	if os.Geteuid() != 0 {
		return fmt.Errorf("systemd did not start the scope; try sudo: %w", err)
	}
	return fmt.Errorf("systemd did not start the scope: %w", err)
}
