//go:build lab

package labtest

import (
	"fmt"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

// beginWithoutKubernetes gives a test a host with no sign of a kubelet. It returns the way to bring that back.
func beginWithoutKubernetes(t testing.TB, toml string) (addKubernetes func()) {
	begin(t, toml)
	addKubernetes = func() {
		sh(t, "[ ! -e /root/kubelet.conf ] || mv /root/kubelet.conf /etc/kubernetes/; systemctl start etcd kube-apiserver kubelet")
		awaitAPI(t)
		eventually(t, func(c *check) { assert.NotZero(c, bestEffort.Weight()) })
	}
	t.Cleanup(addKubernetes)
	sh(t, "systemctl stop ebbd; ebbd restore; systemctl stop kubelet kube-apiserver etcd; mv /etc/kubernetes/kubelet.conf /root/")
	sh(t, "systemctl stop kubepods.slice || true; find /sys/fs/cgroup -depth -type d -path '*/kubepods*' -delete; systemctl start ebbd")
	return addKubernetes
}

func cgroupOfUnit(t require.TestingT, unit string) standin.Cgroup {
	path := sh(t, "systemctl show -P ControlGroup %s", unit)
	require.NotEmpty(t, path)
	return systemdsCgroup(path)
}

// startUnit passes its arguments to systemd-run.
func startUnit(t testing.TB, unit, args string) standin.Cgroup {
	sh(t, "systemd-run -q --collect -u %s -p Type=exec %s", unit, args)
	t.Cleanup(func() { _, _ = try("systemctl stop %s", unit) }) // it may have gone
	return cgroupOfUnit(t, unit)
}

// startExec runs `ebbd exec`, and returns once the command is in its scope.
func startExec(t testing.TB, args ...string) (command *exec.Cmd, scope string) {
	command = exec.Command("ebbd", append([]string{"exec"}, args...)...)
	require.NoError(t, command.Start())
	eventually(t, func(c *check) { scope = sh(c, "grep -o -m1 'exec-.*scope' /proc/%d/cgroup", command.Process.Pid) })
	t.Cleanup(func() {
		_, _ = try("systemctl kill -s KILL %[1]s; systemctl stop %[1]s", scope) // it may have gone
		_ = command.Wait()
	})
	return command, scope
}

// millicoresOf goes by the processes' own clocks.
func millicoresOf(t testing.TB, group standin.Cgroup) float64 {
	pid := group.Processes()[0]
	before, began := cpuTime(t, pid), time.Now()
	time.Sleep(2 * time.Second)
	return 1000 * float64(cpuTime(t, pid)-before) / float64(time.Since(began))
}

func expectUnitAtFloor(t testing.TB, unit standin.Cgroup) {
	t.Helper()
	eventually(t, func(c *check) {
		require.EqualValues(c, floorMicros, unit.QuotaMicros())
		assert.Less(c, millicoresOf(t, unit), 300.0)
	})
}

func expectUnitFree(t testing.TB, unit standin.Cgroup) {
	t.Helper()
	eventually(t, func(c *check) {
		assert.EqualValues(c, unlimited, unit.QuotaMicros())
		assert.Equal(c, usualHostWeight(), unit.Weight())
		assert.Equal(c, usualPolicy, policiesIn(c, unit))
	})
}

func TestExecStandsInForItsCommand(t *testing.T) {
	begin(t, "")
	assert.Equal(t, "a b\n1000\nexit 7", sh(t, `echo 'a b' | ebbd exec sh -c 'cat; cat /proc/self/oom_score_adj; exit 7' || echo exit $?`))
	assert.Contains(t, sh(t, `systemd-run -q --pty --wait ebbd exec -- tty`), "/dev/pts/")
	assert.Empty(t, sh(t, "systemctl list-units --all --no-legend 'exec-*'"))

	command, _ := startExec(t, "sleep", "600")
	eventually(t, func(c *check) { assert.Equal(c, "sleep", sh(c, "cat /proc/%d/comm", command.Process.Pid)) })
	require.NoError(t, command.Process.Signal(syscall.SIGHUP))
	require.ErrorContains(t, command.Wait(), "hangup")

	for line, want := range map[string]string{
		"ebbd exec no-such-program":                                `no-such-program.* not found.*\nexit 127$`,
		"ebbd exec /etc/passwd":                                    `permission denied\nexit 126$`,
		"ebbd exec --memory 512 true":                              `(?s)--memory: "512" is not a size.*exit 2$`,
		"setpriv --reuid=nobody --clear-groups ebbd exec echo ran": `^ebbd: systemd did not start the scope; try sudo: .*\nexit 125$`,
	} {
		assert.Regexp(t, want, sh(t, "%s || echo exit $?", line))
	}
}

func TestBatchOnAHostWithoutKubernetes(t *testing.T) {
	addKubernetes := beginWithoutKubernetes(t, "batch.units = ['backup*.service']")
	_, scope := startExec(t, "--cpu", "1.5", "--memory", "200Mi", "--", "workload", "burn", "2")
	job := cgroupOfUnit(t, scope)
	eventually(t, func(c *check) {
		assert.Equal(c, idlePolicy, policiesIn(c, job))
		assert.Greater(c, int(status(c).CPU.Use.Batch), 700)
		assert.Equal(c, "bpf", status(c).Wait.Source)
	})
	assert.Regexp(t, scope+` +batch .* 200Mi`, sh(t, "ebbd pods"))
	assert.Contains(t, sh(t, "ebbd explain %s", scope), "Its own limits are 1500m and 200Mi")
	sh(t, "ebbd doctor")

	web := startUnit(t, "web.service", "workload serve 2 400 0.2 0 600")
	eventually(t, func(c *check) { assert.Positive(c, podFigures(c)[scope].Caused, "a service's waits behind it") })
	sh(t, "ebbd hold")
	expectUnitAtFloor(t, job)
	sh(t, "systemctl daemon-reload; systemctl restart ebbd")
	expectUnitAtFloor(t, job)
	expectUnitFree(t, web)
	time.Sleep(16 * time.Second) // until any problem with kubelet would have shown
	assert.Empty(t, problems(t))
	assert.Empty(t, sh(t, "journalctl -q _COMM=ebbd _SYSTEMD_INVOCATION_ID=$(systemctl show -P InvocationID ebbd)"))

	sh(t, "systemctl stop web.service")
	backup := startUnit(t, "backup-db.service", "workload burn 1")
	eventually(t, func(c *check) {
		assert.Equal(c, backup.WeightOf(2), backup.Weight())
		assert.InDelta(c, floorMicros, job.QuotaMicros()+backup.QuotaMicros(), 2000)
	})

	addKubernetes()
	pod := start(t, greedy("pod"))
	eventually(t, func(c *check) {
		require.Positive(c, pod.cgroup().QuotaMicros())
		assert.InDelta(c, floorMicros, job.QuotaMicros()+backup.QuotaMicros()+pod.cgroup().QuotaMicros(), 3000)
		assert.Empty(c, problems(c))
	})

	sh(t, "systemctl kill --kill-who=main -s KILL ebbd; systemctl stop ebbd; ebbd restore")
	expectUnitFree(t, backup)
	assert.EqualValues(t, 150_000, job.QuotaMicros())
	assert.EqualValues(t, 200*mib, job.MemoryBytes())
	assert.Equal(t, usualPolicy, policiesIn(t, job))
}

// systemd writes a new unit's limits just when ebbd would write its share.
func TestUnitsThatStartDuringAHoldKeepTheirOwnLimits(t *testing.T) {
	begin(t, "")
	startUnit(t, "first.service", "--slice=batch.slice workload pause")
	sh(t, "ebbd hold")
	var jobs []standin.Cgroup
	for i := range 40 {
		jobs = append(jobs, startUnit(t, fmt.Sprintf("job%d.service", i), "--slice=batch.slice -p CPUQuota=50% sleep 600"))
	}
	sh(t, "systemctl stop ebbd")
	for _, job := range jobs {
		assert.EqualValues(t, 50_000, job.QuotaMicros(), job.Path)
	}
}

func TestAUnitIsCappedWhileAHostsServiceWaitsForItsDisk(t *testing.T) {
	beginWithoutKubernetes(t, touchy()+"batch.units = ['backup.service']")
	dir := mountVolume(t, slowDisk, "ext4")
	layFile(t, dir)
	ask := startRedis(t, hostService(t), dir)
	for name, slice := range map[string]string{"job.service": "batch.slice", "backup.service": "system.slice"} {
		unit := startUnit(t, name, fmt.Sprintf("--slice=%s --working-directory=%s sh -c '%s'", slice, dir, directWrites.script))
		for began := time.Now(); unit.DiskCaps() == ""; ask(time.Second) {
			require.Less(t, time.Since(began), slow(45*time.Second), "%s has no cap", name)
		}
		sh(t, "ebbd hold")
		expectDiskFloor(t, unit)
		sh(t, "ebbd resume; systemctl stop ebbd")
		assert.Empty(t, unit.DiskCaps())
		sh(t, "systemctl stop %s; systemctl start ebbd", name)
	}
}

func TestUnitsAreStoppedWhenMemoryIsShort(t *testing.T) {
	since := time.Now().Unix()
	beginWithoutKubernetes(t, "memory.reserve_percent = 50")
	gentle, scope := startExec(t, "workload", "hog", "200", "50")
	stubborn := startUnit(t, "stubborn.service", "--slice=batch.slice -p Restart=always -E STUBBORN=1 workload hog 200 50")
	web := startUnit(t, "web.service", "-p Requires=stubborn.service workload hog 200 100")
	awaitUse(t, stubborn, 50)
	if emulated { // the native machine has too much memory for a bound to be near
		eventually(t, func(c *check) { assert.Positive(c, stubborn.MemoryBytes()) })
	}

	reload(t, "memory = {evict_above_percent = 1, evict_to_percent = 0}")
	require.NoError(t, gentle.Wait(), "it should have ended by itself, at SIGTERM")
	eventually(t, func(c *check) {
		assert.Regexp(c, "^(inactive|failed)$", sh(c, "systemctl is-active stubborn.service || true"))
	})
	assert.Equal(t, "active", sh(t, "systemctl is-active web.service || true"), "a service that requires it")
	assert.EqualValues(t, unlimited, web.MemoryBytes())
	assert.Contains(t, sh(t, "ebbd explain %s", scope), "Stopped it: the node's memory is")
	journal := sh(t, "journalctl -q --since @%d _COMM=ebbd", since)
	assert.Equal(t, 2, strings.Count(journal, ": stopped "), journal)
}

func TestNoServiceStopsWithABatchUnit(t *testing.T) {
	beginWithoutKubernetes(t, "")
	startUnit(t, "inner.service", "--slice=batch-team-deep.slice workload hog 200 50")
	tied := startUnit(t, "tied.service", "--slice=batch.slice workload hog 200 50")
	startUnit(t, "requires.service", "-p Requires=inner.service -p PartOf=inner.service workload pause")
	startUnit(t, "bound.service", "-p BindsTo=tied.service workload pause")
	awaitUse(t, tied, 50)

	reload(t, "memory = {evict_above_percent = 1, evict_to_percent = 0}")
	eventually(t, func(c *check) {
		assert.Regexp(c, "^(inactive|failed)\ninactive$", sh(c, "systemctl is-active inner.service batch-team.slice || true"))
		assert.Contains(c, sh(c, "ebbd explain tied"), "bound.service has BindsTo=tied.service")
	})
	assert.Equal(t, "active\nactive\nactive", sh(t, "systemctl is-active requires.service bound.service tied.service || true"))
}
