//go:build lab

package labtest

import (
	"encoding/json"
	"fmt"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/scripts/standin"
)

var halfCPU = limits{shares: 512, quota: 50_000, memory: 128 * mib}

func halfCPUPod(name, args string) manifest { return simplePod(name, batch(500, "128Mi"), args) }

// hasHalfCPU allows for any share of a cap, and for a weight on the curve of newer runtimes.
func hasHalfCPU(group standin.Cgroup) bool {
	want := halfCPU
	want.quota = min(max(group.QuotaMicros(), leastMicros), halfCPU.quota)
	if group.Mounts.V2 && group.Weight() == 59 {
		want.shares = 1523
	}
	return want.heldBy(group)
}

func expectHalfCPU(t testing.TB, p *pod) {
	t.Helper()
	expectLimits(t, p.cgroup(), halfCPU)
	expectLimits(t, p.container("main"), halfCPU)
}

func TestStockInstall(t *testing.T) {
	begin(t, "")
	burner := start(t, halfCPUPod("bare", "burn 2"))
	expectHalfCPU(t, burner)
	assert.Less(t, standin.Millicores(3*time.Second, burner.cgroup())[0], int64(560))

	eventually(t, func(c *check) { assert.Equal(c, "bpf", status(c).Wait.Source) })
	assert.Equal(t, "api", status(t).PodSource)
	assert.Empty(t, problems(t))
	assert.Empty(t, sh(t, "journalctl -q _COMM=ebbd _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID ebbd)"), "a healthy node logs nothing")
	assert.Contains(t, sh(t, "systemctl status ebbd"), "healthy; enforce mode")
	assert.Equal(t, "700 root", sh(t, "stat -c '%%a %%U' /run/ebbd/control.sock"))
	for _, verb := range []string{"run", "restore"} {
		output, err := try("timeout 20 ebbd %s", verb)
		require.Error(t, err)
		assert.Contains(t, output, "running already")
	}
}

func TestLimits(t *testing.T) {
	since := time.Now().Unix()
	// On a small machine a pod without a memory limit would have a bound.
	begin(t, noCap+"memory.protect = false")
	sidecar := container("proxy", stringMap{"cpu": "200m", "memory": "64Mi"}, "pause")
	sidecar["restartPolicy"] = "Always"
	for _, m := range []manifest{
		halfCPUPod("plain", "pause"),
		halfCPUPod("init", "pause").spec("initContainers", []object{container("setup", stringMap{"kubernetes.io/batch-cpu": "1k", "kubernetes.io/batch-memory": "0.25Gi"}, "burn 1 0.1")}),
		podOf("partly", container("main", batch(500, "128Mi"), "pause"), container("free", nil, "pause")),
		halfCPUPod("sidecar", "pause").spec("initContainers", []object{sidecar}),
		simplePod("annotated", nil, "pause").meta("annotations", stringMap{
			"node.koordinator.sh/extended-resource-spec": `{"containers":{"main":{"requests":{"kubernetes.io/batch-cpu":"500"},"limits":{"kubernetes.io/batch-cpu":"500","kubernetes.io/batch-memory":"128Mi"}}}}`,
		}),
		halfCPUPod("explicit", "pause").meta("labels", stringMap{"koordinator.sh/qosClass": "LS"}),
		simplePod("tiny", batch(5, "12Mi"), "pause"),
	} {
		create(t, m)
	}
	writeStatic(t, halfCPUPod("static", "pause"))

	for name, want := range map[string]limits{
		"plain":      halfCPU,
		"annotated":  halfCPU,
		"static-lab": halfCPU,
		"init":       {shares: 1024, quota: 100_000, memory: 256 * mib},
		"partly":     {shares: 512, quota: unlimited, memory: unlimited},
		"sidecar":    {shares: 2, quota: 70_000, memory: 192 * mib},
	} {
		p := running(t, name)
		expectLimits(t, p.cgroup(), want)
		eventually(t, func(c *check) {
			assert.True(c, hasHalfCPU(p.container("main")), name)
			assert.Equal(c, halfCPU.quota, p.container("main").QuotaMicros(), name)
		})
	}
	expectLimits(t, running(t, "explicit").cgroup(), limits{shares: 1024, quota: unlimited, memory: unlimited})
	assert.EqualValues(t, 20_000, running(t, "sidecar").container("proxy").QuotaMicros())
	assert.Contains(t, sh(t, "ebbd explain sidecar"), "moved the pod out of BestEffort")
	tiny := running(t, "tiny")
	expectLimits(t, tiny.container("main"), limits{shares: 5, quota: 1000, memory: 12 * mib})
	assert.Zero(t, tiny.refreshed(t).Status.ContainerStatuses[0].RestartCount)
	assert.Contains(t, sh(t, "ebbd explain tiny"), "for 5 CPUs write 5000")

	assert.Empty(t, sh(t, "journalctl -q -u kubelet --since @%d | grep cpu-shares || true", since), "runc and kubelet read their weights back")

	plain := running(t, "plain")
	t.Run("another writer", func(t *testing.T) {
		require.NoError(t, plain.cgroup().Write("memory.limit_in_bytes", "memory.max", fmt.Sprint(1024*mib)))
		expectHalfCPU(t, plain)
		sh(t, "systemctl daemon-reload")
		expectHalfCPU(t, plain)
	})
	t.Run("a restarted container", func(t *testing.T) {
		plain.container("main").Signal(syscall.SIGKILL)
		eventually(t, func(c *check) { assert.Equal(c, 1, plain.refreshed(c).Status.ContainerStatuses[0].RestartCount) })
		expectHalfCPU(t, running(t, "plain"))
	})
	t.Run("a label that is taken away", func(t *testing.T) {
		patch(t, podsPath+"/explicit", `{"metadata":{"labels":null}}`)
		expectHalfCPU(t, running(t, "explicit"))
		patch(t, podsPath+"/explicit", `{"metadata":{"labels":{"koordinator.sh/qosClass":"LS"}}}`)
		expectLimits(t, running(t, "explicit").container("main"), stock)
	})
}

