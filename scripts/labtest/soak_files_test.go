//go:build lab

package labtest

import (
	"fmt"
	"os"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/state"
)

// mountSmallDisks gives ebbd's directories file systems of their own, which a fault can fill.
func (s *soak) mountSmallDisks() (unmount func()) {
	dirs := control.DefaultRunDir + " " + state.DefaultDir
	sh(s, "systemctl stop ebbd; ebbd restore; for dir in %s; do mount -t tmpfs -o size=1m,mode=700 tmpfs $dir; done; systemctl start ebbd", dirs)
	unmount = func() { _, _ = try("systemctl stop ebbd; umount %s", dirs) }
	s.Cleanup(unmount)
	return unmount
}

// fileFaults are those of ebbd's own files, and of kubelet's configuration.
func (s *soak) fileFaults() []fault {
	original, err := os.ReadFile(kubeletConfig)
	require.NoError(s, err)
	mendKubelet := func() { require.NoError(s, os.WriteFile(kubeletConfig, original, 0o644)) }
	s.Cleanup(func() {
		mendKubelet()
		sh(s, "systemctl restart kubelet")
	})
	return []fault{
		{name: "fill the run directory", weight: 3, inject: func() {
			fill(s.T, control.DefaultRunDir)
			sh(s, "systemctl daemon-reload")
			s.expectRecovery("a reload with a full run directory")
			sh(s, "rm %s/filler", control.DefaultRunDir)
		}},
		{name: "damage the undo record", weight: 3, replaces: true, inject: func() {
			pid := mainPID(s, "ebbd")
			sh(s, "kill -STOP %d; truncate -s %d %s", pid, s.random.IntN(100), undoRecord)
			require.NoError(s, syscall.Kill(pid, syscall.SIGKILL))
		}},
		{name: "order on a full disk", weight: 2, replaces: true, inject: func() {
			fill(s.T, state.DefaultDir)
			sh(s, "ebbd hold || true; rm %s/filler", state.DefaultDir)
			eventually(s, func(c *check) { assert.NotContains(c, problems(c), health.StateUnsaved) })
			sh(s, "systemctl restart ebbd")
			assert.True(s, status(s).Orders.Hold, "the hold was lost")
			sh(s, "ebbd resume")
		}},
		{name: "spoil kubelet's configuration", weight: 2, inject: func() {
			sh(s, "echo 'port: [' >>%s; systemctl reload ebbd", kubeletConfig)
			eventually(s, func(c *check) { assert.Contains(c, problems(c), health.KubeletConfig) })
			mendKubelet()
		}},
		{name: "change kubelet's quota period", weight: 2, inject: func() {
			mendKubelet()
			period := time.Duration(50*(1+s.random.IntN(2))) * time.Millisecond
			sh(s, `sed -i 's/^featureGates:/%s/' %s; systemctl reset-failed kubelet; systemctl restart kubelet; systemctl reload ebbd`,
				fmt.Sprintf(`cpuCFSQuotaPeriod: %v\n&\n  CustomCPUCFSQuotaPeriod: true`, period), kubeletConfig)
		}},
	}
}
