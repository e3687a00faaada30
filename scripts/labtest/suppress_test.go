//go:build lab

package labtest

import (
	"fmt"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/standin"
	"github.com/ebbd/ebbd/topology"
)

var cpus = runtime.NumCPU()

// greedy may use the whole node, and keeps as many threads busy as the host under the lab has CPUs.
func greedy(name string) manifest { return simplePod(name, batch(1000*cpus, "256Mi"), "burn 2") }

// steady may use the whole node, and uses 400 millicores: more than the floor, but too little to load the lab's host.
func steady(name string) manifest { return simplePod(name, batch(1000*cpus, "256Mi"), steadyWork) }

const steadyWork = "serve 1 1000 0.4 0 600"

// wholeNodeMicros is the own quota of a greedy or steady pod.
var wholeNodeMicros = int64(1000 * cpus * microsPerMillicore)

func TestQuotaFollowsTheBudget(t *testing.T) {
	begin(t, "cpu.suppress = 'quota'")
	assertStockRoot(t)
	small := start(t, simplePod("small", batch(200, "64Mi"), "pause"))
	quiet := start(t, halfCPUPod("quiet", "pause"))
	large := start(t, steady("large"))
	roomy := func(c *check) {
		assertKoordinatorsBudget(c, large)
		assert.EqualValues(c, floorMicros, quiet.cgroup().QuotaMicros())
	}
	eventually(t, roomy)

	// Suppression needs nothing but the node, even in a process that has never seen a pod list.
	sh(t, "systemctl stop kubelet kube-apiserver; systemctl restart ebbd")
	stop := hostBurner(t, cpus)
	expectFloor(t, large)
	sh(t, "systemctl daemon-reload")
	expectFloor(t, large)
	expectLimits(t, small.container("main"), limits{shares: 204, quota: 20_000, memory: 64 * mib})
	stop()
	eventually(t, roomy)
}

func TestPodsStartAtTheFloor(t *testing.T) {
	begin(t, atFloor)
	proxy := start(t, simplePod("proxy", nil, "pause").spec("priorityClassName", "system-node-critical"))
	expectLimits(t, proxy.cgroup(), limits{shares: 262144, quota: unlimited, memory: unlimited})
	expectNoCap(t, proxy, unlimited)

	burner := start(t, greedy("burner"))
	expectFloor(t, burner)
	// The sidecar's own quota is above the cap, which v1 would refuse if the pod's were not.
	sidecar := container("proxy", stringMap{"cpu": "400m", "memory": "64Mi"}, "pause")
	sidecar["restartPolicy"] = "Always"
	for _, m := range []manifest{halfCPUPod("batch", "pause"), simplePod("plain", nil, "pause"), greedy("outside").spec("initContainers", []object{sidecar})} {
		began := time.Now()
		p := start(t, m)
		t.Logf("%s was seen running after %v", p.Metadata.Name, time.Since(began).Round(100*time.Millisecond))
		assert.Zero(t, p.Status.ContainerStatuses[0].RestartCount)
	}
	outside := running(t, "outside")
	assert.Less(t, standin.Millicores(3*time.Second, outside.cgroup())[0], int64(300))
	remove(t, outside)

	// A busy kube-proxy gets what it needs beside saturating batch.
	work := proxy.container("main").Command("workload", "serve", "1", "1000", "0.4", "0", "600")
	require.NoError(t, work.Start())
	eventually(t, func(c *check) {
		used := standin.Millicores(2*time.Second, proxy.cgroup(), burner.cgroup())
		assert.Greater(c, used[0], int64(350))
		assert.Greater(c, used[1], int64(200))
	})
	require.NoError(t, work.Process.Kill())
	_ = work.Wait()
}

func TestCPUSetMode(t *testing.T) {
	begin(t, "cpu.suppress = 'cpuset'\ncpu.threshold_percent = 0")
	machine, err := topology.Read("/sys")
	require.NoError(t, err)
	lastCore := machine.Select(func(cpu topology.CPU) bool { return cpu.Core == len(machine.Cores())-1 })
	first := start(t, greedy("first"))
	second := start(t, halfCPUPod("second", "pause"))
	everywhere := func(want topology.CPUSet) {
		t.Helper()
		eventually(t, func(c *check) {
			assert.Equal(c, want.String(), first.container("main").CPUs())
			assert.Equal(c, want.String(), second.container("main").CPUs())
			assertStockRoot(c)
		})
	}
	everywhere(lastCore)
	sh(t, "systemctl daemon-reload; systemctl restart kubelet")
	awaitKubelet(t)
	everywhere(lastCore)
	assert.Equal(t, machine.Online.String(), start(t, service("service", "pause")).container("main").CPUs())
	sh(t, "systemctl stop ebbd")
	everywhere(machine.Online)
}

