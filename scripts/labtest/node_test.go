//go:build lab

package labtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/scripts/standin"
)

var (
	admin                = kube.NewClient(kube.Endpoints{Kubeconfig: "/etc/kubernetes/admin.conf"})
	emulated             = os.Getenv("LAB_MODE") == "vm"
	podsRoot, bestEffort standin.Cgroup
)

func TestMain(m *testing.M) {
	// These tests stop kubelet and kill processes by name.
	if _, err := os.Stat("/usr/local/bin/lab-ready"); err != nil {
		log.Fatal("this is not the lab node: use `make e2e`")
	}
	mounts, err := cgroupfs.FindMounts()
	if err != nil {
		log.Fatal(err)
	}
	podsRoot = standin.Cgroup{Mounts: mounts, Path: "/kubepods.slice"}
	bestEffort = podsRoot.Child("kubepods-besteffort.slice")
	if bestEffort.Weight() == 0 {
		podsRoot.Path = "/kubepods"
		bestEffort.Path = "/kubepods/besteffort"
	}
	if output, err := exec.Command("dpkg", "-i", "/root/ebbd.deb").CombinedOutput(); err != nil {
		log.Fatalf("dpkg -i: %v\n%s", err, output)
	}
	m.Run()
}

func systemdDriver() bool { return strings.HasSuffix(podsRoot.Path, ".slice") }

// byVersion chooses by the node's cgroup version.
func byVersion[T any](v1, v2 T) T {
	if podsRoot.Mounts.V2 {
		return v2
	}
	return v1
}

// slow stretches a time for the emulated machine.
func slow(native time.Duration) time.Duration {
	if emulated {
		return 4 * native
	}
	return native
}

func setting(name string, otherwise int) int {
	value, _ := strconv.Atoi(os.Getenv(name))
	return cmp.Or(value, otherwise)
}

func try(format string, args ...any) (string, error) {
	output, err := exec.Command("bash", "-o", "pipefail", "-ec", fmt.Sprintf(format, args...)).CombinedOutput()
	return strings.TrimSpace(string(output)), err
}

func sh(t require.TestingT, format string, args ...any) string {
	output, err := try(format, args...)
	require.NoError(t, err, "%s\n%s", fmt.Sprintf(format, args...), output)
	return output
}

// figure runs a command that prints a number.
func figure(t require.TestingT, format string, args ...any) float64 {
	value, err := strconv.ParseFloat(sh(t, format, args...), 64)
	require.NoError(t, err)
	return value
}

type check = assert.CollectT

// eventually is patient: how quickly something happens is for the benchmarks to say.
func eventually(t testing.TB, condition func(*check)) {
	t.Helper()
	within(t, slow(45*time.Second), condition)
}

func within(t testing.TB, patience time.Duration, condition func(*check)) {
	t.Helper()
	require.EventuallyWithT(t, condition, patience, slow(50*time.Millisecond))
}

func status(t require.TestingT) control.Status { return statusIn(t, control.DefaultRunDir) }

func statusIn(t require.TestingT, runDir string) control.Status {
	status, err := control.Ask[control.Status](runDir, control.Request{Verb: "status"})
	require.NoError(t, err)
	return status
}

func problems(t require.TestingT) (codes []health.Code) {
	for _, problem := range status(t).Problems {
		codes = append(codes, problem.Code)
	}
	return codes
}

func writeConfig(t testing.TB, toml string) {
	require.NoError(t, os.WriteFile("/etc/ebbd/conf.d/test.toml", []byte(toml), 0o644))
}

// reload changes the running daemon's settings.
func reload(t testing.TB, toml string) {
	writeConfig(t, toml)
	sh(t, "systemctl reload ebbd")
}

// begin gives a test a node with no pods and a new daemon with the given settings, and leaves it so.
func begin(t testing.TB, toml string) {
	t.Helper()
	writeConfig(t, toml)
	sh(t, "systemctl stop ebbd; rm -f /var/lib/ebbd/{state,decisions}.json /run/ebbd/peaks.json; systemctl start ebbd")
	started := time.Now()
	t.Cleanup(func() {
		if t.Failed() {
			output, _ := try("ebbd status || true; ebbd pods || true; ebbd explain || true; journalctl -u ebbd --since @%d | tail -30; kubectl get pods", started.Unix())
			t.Log("\n" + output)
		}
		sh(t, "systemctl start etcd kube-apiserver kubelet; systemctl stop kube-scheduler kube-controller-manager ebbd")
		awaitAPI(t)
		removeAllPods(t)
		sh(t, "ebbd restore")
		resetNode(t)
	})
	eventually(t, func(c *check) { assert.NotEqual(c, "none", status(c).PodSource) })
}

