//go:build lab

package labtest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

// load is an open-loop service. Either it is a real server, and batch compiles; or its requests take 200 µs of CPU
// each, and batch spins.
type load struct {
	name          string
	share, burst  float64 // of each CPU
	onHost        bool
	third         bool // a process in system.slice works in bursts of 3 ms, for 8% of the time
	server, query string
}

var loads = []load{
	{name: "30%", share: 0.3},
	{name: "60%", share: 0.6},
	{name: "bursts", share: 0.1, burst: 0.7},
	{name: "third process", share: 0.3, third: true},
	{name: "system.slice", share: 0.3, onHost: true},
	{name: "nginx", server: "nginx", query: "GET /page HTTP/1.1\r\nHost: lab\r\n\r\n"},
	{name: "Redis", server: "redis", query: "INCR count\r\n"},
}

const alone = "alone"

var noBatch = agent{name: alone, byHand: func() {}}

func chosenLoads() []load {
	return slices.DeleteFunc(slices.Clone(loads), func(l load) bool { return !regexp.MustCompile(os.Getenv("LOADS")).MatchString(l.name) })
}

func BenchmarkLatency(b *testing.B) {
	c := newContest(b)
	agents := chosen(b, noBatch, noAgent, agent{name: "ebbd"},
		agent{name: "koordlet cfsQuota", koordletMode: "cfsQuota"}, agent{name: "koordlet cpuset", koordletMode: "cpuset"})
	if emulated {
		c.stopKubernetes()
	}
	require.NoError(b, os.WriteFile("/root/latency.svg", []byte(c.run(agents).draw(chosenLoads(), agents)), 0o644))
}

// BenchmarkMechanisms holds batch by one mechanism at a time.
func BenchmarkMechanisms(b *testing.B) {
	c := newContest(b)
	c.stopKubernetes()
	flag := func(group standin.Cgroup) func() {
		return func() { require.NoError(b, group.Write("cpu.idle", "cpu.idle", "1")) }
	}
	c.run(chosen(b,
		noBatch,
		noAgent,
		agent{name: "the root's flag", byHand: flag(bestEffort)},
		agent{name: "the pod's flag", byHand: flag(c.job.Child(".."))},
		agent{name: "threads' policy", byHand: func() { setPolicy(b, c.job, "idle") }},
		agent{name: "ebbd observing", toml: "mode = 'observe'"},
		agent{name: "ebbd"},
	))
}

func setPolicy(b *testing.B, group standin.Cgroup, policy string) {
	// A compiler may end meanwhile.
	sh(b, "for pid in %s; do chrt --all-tasks --%s --pid 0 $pid || true; done", strings.Trim(fmt.Sprint(group.Processes()), "[]"), policy)
}

// contest is a batch pod, and the two places where a service can run beside it.
type contest struct {
	*testing.B
	job, inPod, onHost standin.Cgroup
	dir                string
	spinner, compiler  int // process groups in the job, which run only during their trials
}

func newContest(b *testing.B) *contest {
	begin(b, "")
	job := start(b, simplePod("job", batch(1000*cpus, "1Gi"), "pause").meta("labels", beLabel)).container("main")
	c := &contest{B: b, job: job, inPod: start(b, service("service", "pause")).container("main"), onHost: hostService(b)}
	c.dir = sh(b, "mktemp -d -p /run")
	b.Cleanup(func() { require.NoError(b, os.RemoveAll(c.dir)) })

	c.spinner = c.startPaused(fmt.Sprint("exec workload burn ", 2*cpus))
	c.compiler = c.startPaused(fmt.Sprintf(`cd %s; yes | xargs -P %d -I y sh -c \
		'gcc -pipe -O2 -c -o /dev/null /usr/share/doc/zlib1g-dev/examples/zpipe.c && echo >>compiled'`, c.dir, 2*cpus))
	sh(b, "head -c 2048 /dev/zero >%s/page", c.dir)
	require.NoError(b, os.WriteFile(c.dir+"/nginx.conf", fmt.Appendf(nil, `
		daemon off; user root; worker_processes %d; pid %[2]s/pid; events {}
		http { access_log off; keepalive_requests 100000000; server { listen unix:%[2]s/nginx; root %[2]s; } }`, cpus, c.dir), 0o644))
	runIn(b, c.inPod, "exec nginx -e stderr -c %s/nginx.conf", c.dir)
	runIn(b, c.inPod, "exec redis-server --port 0 --unixsocket %s/redis --save '' >/dev/null", c.dir)
	eventually(b, func(check *check) { sh(check, "cd %s; test -S nginx -a -S redis", c.dir) })
	return c
}