func TestStaticCPUManager(t *testing.T) {
	if !strings.Contains(sh(t, "cat /var/lib/kubelet/cpu_manager_state"), `"static"`) {
		t.Skip("needs LAB_CPU_MANAGER=static")
	}
	begin(t, "cpu.suppress = 'cpuset'\ncpu.threshold_percent = 0")
	burner := start(t, greedy("burner"))
	// Half the node and more, so that kubelet must hand out the CPUs that batch is on.
	owner := start(t, simplePod("owner", stringMap{"cpu": fmt.Sprint(cpus - 1), "memory": "64Mi"}, "pause"))
	exclusive := cpusOf(t, owner.container("main"))
	require.Equal(t, cpus-1, exclusive.Len())
	for _, mode := range []string{"cpuset", "quota", "adaptive"} {
		reload(t, fmt.Sprintf("cpu.suppress = '%s'\ncpu.threshold_percent = 0", mode))
		fresh := start(t, halfCPUPod(mode, "pause"))
		eventually(t, func(c *check) {
			assert.Equal(c, exclusive, status(c).CPU.Exclusive)
			assert.Empty(c, cpusOf(c, burner.container("main")).Union(cpusOf(c, fresh.container("main"))).Intersect(exclusive).String())
		})
	}
	assert.Equal(t, exclusive, cpusOf(t, owner.container("main")))
}

func TestPlacement(t *testing.T) {
	if cpus < 8 {
		t.Skip("needs four cores: LAB_MODE=vm")
	}
	// The emulator's own delays would otherwise count as waits.
	begin(t, "cpu.tolerated_wait = '100ms'")
	sleeper := start(t, simplePod("sleeper", batch(8000, "64Mi"), "pause"))
	expect := func(want string) {
		t.Helper()
		eventually(t, func(c *check) { assert.Equal(c, want, sleeper.container("main").CPUs()) })
	}
	expect("2-7")
	stop := hostBurner(t, 2)
	eventually(t, func(c *check) { assert.Contains(c, []string{"4-7", "6-7"}, sleeper.container("main").CPUs()) })
	assert.Equal(t, policy.BoundPlacement, status(t).CPU.Bound)
	stop()
	expect("2-7")
}

func TestAdaptiveRestrictsOnlyWhenNeeded(t *testing.T) {
	if emulated {
		t.Skip("goes by real time")
	}
	begin(t, "")
	burner := start(t, greedy("burner"))
	free := func(c *check) {
		assert.Equal(c, policy.BoundNothing, status(c).CPU.Bound)
		assert.Equal(c, wholeNodeMicros, quotaOver(burner.container("main")))
		assert.Equal(c, cpus, cpusOf(c, burner.container("main")).Len())
	}
	eventually(t, free)
	for _, settings := range []string{"", "cpu.bpf = false"} {
		reload(t, settings)
		stop := hostBurner(t, cpus)
		eventually(t, func(c *check) {
			assert.Less(c, standin.Millicores(time.Second, burner.cgroup())[0], int64(400), settings)
			assert.Less(c, burner.cgroup().QuotaMicros(), wholeNodeMicros, settings)
			assertStockRoot(c)
		})
		stop()
		within(t, 3*time.Minute, free) // spikes in a row make a restriction stay for up to two
	}
}

func podFigures(t require.TestingT) map[string]control.Pod {
	pods, err := control.Ask[[]control.Pod](control.DefaultRunDir, control.Request{Verb: "pods"})
	require.NoError(t, err)
	byName := map[string]control.Pod{}
	for _, each := range pods {
		byName[each.Name] = each
	}
	return byName
}

func TestWaitsAreBlamedOnlyOnBatch(t *testing.T) {
	// One CPU for everyone, so that the waits happen on a machine of any size.
	begin(t, noCap)
	eventually(t, func(c *check) { assert.Equal(c, "bpf", status(c).Wait.Source) })
	culprit := start(t, simplePod("culprit", batch(1000, "64Mi"), "pause"))
	limited := start(t, simplePod("limited", stringMap{"cpu": "100m"}, "pause"))
	victim := start(t, service("victim", "pause"))
	run := func(p *pod, args string) { runIn(t, p.container("main"), "exec taskset -c 0 workload %s", args) }

	run(limited, "burn 2")
	run(victim, "serve 4 1000 0.1 0 600")
	time.Sleep(4 * time.Second)
	assert.Less(t, podFigures(t)["victim"].Waited, 50*time.Millisecond, "it has waited only behind services")

	run(culprit, "burn 1")
	time.Sleep(6 * time.Second)
	after := podFigures(t)
	t.Logf("waited: victim %v, limited %v; caused %v", after["victim"].Waited, after["limited"].Waited, after["culprit"].Caused)
	assert.Positive(t, after["victim"].Waited)
	assert.GreaterOrEqual(t, after["culprit"].Caused, after["victim"].Waited)
	assert.Less(t, after["limited"].Waited, time.Second, "it is throttled for 90% of the time, while batch runs")
	assert.Contains(t, sh(t, "ebbd explain victim"), "for a CPU that batch held")
}