// resetNode leaves the Node as lab-ready does, without the cost of kubectl.
func resetNode(t testing.TB) {
	const room = `{"kubernetes.io/batch-cpu":"1000000","kubernetes.io/batch-memory":"1Ti"}`
	patch(t, "/api/v1/nodes/lab", `{"metadata":{"annotations":{"ebbd/order":null}}}`)
	patch(t, "/api/v1/nodes/lab/status", `{"status":{"capacity":`+room+`,"allocatable":`+room+`}}`)
	eventually(t, func(c *check) { assert.Equal(c, "True", node(c).Condition("Ready").Status) })
}

// runOnStandIn runs the installed binary on scratch cgroups, with a stand-in for the API server.
func runOnStandIn(t testing.TB, toml string) (node *standin.Node, pid int) {
	return runOnStandInOf(t, 34, toml)
}

// runOnStandInOf does that for Kubernetes 1.MINOR.
func runOnStandInOf(t testing.TB, minor int, toml string) (node *standin.Node, pid int) {
	sh(t, "systemctl stop ebbd")
	node, err := standin.New()
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, node.Close()) })
	node.SetRelease(minor)
	watch, err := node.WatchSettings()
	require.NoError(t, err)
	require.NoError(t, node.Configure(watch+toml))
	daemon := node.Ebbd("ebbd", "run")
	require.NoError(t, daemon.Start())
	t.Cleanup(func() {
		require.NoError(t, daemon.Process.Signal(syscall.SIGTERM))
		_ = daemon.Wait()
	})
	return node, daemon.Process.Pid
}

func awaitAPI(t testing.TB) {
	eventually(t, func(c *check) { assert.NoError(c, admin.Send(background, "GET", "/readyz", "", nil, nil)) })
}

func awaitKubelet(t testing.TB) {
	eventually(t, func(c *check) { assert.Equal(c, "ok", sh(c, "curl -s http://127.0.0.1:10248/healthz")) })
}

func mainPID(t require.TestingT, unit string) int {
	pid, err := strconv.Atoi(sh(t, "systemctl show -P MainPID %s", unit))
	require.NoError(t, err)
	return pid
}

func node(t require.TestingT) *kube.Node { return get[kube.Node](t, "/api/v1/nodes/lab") }

func get[T any](t require.TestingT, path string) *T {
	var result T
	require.NoError(t, admin.Send(background, "GET", path, "", nil, &result))
	return &result
}

func patch(t require.TestingT, path, body string) {
	require.NoError(t, admin.Send(background, "PATCH", path, kube.MergePatch, json.RawMessage(body), nil))
}

// apply creates objects from a file or from text, and deletes them after the test.
func apply(t testing.TB, manifest string) {
	if !strings.HasPrefix(manifest, "/") {
		file := t.TempDir() + "/manifest.yaml"
		require.NoError(t, os.WriteFile(file, []byte(manifest), 0o600))
		manifest = file
	}
	sh(t, "kubectl apply -f %s", manifest)
	t.Cleanup(func() {
		sh(t, "systemctl start kube-apiserver")
		awaitAPI(t)
		sh(t, "kubectl delete --ignore-not-found --wait=false -f %s", manifest)
	})
}

// hostBurner starts a service outside Kubernetes, and returns the way to stop it.
func hostBurner(t testing.TB, threads int) (stop func()) {
	sh(t, "systemd-run -q --collect -u host-burner workload burn %d", threads)
	stop = func() { _, _ = try("systemctl stop host-burner") }
	t.Cleanup(stop)
	return stop
}

// hostService returns the cgroup of a new, idle service in system.slice.
func hostService(t testing.TB) standin.Cgroup {
	// With the usual type, the command can return before the unit's process is in all of its cgroups.
	sh(t, "systemd-run -q --collect -u host-service -p Type=exec -p Delegate=yes workload pause")
	t.Cleanup(func() { sh(t, "systemctl stop host-service") })
	return systemdsCgroup("/system.slice/host-service.service")
}

func systemdsCgroup(path string) standin.Cgroup {
	group := standin.Cgroup{Mounts: podsRoot.Mounts, Path: path}
	// On v1 systemd manages neither cpuset nor a cpuacct that is mounted by itself.
	group.Mounts.Dirs[2] = group.Mounts.Dirs[0]
	group.Mounts.Dirs[3] = group.Mounts.Dirs[0]
	return group
}
