//go:build lab

package labtest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

// load is an open-loop service whose requests take 200 µs of CPU each.
type load struct {
	name               string
	threadsPerCPU      int
	share, burst       float64 // of each thread
	seconds            int
	outsideThePodsRoot bool
}

var loads = []load{
	{name: "30%", threadsPerCPU: 1, share: 0.3, seconds: 5},
	{name: "60%", threadsPerCPU: 1, share: 0.6, seconds: 5},
	{name: "bursts", threadsPerCPU: 1, share: 0.1, burst: 0.7, seconds: 10},
	{name: "threads", threadsPerCPU: 4, share: 0.1, seconds: 5},
	{name: "system.slice", threadsPerCPU: 1, share: 0.3, seconds: 5, outsideThePodsRoot: true},
}

// trial is the service's latency in milliseconds, and CPU in millicores.
type trial struct{ p99, p999, batch, idle float64 }

type pairing struct{ load, agent string }

type results map[pairing][]trial

func (r results) column(load, agent string, of func(trial) float64) (values []float64) {
	for _, each := range r[pairing{load: load, agent: agent}] {
		values = append(values, of(each))
	}
	return values
}

func p99(t trial) float64       { return t.p99 }
func p999(t trial) float64      { return t.p999 }
func batchWork(t trial) float64 { return t.batch }

// harvest is batch's CPU as a percentage of what the service leaves idle when it is alone.
func (r results) harvest(load, agent string) float64 {
	return 100 * median(r.column(load, agent, batchWork)) / median(r.column(load, "alone", func(t trial) float64 { return t.idle }))
}

func BenchmarkLatency(b *testing.B) {
	c := newContest(b)
	agents := chosen(b, noAgent,
		agent{name: "koordlet cfsQuota", koordletMode: "cfsQuota"}, agent{name: "koordlet cpuset", koordletMode: "cpuset"},
		agent{name: "ebbd"}, agent{name: "ebbd idle=always", toml: "cpu.idle = 'always'"},
		agent{name: "ebbd strictest", toml: "cpu.idle = 'always'\ncpu.tolerated_wait = '100us'"},
	)
	wanted := chosenLoads(loads...)
	agents = append([]agent{c.alone()}, agents...)
	require.NoError(b, os.WriteFile("/root/latency.svg", []byte(c.run(5, wanted, agents).draw(wanted, agents)), 0o644))
}

// BenchmarkMechanisms holds batch by one mechanism at a time. Kubernetes is stopped meanwhile, because it would undo
// them, and would itself fill an emulated machine.
func BenchmarkMechanisms(b *testing.B) {
	c := newContest(b)
	sh(b, "systemctl stop kubelet kube-apiserver")
	idle := func() { require.NoError(b, bestEffort.Write("cpu.idle", "cpu.idle", "1")) }
	quota := func() { require.NoError(b, bestEffort.Write("cpu.cfs_quota_us", "cpu.max", fmt.Sprint(35_000*cpus))) }
	oneCPU := func() { require.NoError(b, c.burner.Write("cpuset.cpus", "cpuset.cpus", fmt.Sprint(cpus-1))) }
	c.run(3, chosenLoads(loads[0], loads[len(loads)-1]), append([]agent{c.alone()}, chosen(b,
		noAgent, agent{name: "cpu.idle", byHand: idle}, agent{name: "quota", byHand: quota},
		agent{name: "cpu.idle and quota", byHand: func() {
			idle()
			quota()
		}}, agent{name: "one CPU", byHand: oneCPU}, agent{name: "ebbd"},
	)...))
}

func chosenLoads(loads ...load) []load {
	return slices.DeleteFunc(slices.Clone(loads), func(l load) bool { return !regexp.MustCompile(os.Getenv("LOADS")).MatchString(l.name) })
}

// contest is a saturating batch pod, and the two places where a service can run beside it.
type contest struct {
	*testing.B
	burner, inPod, onHost standin.Cgroup
}

func newContest(b *testing.B) contest {
	begin(b, "")
	burner := start(b, simplePod("burner", batch(1000*cpus, "256Mi"), fmt.Sprint("burn ", 2*cpus)).meta("labels", beLabel)).container("main")
	inPod := start(b, service("service", "pause")).container("main")
	return contest{B: b, burner: burner, inPod: inPod, onHost: hostService(b)}
}

func (c contest) alone() agent {
	return agent{name: "alone", byHand: func() { c.burner.Signal(syscall.SIGSTOP) }}
}

// run interleaves the agents, so that the machine's own drift falls on all of them alike, and prints the table.
func (c contest) run(repeats int, loads []load, agents []agent) results {
	all := results{}
	for range setting("REPEATS", repeats) {
		// In a fixed order, a periodic job of the machine's would hit the same trial each time.
		for _, i := range rand.Perm(len(agents)) {
			a := agents[i]
			a.use(c.B)
			for _, l := range loads {
				key := pairing{load: l.name, agent: a.name}
				group := c.inPod
				if l.outsideThePodsRoot {
					group = c.onHost
				}
				all[key] = append(all[key], l.run(c.B, group))
			}
			c.burner.Signal(syscall.SIGCONT)
		}
	}

	ranged := func(values []float64) string {
		return fmt.Sprintf("%.2f (%.2f-%.2f)", median(values), slices.Min(values), slices.Max(values))
	}
	fmt.Printf("Linux %s\n| Load | Agent | p99, ms | p99.9, ms | Idle CPU used |\n|---|---|--:|--:|--:|\n", sh(c, "uname -r"))
	for _, l := range loads {
		for _, a := range agents {
			fmt.Printf("| %s | %s | %s | %s | %.0f%% |\n", l.name, a.name, ranged(all.column(l.name, a.name, p99)), ranged(all.column(l.name, a.name, p999)), all.harvest(l.name, a.name))
		}
	}
	return all
}

func (l load) run(b *testing.B, group standin.Cgroup) (t trial) {
	const warmup = 2 * time.Second
	var output strings.Builder
	command := group.Command(strings.Fields(fmt.Sprintf("workload serve %d 200 %v %v %d %v", l.threadsPerCPU*cpus, l.share, warmup.Seconds(), l.seconds, l.burst))...)
	command.Stdout = &output
	require.NoError(b, command.Start())
	time.Sleep(warmup)
	idleBefore := idleSeconds(b)
	t.batch = float64(standin.Millicores(time.Duration(l.seconds)*time.Second, bestEffort)[0])
	t.idle = 1000 * (idleSeconds(b) - idleBefore) / float64(l.seconds)
	require.NoError(b, command.Wait())
	_, err := fmt.Sscanf(output.String(), "p50_us=%d p99_us=%f p999_us=%f", new(int), &t.p99, &t.p999)
	require.NoError(b, err)
	t.p99 /= 1000
	t.p999 /= 1000
	return t
}

func idleSeconds(b *testing.B) (idle float64) {
	text, err := os.ReadFile("/proc/uptime")
	require.NoError(b, err)
	_, err = fmt.Sscan(string(text), new(float64), &idle)
	require.NoError(b, err)
	return idle
}
