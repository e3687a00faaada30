//go:build lab

package labtest

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/state"
)

// onFullDisk starts the daemon again with a directory on a small file system that has no room left.
func onFullDisk(t *testing.T, dir string) {
	sh(t, "systemctl stop ebbd; mount -t tmpfs -o size=64k,mode=700 tmpfs %s", dir)
	t.Cleanup(func() { sh(t, "systemctl stop ebbd; umount %s", dir) })
	fill(t, dir)
	sh(t, "systemctl start ebbd")
}

func fill(t *testing.T, dir string) {
	output, _ := try("cat /dev/zero >>%s/filler", dir)
	require.Contains(t, output, "No space left")
}

func TestOrdersOnAFullDisk(t *testing.T) {
	begin(t, "")
	onFullDisk(t, state.DefaultDir)
	output, err := try("ebbd hold")
	require.Error(t, err, output)
	assert.Contains(t, output, "no space left")
	assert.True(t, status(t).Orders.Hold)
	assert.Contains(t, problems(t), health.StateUnsaved)

	require.NoError(t, os.Remove(state.DefaultDir+"/filler"))
	eventually(t, func(c *check) { assert.Empty(c, problems(c)) })
	assert.FileExists(t, state.DefaultDir+"/last-good.toml")
	sh(t, "systemctl restart ebbd")
	assert.True(t, status(t).Orders.Hold)

	fill(t, state.DefaultDir)
	sh(t, "ebbd resume; systemctl restart ebbd")
	assert.Zero(t, status(t).Orders)
}

func TestTheDaemonAnswersWithAFullRunDirectory(t *testing.T) {
	begin(t, "")
	onFullDisk(t, control.DefaultRunDir)
	sh(t, "ebbd hold; systemctl restart ebbd")
	assert.True(t, status(t).Orders.Hold)
	sh(t, "ebbd resume; systemctl stop ebbd")
	assert.Equal(t, "success", sh(t, "systemctl show -P Result ebbd"))

	sh(t, "SERVICE_RESULT=signal ebbd after-stop")
	assert.FileExists(t, control.DefaultRunDir+"/closed")
}
