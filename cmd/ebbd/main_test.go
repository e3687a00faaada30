package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/scripts/standin"
)

var binary string

func TestMain(m *testing.M) {
	dir, err := os.MkdirTemp("", "ebbd-test-")
	if err != nil {
		log.Fatal(err)
	}
	binary = dir + "/ebbd"
	if output, err := exec.Command("go", "build", "-o", binary, ".").CombinedOutput(); err != nil {
		log.Fatalf("%v\n%s", err, output)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

func TestNoKubernetesModule(t *testing.T) {
	packages, err := exec.Command("go", "list", "-deps", "-test", "-tags=lab", "../../...").Output()
	require.NoError(t, err)
	require.Contains(t, string(packages), "github.com/cilium/ebpf")
	assert.NotContains(t, string(packages), "k8s.io/", "one of them would multiply the binary's size and memory")
}

func TestExitCodes(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(dir+"/good.toml", nil, 0o600))
	require.NoError(t, os.WriteFile(dir+"/bad.toml", []byte("mod = 1"), 0o600))
	for _, test := range []struct {
		args           string
		code           int
		stdout, stderr string
	}{
		{args: "version", code: 0, stdout: "ebbd devel"},
		{args: "topology --json", code: 0, stdout: `{"cpus":[{"cpu":`},
		{args: "check --config DIR/good.toml", code: 0, stdout: "valid"},
		{args: "config --config DIR/good.toml", code: 0, stdout: `cpu.suppress = "adaptive"`},
		{args: "restore --config DIR/bad.toml", code: 0, stdout: "values: 0."},
		{args: "check --config DIR/bad.toml", code: 1, stderr: `did you mean "mode"?`},
		{args: "check --json --config DIR/bad.toml", code: 1, stdout: `"valid":false`},
		{args: "run --config DIR/bad.toml", code: 1, stderr: "bad.toml"},
		{args: "topology --sysfs DIR", code: 1, stderr: "cpu/online"},
		{args: "status", code: 1, stderr: "ebbd is not running"},
		{args: "stauts", code: 2, stderr: "status"},
		{args: "status extra", code: 2, stderr: "--help"},
		{args: "hold --for 30", code: 2, stderr: "missing unit"},
		{args: "restore --only=some", code: 2, stderr: "idle, suppression or all"},
	} {
		var stdout, stderr bytes.Buffer
		command := exec.Command(binary, strings.Fields(strings.ReplaceAll(test.args+" --run-dir DIR --state-dir DIR", "DIR", dir))...)
		command.Stdout = &stdout
		command.Stderr = &stderr
		_ = command.Run()
		assert.Equal(t, test.code, command.ProcessState.ExitCode(), test.args)
		assert.Contains(t, stdout.String(), test.stdout, test.args)
		assert.Contains(t, stderr.String(), test.stderr, test.args)
		assert.Equal(t, test.stdout == "", stdout.Len() == 0, test.args)
		assert.Equal(t, test.stderr == "", stderr.Len() == 0, test.args)
	}
}

// rig runs the real daemon on scratch cgroups.
type rig struct {
	*testing.T
	*standin.Node
	daemon *exec.Cmd
}

func newRig(t *testing.T, toml string) *rig {
	node, err := standin.New()
	if err != nil {
		t.Skip(err)
	}
	r := &rig{T: t, Node: node}
	t.Cleanup(func() {
		if r.daemon != nil {
			r.stop(syscall.SIGTERM)
		}
		require.NoError(t, node.Close())
	})
	require.NoError(t, node.Configure(toml))
	return r
}

func (r *rig) start(args ...string) {
	r.daemon = r.Ebbd(binary, append([]string{"run"}, args...)...)
	r.daemon.Stderr = r.Output()
	require.NoError(r, r.daemon.Start())
	r.expect("a first tick", func() bool { return !r.status().Ticked.IsZero() })
}

func (r *rig) stop(signal syscall.Signal) {
	require.NoError(r, r.daemon.Process.Signal(signal))
	err := r.daemon.Wait()
	if signal != syscall.SIGKILL {
		require.NoError(r, err)
	}
	r.daemon = nil
}

func (r *rig) status() control.Status {
	status, _ := control.Ask[control.Status](r.Dir+"/run", control.Request{Verb: "status"})
	return status
}

func (r *rig) run(args ...string) string {
	output, err := r.Ebbd(binary, args...).CombinedOutput()
	require.NoError(r, err, string(output))
	return string(output)
}

func (r *rig) add(name string, resources map[string]string) *standin.Pod {
	pod, err := r.AddPod(name, resources)
	require.NoError(r, err)
	return pod
}

func (r *rig) expect(what string, condition func() bool) {
	r.Helper()
	require.Eventually(r, condition, 30*time.Second, 5*time.Millisecond, what)
}

func (r *rig) expectQuota(group standin.Cgroup, micros int64) {
	r.Helper()
	r.expect(fmt.Sprint("a quota of ", micros), func() bool { return group.QuotaMicros() == micros })
}

func (r *rig) assertStockRoot() {
	r.Helper()
	assert.EqualValues(r, standin.Unlimited, r.BestEffort.QuotaMicros())
	assert.EqualValues(r, standin.Unlimited, r.BestEffort.MemoryBytes())
	assert.EqualValues(r, standin.Unlimited, r.BestEffort.SoftMemoryBytes())
	assert.Equal(r, r.Root.CPUs(), r.BestEffort.CPUs())
}

const (
	uncapped = "cpu.suppress = 'off'\n"
	atFloor  = "cpu = { suppress = 'quota', threshold_percent = 0 }\n"
)

func TestLimitsOutlastACrashWithNoPodList(t *testing.T) {
	r := newRig(t, atFloor)
	r.start()
	pod := r.add("job", standin.Batch(200, "64Mi"))
	large := r.add("large", standin.Batch(900, "64Mi"))
	r.expectQuota(pod.Container, 20_000)
	r.expect("the large pod's limits", func() bool { return large.Container.MemoryBytes() == 64<<20 })
	r.expectQuota(large.Cgroup, 25_000)
	r.assertStockRoot()

	r.SetDown(true)
	r.stop(syscall.SIGKILL)
	require.NoError(t, pod.Container.Write("cpu.cfs_quota_us", "cpu.max", "1000"))
	r.start()
	r.expectQuota(pod.Container, 20_000)
	r.expectQuota(large.Cgroup, 25_000)
	assert.Equal(t, "none", r.status().PodSource)

	r.stop(syscall.SIGKILL)
	r.run("restore", "--only=suppression")
	assert.EqualValues(t, 90_000, large.QuotaMicros())
	assert.EqualValues(t, 90_000, large.Container.QuotaMicros())
	assert.EqualValues(t, 64<<20, pod.Container.MemoryBytes())
	r.run("restore")
	assert.Equal(t, pod.WeightOf(2), pod.Weight())
	assert.EqualValues(t, standin.Unlimited, large.QuotaMicros())
	assert.EqualValues(t, standin.Unlimited, pod.Container.QuotaMicros())
	assert.EqualValues(t, standin.Unlimited, pod.Container.MemoryBytes())
	assert.NoFileExists(t, r.Dir+"/run/undo.jsonl")
}

func TestRestoreWithoutItsRecord(t *testing.T) {
	r := newRig(t, atFloor)
	inside := r.add("inside", standin.Batch(900, "64Mi"))
	resources := standin.Batch(900, "64Mi")
	resources["cpu"] = "1"
	outside := r.add("outside", resources)
	r.start()
	r.expect("limits", func() bool { return inside.MemoryBytes() == 64<<20 && outside.MemoryBytes() == 64<<20 })
	r.stop(syscall.SIGKILL)
	require.NoError(t, os.WriteFile(r.Dir+"/run/undo.jsonl", nil, 0o600))

	r.SetDown(true)
	output, err := r.Ebbd(binary, "restore").CombinedOutput()
	require.Error(t, err)
	assert.Contains(t, string(output), "run again with a pod list")
	assert.EqualValues(t, standin.Unlimited, inside.MemoryBytes())
	assert.EqualValues(t, 64<<20, outside.MemoryBytes())

	r.SetDown(false)
	r.run("restore")
	assert.EqualValues(t, standin.Unlimited, outside.Container.MemoryBytes())
	assert.EqualValues(t, standin.Unlimited, outside.MemoryBytes())
	r.SetDown(true)
	assert.Contains(t, r.run("restore"), "values: 0.")
}

func TestTheCapGoesBelowQuotasThatAnotherAgentLeft(t *testing.T) {
	r := newRig(t, atFloor)
	pod := r.add("job", standin.Batch(900, "64Mi"))
	require.NoError(t, errors.Join(pod.Write("cpu.cfs_quota_us", "cpu.max", "90000"), pod.Container.Write("cpu.cfs_quota_us", "cpu.max", "90000")))
	_ = pod.Container.Write("cpu.cfs_burst_us", "cpu.max.burst", "90000") // where the kernel has it
	r.SetDown(true)
	r.start()
	r.expectQuota(pod.Cgroup, 25_000)
	r.assertStockRoot()
	r.stop(syscall.SIGTERM)
	assert.EqualValues(t, 90_000, pod.Container.QuotaMicros())
}

func TestADryRunWritesNothing(t *testing.T) {
	r := newRig(t, atFloor)
	pod := r.add("job\x1b[2J\n", standin.Batch(200, "64Mi"))
	r.start("--dry-run")
	r.expect("a plan", func() bool { return r.status().CPU.Budget == 250 && r.status().PodSource == "kubelet" })
	assert.Contains(t, r.run("pods"), "default/job?[2J; ")
	assert.True(t, json.Valid([]byte(r.run("explain", "--json"))))
	r.assertStockRoot()
	assert.EqualValues(t, standin.Unlimited, pod.QuotaMicros())
	r.stop(syscall.SIGTERM)
	assert.EqualValues(t, standin.Unlimited, pod.MemoryBytes())
	assert.NoFileExists(t, r.Dir+"/run/undo.jsonl")
}

func TestWatchesGoWithTheirPods(t *testing.T) {
	r := newRig(t, "")
	watch, err := r.WatchSettings()
	require.NoError(t, errors.Join(err, r.Configure(uncapped+watch)))
	r.start()
	before := r.status().Counters.Watches
	for range 30 {
		pod := r.add("job", standin.Batch(200, "64Mi"))
		r.expectQuota(pod.Container, 20_000)
		require.NoError(t, r.RemovePod(pod))
	}
	r.expect("no watch left", func() bool { return r.status().Counters.Watches == before })
}

func TestAFightOverAFileIsPaced(t *testing.T) {
	r := newRig(t, uncapped)
	r.start()
	pod := r.add("job", standin.Batch(200, "64Mi"))
	r.expectQuota(pod.Container, 20_000)
	for began := time.Now(); time.Since(began) < 2*time.Second; time.Sleep(time.Millisecond) {
		require.NoError(t, pod.Container.Write("cpu.cfs_quota_us", "cpu.max", "1000"))
	}
	assert.Positive(t, r.status().Counters.Errors)
	r.expectQuota(pod.Container, 20_000)
}

func TestNestedGroupsMoveWithTheirContainer(t *testing.T) {
	r := newRig(t, "cpu = { suppress = 'cpuset', threshold_percent = 0 }")
	all := r.Root.CPUs()
	if r.Root.Mounts.V2 || !strings.ContainsAny(all, ",-") {
		t.Skip("needs cgroup v1 and two CPUs")
	}
	pod := r.add("job", standin.Batch(200, "64Mi"))
	nested := pod.Container.Child("container") // as crun makes
	require.NoError(t, nested.Create(false))
	r.start()
	r.expect("a narrower set", func() bool { return pod.Container.CPUs() != all })
	assert.Equal(t, all, pod.CPUs(), "a narrowed parent would fail the runtime's writes")
	r.assertStockRoot()
	r.stop(syscall.SIGTERM)
	assert.Equal(t, all, nested.CPUs())
}
