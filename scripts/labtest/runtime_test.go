//go:build lab

package labtest

import (
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func assertNoFailedStarts(t *testing.T, pods map[string]*pod) {
	t.Helper()
	for name, p := range pods {
		for _, each := range p.refreshed(t).Status.ContainerStatuses {
			assert.Zero(t, each.RestartCount, "%s/%s: %s", name, each.Name, each.LastState.Terminated.Reason)
		}
	}
}

// Starved of CPU, the runtime can take longer over a container than any timer would allow for. Here it is stopped.
func TestASlowRuntimeFindsItsOwnValues(t *testing.T) {
	begin(t, noCap)
	sh(t, `mkdir -p /opt/slow; printf '#!/bin/sh\n%s\n' >/opt/slow/hook; chmod +x /opt/slow/hook`,
		`id=$(jq -r .id); dir=$(find `+podsRoot.Mounts.Dirs[0]+podsRoot.Path+` -name "*$id*"); sleep 3; cat $dir/`+byVersion("cpu.shares", "cpu.weight")+` >>/opt/slow/found`)
	sh(t, `cd /etc/containerd; cp config.toml /opt/slow/; ctr oci spec | jq '%s' >/opt/slow/spec.json
		echo 'base_runtime_spec = "/opt/slow/spec.json"' >>config.toml; systemctl restart containerd`,
		`del(.process.rlimits, .linux.cgroupsPath) | .hooks.createRuntime = [{path: "/opt/slow/hook", env: ["PATH=/usr/bin"]}]`)
	t.Cleanup(func() {
		sh(t, "mv /opt/slow/config.toml /etc/containerd/; rm -r /opt/slow; systemctl restart containerd")
	})
	awaitKubelet(t)

	p := start(t, halfCPUPod("slow", "pause"))
	assert.Equal(t, fmt.Sprint(p.cgroup().WeightOf(2)), sh(t, "cat /opt/slow/found"), "the weight while the runtime was at work")
	expectHalfCPU(t, p)
}

func TestManyContainersStartOnABusyNode(t *testing.T) {
	begin(t, "")
	hostBurner(t, 2/int(slow(time.Second).Seconds()))
	var manifests []manifest
	for i := range setting("PODS", 12/int(slow(time.Second).Seconds())) {
		var containers []object
		for j := range 10 {
			containers = append(containers, container(fmt.Sprint("c", j), batch(50, "32Mi"), "pause"))
		}
		manifests = append(manifests, podOf(fmt.Sprint("p", i), containers...))
	}
	pods := map[string]*pod{}
	for _, m := range manifests {
		p := create(t, m)
		pods[p.Metadata.Name] = p
	}
	within(t, time.Duration(len(pods))*slow(10*time.Second), func(c *check) {
		for _, p := range pods {
			require.Equal(c, "Running", p.refreshed(c).Status.Phase)
		}
	})
	assertNoFailedStarts(t, pods)
	last := running(t, "p0").container("c9")
	eventually(t, func(c *check) { assert.Equal(c, last.WeightOf(51), last.Weight()) })
}

func TestPodsStartWithAShorterQuotaPeriod(t *testing.T) {
	begin(t, noCap)
	reconfigureKubelet(t, `s/^featureGates:/cpuCFSQuotaPeriod: 50ms\n&\n  CustomCPUCFSQuotaPeriod: true/`)
	sidecar := container("proxy", stringMap{"cpu": "205m"}, "pause")
	pods := startAll(t, halfCPUPod("one", "pause"), halfCPUPod("two", "pause"), simplePod("tiny", batch(10, "32Mi"), "pause"),
		podOf("mixed", container("main", batch(500, "128Mi"), "pause"), sidecar))
	main := pods["one"].container("main")
	eventually(t, func(c *check) {
		period := byVersion(main.Read("cpu.cfs_period_us", ""), strings.Fields(main.Read("cpu.cfs_quota_us", "cpu.max") + " ?")[1])
		assert.Equal(c, period, fmt.Sprint(2*main.QuotaMicros()), "half a CPU")
	})

	sh(t, "ebbd hold")
	pods["held"] = start(t, podOf("held", container("main", batch(500, "128Mi"), "pause"), sidecar))
	time.Sleep(6 * time.Second) // until the pods' starts are no longer eased
	assertNoFailedStarts(t, pods)
	assert.Empty(t, problems(t))
}

func TestWithKubeletsQuotasOffRestoreLeavesNone(t *testing.T) {
	begin(t, atFloor)
	reconfigureKubelet(t, "$a cpuCFSQuota: false")
	sh(t, "systemctl reload ebbd")
	p := start(t, simplePod("native", stringMap{"cpu": "500m", "memory": "128Mi"}, "pause").meta("labels", stringMap{"ebbd/batch": "true"}))
	eventually(t, func(c *check) { assert.InDelta(c, floorMicros, quotaOver(p.container("main")), floorMicros/10) })

	sh(t, "systemctl stop ebbd; ebbd restore")
	assert.EqualValues(t, unlimited, quotaOver(p.container("main")))
}

// seenFromInside reads a control file as a process of the container's does.
func seenFromInside(t require.TestingT, p *pod, v1, v2 string) string {
	pids := p.container("main").Processes()
	require.NotEmpty(t, pids)
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/root/sys/fs/cgroup/%s", pids[0], byVersion(v1, v2)))
	require.NoError(t, err)
	return strings.TrimSpace(string(text))
}

func TestAContainerSeesItsOwnLimits(t *testing.T) {
	begin(t, noCap)
	p := start(t, halfCPUPod("jvm", "pause"))
	expectSeen := func(quota, memory string) {
		t.Helper()
		eventually(t, func(c *check) {
			assert.Equal(c, quota, strings.Fields(seenFromInside(c, p, "cpu/cpu.cfs_quota_us", "cpu.max"))[0])
			assert.Regexp(c, memory, seenFromInside(c, p, "memory/memory.stat", "memory.max"))
		})
	}
	limit := fmt.Sprintf(byVersion("hierarchical_memory_limit %d\n", "^%d$"), 128*mib)
	expectSeen("50000", limit)

	p.container("main").Signal(syscall.SIGKILL)
	eventually(t, func(c *check) { assert.Equal(c, 1, p.refreshed(c).Status.ContainerStatuses[0].RestartCount) })
	p = running(t, "jvm")
	expectSeen("50000", limit)

	sh(t, "systemctl stop ebbd; ebbd restore")
	expectSeen(byVersion("-1", "max"), byVersion(`hierarchical_memory_limit \d{10}`, "^max$"))
}

func TestContainersRankAsTheirRequestsOnAnyRuntime(t *testing.T) {
	begin(t, noCap)
	sh(t, "systemctl stop ebbd")
	both := batch(300, "64Mi")
	both["cpu"] = "1"
	p := start(t, podOf("mixed", container("main", batch(500, "128Mi"), "pause"), container("same", stringMap{"cpu": "500m"}, "pause"),
		container("proxy", stringMap{"cpu": "200m"}, "pause")))
	q := start(t, simplePod("both", both, "pause"))
	runtimes := q.container("main").Weight()

	sh(t, "systemctl start ebbd")
	eventually(t, func(c *check) {
		assert.Equal(c, p.container("same").Weight(), p.container("main").Weight())
		assert.Less(c, q.container("main").Weight(), p.container("same").Weight())
		assert.Greater(c, q.container("main").Weight(), p.container("proxy").Weight())
	})
	sh(t, "systemctl stop ebbd; ebbd restore")
	assert.Equal(t, runtimes, q.container("main").Weight())
	t.Log("the runtime's weight for one CPU is " + strconv.FormatInt(runtimes, 10))
}
