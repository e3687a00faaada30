package daemon_test

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestARestartUnderAHoldLiftsNothing(t *testing.T) {
	for name, apiDown := range map[string]bool{"with the API server": false, "without it": true} {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, r *rig) {
				r.service("web").Hold(anonymous(5 * gib))
				r.critical("cni").Burn(500)
				pods := []*simnode.Pod{r.batch("inside"), r.add(policy.KindBatch, outsideSpec("outside", 1000)), r.bestEffort("shell")}
				for _, pod := range pods {
					pod.Burn(flatOut)
				}
				r.start()
				r.hold()
				r.wait(settling)
				require.Less(t, pods[0].Group().MemoryLimit(), 3*gib)

				r.guard.onWrite(func(w write) { assert.False(t, r.guard.lifts(w), "%v", w) })
				r.SetAPIDown(apiDown)
				r.restart()
				rates := r.rates(settling, pods...)
				assert.InEpsilon(t, float64(floor), rates[0]+rates[1]+rates[2], 0.1)
			})
		})
	}
}

func TestAStopLiftsRestrictionsAndLeavesOwnLimits(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.service("web").Hold(anonymous(5 * gib))
		free := r.busyBatch("free")
		limited := r.add(policy.KindBatch, limitedSpec("limited"))
		limited.Burn(flatOut)
		r.start()
		r.hold()
		r.wait(settling)
		require.Less(t, free.Group().MemoryLimit(), 3*gib)
		require.Less(t, limited.Group().Quota(), floor)

		r.stop()
		assert.Equal(t, noQuota, free.Group().Quota())
		assert.Equal(t, noLimit, free.Group().MemoryLimit())
		assert.Equal(t, noLimit, free.Group().MemoryHigh())
		assert.Equal(t, 4, free.Container().CPUs().Len())
		assert.Equal(t, policy.OneCPU, limited.Group().Quota())
		assert.Equal(t, policy.OneCPU, limited.Container().Quota())
		assert.Equal(t, 512*mib, limited.Group().MemoryLimit())
	})
}

func TestAStoppedDaemonSaysSo(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.start()
		stopped := r.daemon
		r.stop()
		for _, verb := range []string{"status", "pods", "explain", "hold"} {
			_, err := stopped.Answer(control.Request{Verb: verb})
			assert.EqualError(t, err, "ebbd is stopping", verb)
		}
	})
}

// hangMemoryWrite starts a daemon under a hold, whose write of a pod's bound is stuck in the kernel for a while.
func (r *rig) hangMemoryWrite(length time.Duration) *simnode.Pod {
	r.t.Cleanup(func() { time.Sleep(length) }) // a bubble must outlast its goroutines
	job := r.busyBatch("job")
	job.Group().DelayWrites(r.memoryFile(), length)
	r.start()
	r.hold()
	r.service("web").Hold(anonymous(5 * gib))
	r.wait(time.Second)
	// Only lowering a limit has to reclaim.
	job.Group().DelayWrites(r.memoryFile(), 0)
	require.Equal(r.t, 1, r.status().Memory.Bounded)
	require.Equal(r.t, noLimit, job.Group().MemoryLimit())
	require.Equal(r.t, floor, job.Group().Quota())
	return job
}

func TestAStopGivesUpOnAWriteThatHangs(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.hangMemoryWrite(time.Hour)
		began := time.Now()
		assert.ErrorIs(t, r.end(syscall.SIGTERM), cgroupfs.ErrStillWriting)
		assert.LessOrEqual(t, time.Since(began), 5*time.Second)
		assert.Equal(t, noQuota, job.Group().Quota())
	})
}

func TestAStopWaitsForASlowWriteAndUndoesIt(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.hangMemoryWrite(5 * time.Second)
		// Without a pod list, the census that falls into the wait has the daemon configured again.
		r.SetAPIDown(true)
		r.wait(time.Second)
		r.stop()
		r.wait(settling)
		assert.Equal(t, noLimit, job.Group().MemoryLimit())
		assert.Equal(t, noQuota, job.Group().Quota())
	})
}

func TestAStopFinishesWhatAChangeOfModeBegan(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.hangMemoryWrite(3 * time.Second)
		r.reload(observe)
		r.stop()
		r.wait(settling)
		assert.Equal(t, noLimit, job.Group().MemoryLimit())
	})
}

func TestAReloadDoesNotWaitForAWriteThatHangs(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.hangMemoryWrite(time.Minute)
		began := time.Now()
		r.reload(observe)
		assert.Equal(t, "observe", r.status().Mode)
		assert.Zero(t, time.Since(began))
		assert.Equal(t, noQuota, job.Group().Quota())

		r.wait(time.Minute + 2*time.Second)
		assert.Equal(t, noLimit, job.Group().MemoryLimit())
	})
}

func TestTheTreesRemovalDoesNotWaitForAWriteThatHangs(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.hangMemoryWrite(time.Hour)
		r.RemoveTree()
		r.wait(time.Second)
		assert.Equal(t, "not found yet", r.status().Cgroups)
	})
}