func (c *contest) startPaused(script string) (group int) {
	command := c.job.Command("bash", "-c", script)
	command.SysProcAttr.Setpgid = true
	command.Stderr = os.Stderr
	require.NoError(c, command.Start())
	group = command.Process.Pid
	c.Cleanup(func() {
		require.NoError(c, syscall.Kill(-group, syscall.SIGKILL))
		_ = command.Wait()
	})
	time.Sleep(slow(500 * time.Millisecond))
	require.NoError(c, syscall.Kill(-group, syscall.SIGSTOP))
	return group
}

// stopKubernetes is needed where it would undo a mechanism, or would itself fill an emulated machine.
func (c *contest) stopKubernetes() { sh(c, "systemctl stop kubelet kube-apiserver etcd") }

// run interleaves the agents, so that the machine's own drift falls on all of them alike. It prints the table.
func (c *contest) run(agents []agent) results {
	wanted := chosenLoads()
	all := results{}
	for range setting("REPEATS", 10) {
		// In a fixed order, a periodic job of the machine's would hit the same trial each time.
		for _, i := range rand.Perm(len(agents)) {
			a := agents[i]
			setPolicy(c.B, c.job, "other")
			a.use(c.B)
			for _, j := range rand.Perm(len(wanted)) {
				key := pairing{load: wanted[j].name, agent: a.name}
				all[key] = append(all[key], c.trial(wanted[j], a))
			}
		}
	}
	fmt.Printf("Linux %s\n", sh(c, "uname -r"))
	all.print(wanted, agents)
	return all
}

func (c *contest) trial(l load, a agent) (t trial) {
	warmup, length := 2*time.Second, 3*time.Second
	if l.burst > 0 {
		length = 10 * time.Second
	}
	batch := c.spinner
	if l.server != "" {
		batch = c.compiler
	}
	if a.name != alone {
		require.NoError(c, syscall.Kill(-batch, syscall.SIGCONT))
		defer syscall.Kill(-batch, syscall.SIGSTOP) //nolint:errcheck // the same call has just worked
	}
	if l.third {
		third := c.onHost.Command("workload", "serve", "1", "3000", "0.08", "0", fmt.Sprint((warmup + length).Seconds()))
		require.NoError(c, third.Start())
		defer func() { require.NoError(c, third.Wait()) }()
	}

	var output strings.Builder
	command := c.command(l, warmup, length)
	command.Stdout = &output
	command.Stderr = os.Stderr
	require.NoError(c, command.Start())
	time.Sleep(warmup)
	idleBefore, compiledBefore := idleSeconds(c.B), c.compiled()
	t.batch = float64(standin.Millicores(length, bestEffort)[0])
	t.idle = 1000 * (idleSeconds(c.B) - idleBefore) / length.Seconds()
	t.compiled = (c.compiled() - compiledBefore) / length.Seconds()
	require.NoError(c, command.Wait())
	require.NoError(c, json.Unmarshal([]byte(output.String()), &t.micros))
	slices.Sort(t.micros)
	return t
}

// command gives the emulator longer requests and fewer of them, since a wake-up alone takes it 100 µs or more.
func (c *contest) command(l load, warmup, length time.Duration) *exec.Cmd {
	workMicros, gapMicros := 200, 200
	if emulated {
		workMicros, gapMicros = 500, 5000
	}
	group := c.inPod
	if l.onHost {
		group = c.onHost
	}
	if l.server == "" {
		return group.Command(strings.Fields(fmt.Sprintln("workload serve", cpus, workMicros, l.share, warmup.Seconds(), length.Seconds(), l.burst))...)
	}
	args := strings.Fields(fmt.Sprintln("workload ask", cpus, gapMicros, c.dir+"/"+l.server, warmup.Seconds(), length.Seconds()))
	return group.Command(append(args, l.query)...)
}

func (c *contest) compiled() float64 {
	lines, _ := os.ReadFile(c.dir + "/compiled") // there is none before the first
	return float64(len(lines))
}

func idleSeconds(b *testing.B) (idle float64) {
	text, err := os.ReadFile("/proc/uptime")
	require.NoError(b, err)
	_, err = fmt.Sscan(string(text), new(float64), &idle)
	require.NoError(b, err)
	return idle
}
