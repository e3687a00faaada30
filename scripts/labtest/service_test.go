//go:build lab

package labtest

import (
	"encoding/json"
	"regexp"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/report"
)

// neverUncapped fails if the pod is seen above the floor while the action runs.
func neverUncapped(t *testing.T, p *pod, action func()) {
	t.Helper()
	done := make(chan struct{})
	lifted := make(chan bool, 1)
	go func() {
		for seen := false; ; time.Sleep(time.Millisecond) {
			select {
			case <-done:
				lifted <- seen
				return
			default:
				quota := p.cgroup().QuotaMicros()
				seen = seen || quota == unlimited || quota > floorMicros
			}
		}
	}()
	action()
	eventually(t, func(c *check) { assert.NotEqual(c, "none", status(c).PodSource) })
	time.Sleep(time.Second)
	close(done)
	assert.False(t, <-lifted)
}

func TestLifecycle(t *testing.T) {
	begin(t, atFloor)
	p := start(t, halfCPUPod("batch", "pause"))
	expectFloor(t, p)
	// Kubelet's update of each minute resets the cap under systemd for an instant, whatever ebbd does.
	sh(t, "systemctl stop kubelet")
	neverUncapped(t, p, func() { sh(t, "systemctl restart ebbd") })
	neverUncapped(t, p, func() { require.NoError(t, syscall.Kill(mainPID(t, "ebbd"), syscall.SIGKILL)) })
	sh(t, "systemctl start kubelet")
	before := mainPID(t, "ebbd")
	sh(t, "dpkg -i /root/ebbd.deb")
	assert.NotEqual(t, before, mainPID(t, "ebbd"))
	expectFloor(t, p)

	writeConfig(t, "[cpu]\nsuppres = 'off'")
	_, err := try("systemctl reload ebbd")
	require.Error(t, err)
	eventually(t, func(c *check) {
		assert.Contains(c, sh(c, "journalctl -u ebbd -n 10"), `/etc/ebbd/conf.d/test.toml: unknown key "cpu.suppres"; did you mean "cpu.suppress"?`)
	})
	assertHasTheCap(t, p, floorMillicores)

	sh(t, "systemctl stop ebbd")
	assertStockRoot(t)
	assert.True(t, halfCPU.heldBy(p.cgroup()) && halfCPU.heldBy(p.container("main")), "a stop leaves the pod's own limits")
	sh(t, "ebbd restore") // with the configuration still broken
	assert.True(t, stock.heldBy(p.cgroup()) && stock.heldBy(p.container("main")))

	writeConfig(t, atFloor)
	sh(t, "systemctl start ebbd")
	expectFloor(t, p)
	sh(t, "dpkg -r ebbd")
	// Under the systemd driver, the package's reload of systemd takes the pod's own quota away as well.
	assert.Contains(t, []int64{halfCPU.quota, unlimited}, quotaOver(p.container("main")), "a removal lifts the cap")
	sh(t, "dpkg -i /root/ebbd.deb")
	expectFloor(t, p)
}

func TestObserveFromTheFirstInstall(t *testing.T) {
	begin(t, "")
	sh(t, "dpkg -P ebbd; mkdir -p /etc/ebbd/conf.d")
	writeConfig(t, "mode = 'observe'\n"+atFloor+"[report]\ntopology = true\nbatch_capacity = true\ncondition = true")
	sh(t, "kubectl annotate node lab %s-; dpkg -i /root/ebbd.deb", report.TopologyAnnotation)
	p := start(t, halfCPUPod("batch", "pause"))
	eventually(t, func(c *check) {
		assert.EqualValues(c, 250, status(c).CPU.Budget)
		assert.NotNil(c, status(c).Capacity.Idle)
	})
	assert.Contains(t, sh(t, "ebbd status"), "would get 250m")
	assert.Contains(t, sh(t, "ebbd pods"), "unlimited -> 128Mi")
	assert.Zero(t, status(t).Counters.Writes)
	assert.True(t, stock.heldBy(p.cgroup()) && stock.heldBy(bestEffort))
	assert.NotContains(t, sh(t, "kubectl get node lab -o yaml"), "bbd")
	assert.NotContains(t, node(t).Metadata.Annotations, report.TopologyAnnotation)

	reload(t, atFloor)
	expectFloor(t, p)
	reload(t, "mode = 'observe'\n"+atFloor)
	expectQuota(t, p, halfCPU.quota)
}

func TestObservesBesideKoordlet(t *testing.T) {
	begin(t, atFloor)
	p := start(t, halfCPUPod("batch", "pause"))
	expectFloor(t, p)
	sh(t, "cp /usr/local/bin/workload /opt/koordlet; systemd-run -q --collect -u impostor -p User=nobody /opt/koordlet pause")
	time.Sleep(6 * time.Second)
	assert.Equal(t, "enforce", status(t).Mode, "a process without privileges is no rival, whatever its name")

	sh(t, "systemctl stop impostor; systemd-run -q --collect -u rival /opt/koordlet pause")
	t.Cleanup(func() { _, _ = try("systemctl stop rival") })
	eventually(t, func(c *check) { assert.Equal(c, []health.Code{health.Rival}, problems(c)) })
	assert.Equal(t, "observe", status(t).Mode)
	// On v1 even its own quota would keep koordlet from setting a cap.
	expectQuota(t, p, unlimited)
	output, _ := try("ebbd doctor; echo not reached")
	assert.Regexp(t, `error +rival agents +koordlet runs`, output)
	sh(t, "systemctl stop rival")
	expectFloor(t, p)
}

