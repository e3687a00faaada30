package daemon_test

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
)

func TestWeightsGoWhenKubeletIsUpgradedToReadThemBack(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.start()
		job := r.add(policy.KindBatch, limitedSpec("job"))
		r.wait(time.Second)
		assert.True(t, job.Group().HasShares(1024))

		r.PatchNode(`{"status":{"nodeInfo":{"kubeletVersion":"v1.36.1-eks-4f2a1c"}}}`)
		r.wait(time.Second)
		assert.True(t, job.Group().HasShares(2))
		assert.True(t, job.Container().HasShares(1024), "kubelet does not read a container's cgroup")
		assert.EqualValues(t, 1000, job.Group().Quota())
	})
}

func TestAStopRightAfterAStartLiftsWhatADamagedRecordLacks(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.start()
		job := r.add(policy.KindBatch, limitedSpec("job"))
		r.hold()
		r.wait(time.Second)
		require.NoError(t, r.end(syscall.SIGUSR2))
		require.NoError(t, os.WriteFile(filepath.Join(r.options.RunDir, "undo.jsonl"), nil, 0o600))
		r.SetAPIDown(true)
		r.launch()
		time.AfterFunc(100*time.Millisecond, func() { r.SetAPIDown(false) })
		r.stop()
		assert.EqualValues(t, 1000, job.Group().Quota())
	})
}

func TestADamagedRecordIsRebuiltAndAHoldCanBeLifted(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		for _, mode := range []string{"enforce", "observe"} {
			r.start()
			job := r.add(policy.KindBatch, limitedSpec("job"))
			r.hold()
			r.wait(time.Second)
			require.EqualValues(t, 250, job.Group().Quota())
			r.resume()
			require.NoError(t, r.end(syscall.SIGUSR2))
			require.NoError(t, job.Group().Write(r.quotaFile(), "25000"))
			require.NoError(t, os.WriteFile(filepath.Join(r.options.RunDir, "undo.jsonl"), nil, 0o600))

			r.start("mode = '" + mode + "'")
			r.wait(3 * time.Second)
			assert.EqualValues(t, 1000, job.Group().Quota(), mode)
			assert.Empty(t, r.problems(), mode)
			job.Delete()
			r.stop()
		}
		assert.Equal(t, 2, r.log.count("rebuilt"))
	})
}
