//go:build lab

package labtest

import (
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
)

const kubeletConfig = "/var/lib/kubelet/config.yaml"

// reconfigureKubelet edits kubelet's configuration and restarts it, and undoes that after the test.
func reconfigureKubelet(t testing.TB, sedScript string) {
	t.Helper()
	original, err := os.ReadFile(kubeletConfig)
	require.NoError(t, err)
	restart := func() {
		// The static CPU manager refuses a checkpoint that was made under other settings.
		sh(t, "systemctl stop kubelet; rm -f /var/lib/kubelet/cpu_manager_state; systemctl start kubelet")
		awaitKubelet(t)
	}
	t.Cleanup(func() {
		require.NoError(t, os.WriteFile(kubeletConfig, original, 0o644))
		restart()
	})
	output, err := exec.Command("sed", "-i", "-e", sedScript, kubeletConfig).CombinedOutput()
	require.NoError(t, err, "%s", output)
	restart()
}

func TestBatchKeepsOffReservedCPUs(t *testing.T) {
	begin(t, "")
	// The last CPU is the one that batch would be given first.
	reserved := cpus - 1
	reconfigureKubelet(t, fmt.Sprintf(`$a reservedSystemCPUs: "%d"`, reserved))
	job := start(t, greedy("job"))
	web := start(t, simplePod("web", nil, "pause").withRequest("100m"))
	expectOff := func(p *pod) {
		t.Helper()
		eventually(t, func(c *check) { assert.False(c, cpusOf(c, p.container("main")).Has(reserved)) })
	}
	expectOff(job)

	for _, mode := range []string{"cpuset", "quota", "off", "adaptive"} {
		reload(t, fmt.Sprintf("cpu.suppress = '%s'", mode))
		expectOff(start(t, halfCPUPod(mode, "pause")))
		expectOff(job)
	}
	assert.Equal(t, cpus, cpusOf(t, web.container("main")).Len())

	sh(t, "systemctl stop ebbd")
	assert.Equal(t, cpus, cpusOf(t, job.container("main")).Len())
}

func TestABadKubeletConfigurationIsNamed(t *testing.T) {
	begin(t, "")
	original, err := os.ReadFile(kubeletConfig)
	require.NoError(t, err)
	mend := func() { require.NoError(t, os.WriteFile(kubeletConfig, original, 0o644)) }
	t.Cleanup(mend)

	sh(t, "echo 'port: [' >>%s; systemctl reload ebbd", kubeletConfig)
	eventually(t, func(c *check) { assert.Contains(c, problems(c), health.KubeletConfig) })
	output, err := try("ebbd doctor")
	require.Error(t, err)
	assert.Contains(t, output, kubeletConfig)

	mend()
	eventually(t, func(c *check) { assert.NotContains(c, problems(c), health.KubeletConfig) })
}

func TestAZombieKubeletDoesNotMakeTheNodeStandalone(t *testing.T) {
	begin(t, "")
	// systemd reaps the real one at once. This one has its name from a link, and a parent that never waits.
	link := t.TempDir() + "/kubelet"
	require.NoError(t, os.Symlink("/bin/sleep", link))
	sh(t, "systemctl stop kubelet; systemd-run -q --collect -u zombie bash -c 'exec -a sleep %s 0.1 & exec sleep 600'", link)
	t.Cleanup(func() { sh(t, "systemctl stop zombie") })
	eventually(t, func(c *check) { sh(c, "grep -qs '(kubelet) Z' /proc/[0-9]*/stat") })
	time.Sleep(6 * time.Second) // for a census

	sh(t, "kubectl annotate node lab ebbd/order=hold")
	eventually(t, func(c *check) { assert.True(c, status(c).Orders.Hold, "ebbd should still follow its Node") })
	output, _ := try("ebbd doctor")
	assert.Contains(t, output, "answers for Node lab")
}

// No kernel in the lab is old enough to count BPF against this limit.
func TestTheUnitMayLockMemory(t *testing.T) {
	assert.Equal(t, "infinity", sh(t, "systemctl show -P LimitMEMLOCK ebbd"))
}