func TestCredentialPluginRunsInsideTheUnit(t *testing.T) {
	sh(t, `cat >/opt/plugin <<-'END'
		#!/bin/sh
		set -e
		pki=/etc/kubernetes/pki
		echo "$KUBERNETES_EXEC_INFO" >/var/lib/kubelet/pki/plugin-cache
		jq -n --rawfile c $pki/kubelet.crt --rawfile k $pki/kubelet.key '{status: {clientCertificateData: $c, clientKeyData: $k}}'
		END
		chmod +x /opt/plugin
		jq '.users[0].user = {exec: {apiVersion: "client.authentication.k8s.io/v1", command: "/opt/plugin"}}' /etc/kubernetes/kubelet.conf >/opt/plugin.conf`)
	begin(t, noCap+"kubernetes.kubeconfig = '/opt/plugin.conf'")
	expectHalfCPU(t, start(t, halfCPUPod("batch", "pause")))
	assert.Contains(t, sh(t, "cat /var/lib/kubelet/pki/plugin-cache"), "ExecCredential")
}

func TestTopologyAnnotation(t *testing.T) {
	since := time.Now().Unix()
	begin(t, "report.topology = true")
	want := sh(t, `lscpu -p=cpu,core,socket,node | grep -v '#' | jq -Rsc '{detail: [split("\n")[:-1][] | split(",") | map(tonumber? // 0) | {id: .[0], core: .[1], socket: .[2], node: .[3]}]}'`)
	sh(t, "kubectl annotate --overwrite node lab other=kept")
	for _, change := range []string{"-", "=", "='{broken'", `='{"detail":[]}'`} {
		sh(t, "kubectl annotate --overwrite node lab %s%s", report.TopologyAnnotation, change)
		eventually(t, func(c *check) { assert.JSONEq(c, want, node(c).Metadata.Annotations[report.TopologyAnnotation]) })
	}
	respelled := " " + want
	sh(t, "kubectl annotate --overwrite node lab %s='%s'", report.TopologyAnnotation, respelled)
	time.Sleep(3 * time.Second)
	assert.Equal(t, respelled, node(t).Metadata.Annotations[report.TopologyAnnotation], "equal JSON is no change")
	assert.Equal(t, "kept", node(t).Metadata.Annotations["other"])
	assert.Empty(t, sh(t, "journalctl -q --since @%d _COMM=ebbd", since))
}

func TestWhatAFleetSees(t *testing.T) {
	begin(t, "report.condition = true\nmetrics.address = '127.0.0.1:9731'")
	job := start(t, halfCPUPod("batch", "pause")).container("main")
	for _, verb := range []string{"status", "pods", "explain", "explain batch", "topology", "doctor", "check", "config", "version"} {
		assert.True(t, json.Valid([]byte(sh(t, "ebbd %s --json", verb))), verb)
	}
	assert.Contains(t, sh(t, "timeout 3 ebbd status --watch || true"), "the last five minutes")
	sh(t, "test -s /usr/share/man/man8/ebbd-status.8.gz; test -s /usr/share/bash-completion/completions/ebbd")

	// Some series are there only while a disk has a cap.
	dir := mountVolume(t, slowDisk, "ext4")
	layFile(t, dir)
	stopReading := largeReads.start(t, job, dir)
	sh(t, "ebbd hold")
	eventually(t, func(c *check) {
		exposed := sh(c, "curl -sf http://127.0.0.1:9731/metrics")
		assert.Contains(c, exposed, `ebbd_pods{kind="batch"} 1`)
		for _, name := range regexp.MustCompile(`\bebbd_\w+`).FindAllString(sh(c, "cat /usr/share/ebbd/monitoring/*"), -1) {
			assert.Regexp(c, "\n"+name+"[ {]", exposed)
		}
	})
	sh(t, "ebbd resume")
	stopReading()

	expect := func(state, reason string) {
		t.Helper()
		eventually(t, func(c *check) {
			condition := node(c).Condition(report.ConditionType)
			assert.Equal(c, state, condition.Status)
			assert.Equal(c, reason, condition.Reason)
		})
	}
	expect("True", "Healthy")
	assert.Contains(t, node(t).Condition(report.ConditionType).Message, status(t).Version+" in enforce mode")
	writeConfig(t, "mode = 7")
	sh(t, "systemctl kill -s HUP ebbd")
	expect("False", "reload-rejected")
	sh(t, "systemctl stop ebbd")
	expect("Unknown", "Stopped")
	writeConfig(t, "")
	sh(t, "systemctl start ebbd")
	expect("", "")
}
