//go:build lab

package labtest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/standin"
)

// As ps names them.
const (
	usualPolicy = "TS"
	idlePolicy  = "IDL"
)

// policiesIn lists the policies that a group's threads have.
func policiesIn(t require.TestingT, group standin.Cgroup) string {
	return sh(t, "ps -L -o cls= -p '%s' | tr -d ' ' | sort -u | xargs", strings.Trim(fmt.Sprint(group.Processes()), "[]"))
}

func expectPolicy(t *testing.T, p *pod, want string) {
	t.Helper()
	eventually(t, func(c *check) { assert.Equal(c, want, policiesIn(c, p.container("main")), p.Metadata.Name) })
}

func hostWeight() int64 {
	return standin.Cgroup{Mounts: podsRoot.Mounts, Path: "/system.slice"}.Weight()
}

func usualHostWeight() int64 { return byVersion[int64](1024, 100) }

func TestOnlyBatchRunsAsIdle(t *testing.T) {
	begin(t, "")
	pods := startAll(t, steady("job"), critical("proxy", "pause"), service("web", "pause"))
	job := pods["job"]
	first := job.container("main").Processes()[0]
	expectPolicy(t, job, idlePolicy)
	assert.Equal(t, "best-effort: prio 4", sh(t, "ionice -p %d", first))
	if emulated { // the native lab may lack the capability
		assert.Equal(t, "20", sh(t, "prlimit --nice --noheadings --raw -o HARD --pid %d", first))
	}

	// The runtime starts this process, so it inherits nothing from the pod's.
	id := strings.TrimPrefix(job.Status.ContainerStatuses[0].ContainerID, "containerd://")
	sh(t, "ctr -n k8s.io tasks exec --detach --exec-id guest %s /workload %s >/dev/null 2>&1", id, steadyWork)
	require.Len(t, job.container("main").Processes(), 2)
	expectPolicy(t, job, idlePolicy)
	expectPolicy(t, pods["proxy"], usualPolicy)
	expectPolicy(t, pods["web"], usualPolicy)

	// The kernel refuses kubelet's start while the cgroups' own flag is set.
	sh(t, "systemctl daemon-reload; systemctl restart kubelet")
	awaitKubelet(t)
	expectPolicy(t, start(t, halfCPUPod("later", "pause")), idlePolicy)
	assert.Equal(t, "0", sh(t, "systemctl show -P NRestarts kubelet"))
	assert.Empty(t, problems(t))

	reload(t, "cpu.idle = 'never'")
	expectPolicy(t, job, usualPolicy)
	reload(t, "")
	expectPolicy(t, job, idlePolicy)
	sh(t, "systemctl stop ebbd")
	expectPolicy(t, job, usualPolicy)
	assert.Equal(t, "0", sh(t, "prlimit --nice --noheadings --raw -o HARD --pid %d", first))
}

// hostBesideBatch has a service in system.slice wait behind batch, until its weight is raised. It returns an idle
// service pod.
func hostBesideBatch(t *testing.T) *pod {
	if cpus > 2 {
		t.Skip("needs a node that batch fills")
	}
	begin(t, "cpu.tolerated_wait = '200us'")
	pods := startAll(t, simplePod("job", batch(1000*cpus, "256Mi"), "burn 4"), service("web", "pause"))
	if emulated {
		sh(t, "systemctl stop kubelet kube-apiserver") // they would fill the node
	}
	runIn(t, hostService(t), "exec workload serve 2 400 0.2 0 600")
	expectRaisedHost(t)
	return pods["web"]
}

func expectRaisedHost(t *testing.T) {
	t.Helper()
	eventually(t, func(c *check) {
		assert.Greater(c, hostWeight(), usualHostWeight())
		assert.Greater(c, status(c).CPU.HostFactor, 1)
	})
}

func TestTheHostsWeightDoesNotOutliveEbbd(t *testing.T) {
	hostBesideBatch(t)
	sh(t, "systemctl daemon-reload")
	expectRaisedHost(t)
	sh(t, "systemctl kill --kill-who=main -s KILL ebbd; systemctl stop ebbd")
	assert.Equal(t, usualHostWeight(), hostWeight())
}

func TestTheHostsWeightGoesWhenPodsPayForIt(t *testing.T) {
	web := hostBesideBatch(t)
	runIn(t, web.container("main"), "exec workload burn %d", cpus)
	eventually(t, func(c *check) { assert.Equal(c, usualHostWeight(), hostWeight()) })
}

func TestAWaitBehindAServiceCountsWhileBatchHoldsASpareCPU(t *testing.T) {
	if cpus > 2 {
		t.Skip("needs a node that batch fills")
	}
	begin(t, noCap)
	eventually(t, func(c *check) { assert.Equal(c, "bpf", status(c).Wait.Source) })
	pods := startAll(t, simplePod("job", batch(1000, "64Mi"), "pause"), service("web", "pause"))
	runIn(t, pods["job"].container("main"), "exec taskset -c 1 workload burn 1")
	runIn(t, pods["web"].container("main"), "exec workload serve 4 3000 0.2 0 600")
	eventually(t, func(c *check) { assert.Greater(c, status(c).Wait.Histogram.Indirect, 50*time.Millisecond) })
}

// At equal weights the kernel finds the node balanced with the service's threads on one CPU, and batch's on the other.
func TestAServiceThatIsStarvedOnOneCPUGetsTheOther(t *testing.T) {
	if cpus > 2 {
		t.Skip("needs a node that batch fills")
	}
	begin(t, "")
	pods := startAll(t, simplePod("job", batch(2000, "64Mi"), "pause"), service("web", "pause").withRequest("2m"))
	runIn(t, pods["web"].container("main"), "exec taskset -c 0 workload burn 2")
	runIn(t, pods["job"].container("main"), "exec taskset -c 1 workload burn 2")
	within(t, slow(time.Minute), func(c *check) {
		assert.Greater(c, standin.Millicores(time.Second, pods["job"].cgroup())[0], int64(800))
		assert.Equal(c, policy.BoundNothing, status(c).CPU.Bound)
	})

	for _, pid := range pods["web"].container("main").Processes() {
		sh(t, "taskset --all-tasks --pid --cpu-list 0,1 %v", pid)
	}
	within(t, slow(8*time.Second), func(c *check) {
		assert.Less(c, standin.Millicores(time.Second, pods["job"].cgroup())[0], int64(400))
	})
}