func writeStatic(t *testing.T, m manifest) {
	text, err := json.Marshal(m.spec("nodeName", ""))
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(fmt.Sprintf("/etc/kubernetes/manifests/%s.json", m.Metadata["name"]), text, 0o600))
}

func TestAPodCannotPoseAsAStaticOne(t *testing.T) {
	begin(t, noCap)
	writeStatic(t, service("victim", "pause"))
	victim := running(t, "victim-lab")
	witness := start(t, simplePod("witness", nil, "pause"))
	// Kubelet would soon delete the forgery, and make the real mirror pod again.
	sh(t, "systemctl stop kubelet; kubectl delete pod victim-lab --grace-period=0 --force")
	hash := victim.Metadata.Annotations["kubernetes.io/config.mirror"]
	create(t, halfCPUPod("forger", "pause").meta("annotations", stringMap{"kubernetes.io/config.mirror": hash, "kubernetes.io/config.hash": hash}))
	patch(t, podsPath+"/witness", `{"metadata":{"labels":{"koordinator.sh/qosClass":"BE"}}}`)
	eventually(t, func(c *check) { assert.Contains(c, sh(c, "ebbd explain %s", witness.Metadata.UID), "It is batch") })
	expectLimits(t, victim.cgroup(), limits{shares: 1024, quota: unlimited, memory: unlimited})
	sh(t, "kubectl delete pod forger --grace-period=0 --force")
}

func TestStartingKillsNothing(t *testing.T) {
	begin(t, noCap)
	sh(t, "systemctl stop ebbd")
	p := start(t, halfCPUPod("over", "pause"))
	hog := p.container("main").Command("workload", "hog", "1000", "200")
	require.NoError(t, hog.Start())
	eventually(t, func(c *check) { assert.Greater(c, p.cgroup().UsedBytes(), int64(200*mib)) })

	sh(t, "systemctl start ebbd")
	eventually(t, func(c *check) { assert.Equal(c, []health.Code{health.OverLimit}, problems(c)) })
	assert.Equal(t, halfCPU.quota, p.cgroup().QuotaMicros())
	// On a small machine its bound stands in for its limit.
	if limit := p.cgroup().MemoryBytes(); limit != unlimited {
		assert.Greater(t, limit, p.cgroup().UsedBytes())
	}
	require.NoError(t, hog.Process.Signal(syscall.SIGTERM))
	require.NoError(t, hog.Wait(), "it should have lived until it was asked to end")
	expectHalfCPU(t, p)
	eventually(t, func(c *check) { assert.Empty(c, problems(c)) })
}

func TestKubeletAsTheOnlySource(t *testing.T) {
	begin(t, noCap)
	apply(t, "/usr/share/ebbd/rbac-pods.yaml")
	sh(t, "systemctl restart kubelet") // it remembers a refusal for a while
	reload(t, noCap+"kubernetes.pod_source = 'kubelet'")
	eventually(t, func(c *check) { assert.Equal(c, "kubelet", status(c).PodSource) })
	expectHalfCPU(t, start(t, halfCPUPod("listed", "pause")))
	t.Cleanup(func() { sh(t, "systemctl restart kubelet") })
}

func TestStandaloneKubelet(t *testing.T) {
	begin(t, noCap)
	sh(t, `mkdir -p /run/systemd/system/kubelet.service.d
		printf '[Service]\nExecStart=\nExecStart=/usr/local/bin/kubelet %s\n' >/run/systemd/system/kubelet.service.d/alone.conf
		systemctl daemon-reload; systemctl stop kube-apiserver; systemctl restart kubelet`,
		"--config=/var/lib/kubelet/config.yaml --node-ip=10.0.2.15 --authentication-token-webhook=false --authorization-mode=AlwaysAllow --anonymous-auth")
	t.Cleanup(func() {
		sh(t, "rm -r /run/systemd/system/kubelet.service.d /etc/kubernetes/manifests/*.json; systemctl daemon-reload; systemctl restart kubelet")
	})
	// A standalone kubelet has no batch resources to admit a pod with, so the annotation carries them.
	writeStatic(t, simplePod("alone", nil, "pause").meta("annotations", stringMap{
		"node.koordinator.sh/extended-resource-spec": `{"containers":{"main":{"limits":{"kubernetes.io/batch-cpu":"500","kubernetes.io/batch-memory":"128Mi"}}}}`,
	}))
	eventually(t, func(c *check) {
		require.Len(c, bestEffort.Children(), 1)
		assert.EqualValues(c, 128*mib, bestEffort.Children()[0].MemoryBytes())
		assert.Equal(c, "kubelet", status(c).PodSource)
	})
}

func TestOtherSystemsMarkers(t *testing.T) {
	begin(t, noCap+`[batch]
annotations = ["katalyst.kubewharf.io/qos_level=reclaimed_cores"]
millicore_resources = ["resource.katalyst.kubewharf.io/reclaimed_millicpu"]
memory_resources = ["resource.katalyst.kubewharf.io/reclaimed_memory"]`)
	expectHalfCPU(t, start(t, simplePod("katalyst", stringMap{
		"resource.katalyst.kubewharf.io/reclaimed_millicpu": "500", "resource.katalyst.kubewharf.io/reclaimed_memory": "128Mi",
	}, "pause").meta("annotations", stringMap{"katalyst.kubewharf.io/qos_level": "reclaimed_cores"})))
}
