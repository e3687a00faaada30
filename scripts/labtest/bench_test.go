//go:build lab

package labtest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/scripts/standin"
)

// agent is one contender. koordlet needs the BE label, so every batch pod in the benchmarks has it.
type agent struct {
	name, koordletMode, toml string
	byHand                   func() // stands in for a daemon
}

var noAgent = agent{name: "no agent", byHand: func() {}}

var beLabel = stringMap{"koordinator.sh/qosClass": "BE"}

// use stops whichever agent runs, puts the tree back, and starts this one. It returns its unit.
func (a agent) use(b *testing.B) string {
	sh(b, "systemctl stop koordlet 2>/dev/null || true; systemctl stop ebbd")
	// Without kubelet, only the undo record says which pods are batch.
	sh(b, "! systemctl -q is-active kubelet || ebbd restore")
	// koordlet undoes nothing when it stops.
	require.NoError(b, bestEffort.Write("cpu.cfs_quota_us", "cpu.max", byVersion("-1", "max")))
	widen(b, bestEffort)
	for _, group := range append(bestEffort.Children(), bestEffort) {
		if group.Read("cpu.idle", "cpu.idle") == "1" {
			require.NoError(b, group.Write("cpu.idle", "cpu.idle", "0"))
			require.NoError(b, group.Write("cpu.shares", "cpu.weight", fmt.Sprint(group.WeightOf(2))))
		}
	}
	switch {
	case a.byHand != nil:
		a.byHand()
	case a.koordletMode != "":
		sh(b, "lab-koordlet %s", a.koordletMode)
		time.Sleep(slow(3 * time.Second))
		return "koordlet"
	default:
		writeConfig(b, a.toml)
		sh(b, "systemctl start ebbd")
		eventually(b, func(c *check) { assert.Equal(c, "bpf", status(c).Wait.Source) })
		eventually(b, func(c *check) { assert.Equal(c, "bpf", status(c).Disks.Source) })
		time.Sleep(slow(time.Second)) // for it to lift what it took its own start to call for
	}
	return "ebbd"
}

func widen(b *testing.B, group standin.Cgroup) {
	if cpus := group.CPUs(); cpus != "" && cpus != podsRoot.CPUs() { // on v2 it may lack the controller
		require.NoError(b, group.Write("cpuset.cpus", "cpuset.cpus", podsRoot.CPUs()))
	}
	for _, child := range group.Children() {
		widen(b, child)
	}
}

// chosen applies AGENTS, a regular expression, and leaves out koordlet if it was not given.
func chosen(b *testing.B, agents ...agent) []agent {
	b.Cleanup(func() { noAgent.use(b) })
	_, err := os.Stat("/usr/local/bin/koordlet")
	return slices.DeleteFunc(agents, func(a agent) bool {
		asked := a.name == alone || regexp.MustCompile(os.Getenv("AGENTS")).MatchString(a.name)
		return !asked || (a.koordletMode != "" && err != nil)
	})
}

func median[T cmp.Ordered](values []T) T { return slices.Sorted(slices.Values(values))[len(values)/2] }

func spread(times []time.Duration) string {
	const step = 100 * time.Microsecond
	return fmt.Sprintf("median %v, worst %v (n=%d)", median(times).Round(step), slices.Max(times).Round(step), len(times))
}

// timeUntil polls, less often as time passes, so that its error stays near 5%. It gives up after a minute and a bit.
func timeUntil(began time.Time, done func() bool) time.Duration {
	for !done() && time.Since(began) < 70*time.Second {
		time.Sleep(max(200*time.Microsecond, time.Since(began)/20))
	}
	return time.Since(began)
}

func procField(b testing.TB, file, key string) int64 {
	text, err := os.ReadFile(file)
	require.NoError(b, err)
	match := regexp.MustCompile(key + `:\s*(\d+)`).FindSubmatch(text)
	require.NotNil(b, match, key)
	value, _ := strconv.ParseInt(string(match[1]), 10, 64)
	return value
}

// cpuTime reads a process's own clock, which counts in nanoseconds.
func cpuTime(b testing.TB, pid int) time.Duration {
	var used unix.Timespec
	require.NoError(b, unix.ClockGettime(int32(^pid<<3|2), &used))
	return time.Duration(used.Nano())
}

func footprint(b testing.TB, pid int, over time.Duration) string {
	before := cpuTime(b, pid)
	time.Sleep(over)
	return fmt.Sprintf("%.1f millicores, %.1f MiB resident", 1000*float64(cpuTime(b, pid)-before)/float64(over),
		float64(procField(b, fmt.Sprintf("/proc/%d/status", pid), "VmRSS"))/1024)
}

func timeVerbs(b *testing.B, pod string, call func(args ...string) *exec.Cmd) {
	for _, verb := range []string{"status", "pods", "explain", "explain " + pod, "config", "topology"} {
		var times []time.Duration
		for range 11 {
			began := time.Now()
			require.NoError(b, call(strings.Fields(verb)...).Run(), verb)
			times = append(times, time.Since(began))
		}
		fmt.Printf("  ebbd %s: %s\n", verb, spread(times))
	}
}

// timeSpikes starts a burner on every CPU in a group, and times the answer.
func timeSpikes(b *testing.B, count int, group standin.Cgroup, calm, answered func() bool) string {
	var times []time.Duration
	for range count {
		command := group.Command("workload", "burn", fmt.Sprint(cpus))
		command.Env = append(command.Env, "HELD=1")
		require.NoError(b, command.Start())
		timeUntil(time.Now(), calm)
		time.Sleep(time.Second + rand.N(time.Second))
		timeUntil(time.Now(), calm)
		began := time.Now()
		require.NoError(b, command.Process.Signal(syscall.SIGUSR1))
		times = append(times, timeUntil(began, answered))
		require.NoError(b, command.Process.Kill())
		require.ErrorContains(b, command.Wait(), "killed")
	}
	return spread(times)
}

// printProbeCosts includes the kernel's own timing.
func printProbeCosts(b *testing.B, work func()) {
	statistics, err := ebpf.EnableStats(unix.BPF_STATS_RUN_TIME)
	require.NoError(b, err)
	defer statistics.Close()
	work()
	for _, file := range descriptorsWith(b, mainPID(b, "ebbd"), "run_time_ns") {
		program, err := ebpf.NewProgramFromID(ebpf.ProgramID(procField(b, file, "prog_id")))
		require.NoError(b, err)
		runs := procField(b, file, "run_cnt")
		fmt.Printf("BPF %v: %d ns for each of %d runs\n", program, procField(b, file, "run_time_ns")/max(runs, 1), runs)
		require.NoError(b, program.Close())
	}
}

// descriptorsWith returns the fdinfo files of a process that hold a text.
func descriptorsWith(t testing.TB, pid int, text string) (found []string) {
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/fdinfo/*", pid))
	require.NoError(t, err)
	for _, file := range files {
		if info, _ := os.ReadFile(file); strings.Contains(string(info), text) {
			found = append(found, file)
		}
	}
	return found
}
