package daemon_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
)

// blockWrites puts a file in a directory's place, which stops even root.
func (r *rig) blockWrites(dir string) (unblock func()) {
	require.NoError(r.t, os.RemoveAll(dir))
	require.NoError(r.t, os.WriteFile(dir, nil, 0o600))
	return func() { require.NoError(r.t, os.Remove(dir)) }
}

func TestWhatCouldNotBeSavedIsSavedLater(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		unblock := r.blockWrites(r.options.StateDir)
		r.start()
		assert.Contains(t, r.order(control.Request{Verb: "hold"}).Unsaved, "not a directory")
		r.wait(time.Minute)
		assert.Equal(t, floor, job.Group().Quota())
		assert.Equal(t, []health.Code{health.StateUnsaved}, r.problems())

		unblock()
		r.wait(5 * time.Second)
		assert.Empty(t, r.problems())
		assert.FileExists(t, filepath.Join(r.options.StateDir, "last-good.toml"))
		r.restart()
		assert.Equal(t, control.Orders{Hold: true}, r.status().Orders)
	})
}

func TestAnUnsavedOrderHasALastTryAtTheExit(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.start()
		unblock := r.blockWrites(r.options.StateDir)
		r.hold()
		r.wait(0)
		unblock()
		r.restart()
		assert.True(t, r.status().Orders.Hold)
	})
}

func TestAResumeNeedsNoDisk(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start()
		assert.Empty(t, r.order(control.Request{Verb: "hold"}).Unsaved)
		r.wait(settling)
		r.blockWrites(r.options.StateDir)
		assert.NotEmpty(t, r.order(control.Request{Verb: "resume"}).Unsaved)
		r.wait(settling)
		assert.Equal(t, noQuota, job.Group().Quota())
		r.stop()
	})
}
