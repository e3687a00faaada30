//go:build lab

package labtest

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
)

const undoRecord = control.DefaultRunDir + "/undo.jsonl"

// snapshot describes all that ebbd may write in some pods.
func snapshot(pods map[string]*pod) map[string]string {
	values := map[string]string{}
	for name, p := range pods {
		values[name] = fmt.Sprint(p.cgroup().Weight(), p.container("main").Weight(), restrictionsOver(p.container("main")))
	}
	return values
}

// startUnmanaged starts one pod of each kind that ebbd writes to, and returns them with kubelet's values.
func startUnmanaged(t *testing.T) (pods map[string]*pod, kubelets map[string]string) {
	sh(t, "systemctl stop ebbd")
	native := simplePod("native", stringMap{"cpu": "600m", "memory": "256Mi"}, "pause").meta("labels", stringMap{"ebbd/batch": "true"})
	pods = startAll(t, halfCPUPod("inside", "pause"), native, simplePod("plain", nil, "pause"))
	return pods, snapshot(pods)
}

func expectHeld(t *testing.T, pods map[string]*pod) {
	t.Helper()
	eventually(t, func(c *check) {
		for name, p := range pods {
			assert.InDelta(c, floorMicros, quotaOver(p.container("main")), floorMicros-leastMicros, name)
		}
	})
}

func expectNotHeld(t *testing.T, pods map[string]*pod) {
	t.Helper()
	expectHalfCPU(t, pods["inside"])
	eventually(t, func(c *check) {
		assert.EqualValues(c, 60_000, quotaOver(pods["native"].container("main")))
		assert.Empty(c, restrictionsOver(pods["plain"].container("main")))
	})
}

func TestALostUndoRecordIsRebuilt(t *testing.T) {
	begin(t, "cpu.suppress = 'quota'\ncpu.threshold_percent = 100\n")
	pods, kubelets := startUnmanaged(t)
	crashHeld := func(lose string) {
		sh(t, "systemctl start ebbd; ebbd hold")
		expectHeld(t, pods)
		// Unlike a stop, this lifts nothing, and unlike a kill it brings no new process.
		sh(t, "systemctl kill --kill-who=main -s USR2 ebbd; while systemctl -q is-active ebbd; do sleep 0.1; done; systemctl stop ebbd")
		sh(t, "%s %s; rm /var/lib/ebbd/state.json", lose, undoRecord)
	}

	crashHeld("truncate -s 0")
	writeConfig(t, noCap)
	sh(t, "systemctl start ebbd")
	expectNotHeld(t, pods)
	assert.Empty(t, problems(t))

	writeConfig(t, "")
	for _, lose := range []string{"truncate -s 20", "rm"} {
		crashHeld(lose)
		sh(t, "ebbd restore")
		assert.Equal(t, kubelets, snapshot(pods), lose)
	}
}

func TestAFullRunDirectoryHoldsNothingUp(t *testing.T) {
	begin(t, "")
	pods, kubelets := startUnmanaged(t)
	sh(t, "ebbd restore")
	onFullDisk(t, control.DefaultRunDir)
	sh(t, "ebbd hold; systemctl daemon-reload")
	expectHeld(t, pods)
	late := start(t, halfCPUPod("late", "pause"))
	eventually(t, func(c *check) { assert.True(c, hasHalfCPU(late.container("main"))) })
	eventually(t, func(c *check) { assert.Contains(c, problems(c), health.StateUnsaved) })
	assert.NotContains(t, problems(t), health.WriteFailing)

	sh(t, "systemctl restart ebbd")
	expectHeld(t, pods)
	sh(t, "systemctl stop ebbd")
	assert.Equal(t, "success", sh(t, "systemctl show -P Result ebbd"))
	expectNotHeld(t, pods)
	sh(t, "ebbd restore")
	assert.Equal(t, kubelets, snapshot(pods))

	sh(t, "systemctl start ebbd")
	require.NoError(t, os.Remove(control.DefaultRunDir+"/filler"))
	eventually(t, func(c *check) {
		assert.NotContains(c, problems(c), health.StateUnsaved)
		assert.FileExists(c, undoRecord)
	})
}
