package cgroupfs_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestALowerBoundTakesOnlyCache(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		pod.Hold(simnode.Memory{Anonymous: 200 * policy.MiB, ActiveCache: 700 * policy.MiB})
		r.restrict(pod, boundAt(300*policy.MiB))
		assert.Equal(r, simnode.Memory{Anonymous: 200 * policy.MiB, ActiveCache: 100 * policy.MiB}, pod.Held())
	})
}

func TestABoundBelowWhatAPodHoldsWaits(t *testing.T) {
	const size = 600 * policy.MiB
	onEveryNode(t, func(r *rig) {
		r.enforce()
		for _, held := range []simnode.Memory{{Anonymous: size}, {Tmpfs: size}, {Kernel: size}} {
			pod := r.addBatch()
			pod.Hold(held)
			r.restrict(pod, boundAt(512*policy.MiB))
			r.pass(10 * time.Second)
			assert.Equal(r, held, pod.Held())
			assert.Equal(r, policy.GiB, pod.Group().MemoryLimit())
			require.Len(r, r.tree.Failures(), 1)
			assert.ErrorIs(r, r.tree.Failures()[0].Err, cgroupfs.ErrOverLimit)

			pod.Hold(simnode.Memory{})
			r.pass(time.Second)
			assert.Equal(r, 512*policy.MiB, pod.Group().MemoryLimit())
			assert.Empty(r, r.tree.Failures())
		}
		r.assertNoErrors()
	})
}

func TestABoundStandsInForALimitThatAPodHasPassed(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.open()
		pod := r.addBatch()
		pod.Hold(simnode.Memory{Anonymous: 1500 * policy.MiB})
		r.tree.Enforce(false)
		r.restrict(pod, boundAt(2*policy.GiB))
		r.pass(2 * time.Second)
		assert.Equal(r, 2*policy.GiB, pod.Group().MemoryLimit())
		require.NotEmpty(r, r.tree.Failures())

		pod.Hold(simnode.Memory{})
		r.pass(2 * time.Second)
		assert.Equal(r, policy.GiB, pod.Group().MemoryLimit())
		assert.Zero(r, pod.Kills())
	})
}

func TestV1sRefusalCountsAsOverLimit(t *testing.T) {
	onV1(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		pod.Group().FailWrites(r.memoryFile(), unix.EBUSY)
		r.restrict(pod, boundAt(512*policy.MiB))
		r.pass(time.Second)
		require.Len(r, r.tree.Failures(), 1)
		assert.ErrorIs(r, r.tree.Failures()[0].Err, cgroupfs.ErrOverLimit)
	})
}

// hangingBound starts a write that takes a minute.
func (r *rig) hangingBound(pod *simnode.Pod, restriction policy.Restriction) {
	pod.Group().DelayWrites(r.memoryFile(), time.Minute)
	r.restrict(pod, restriction)
	pod.Group().DelayWrites(r.memoryFile(), 0)
}

func TestAHangingWriteHoldsUpOnlyItsOwnFile(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		began := time.Now()
		r.hangingBound(pod, boundAt(700*policy.MiB))
		r.restrict(pod, everything())
		assert.Zero(r, time.Since(began))
		assert.EqualValues(r, 250, pod.Group().Quota())
		assert.Equal(r, policy.GiB, pod.Group().MemoryLimit())

		r.pass(time.Minute)
		assert.Equal(r, everything().Bound.Hard, pod.Group().MemoryLimit())
	})
}

func TestReleaseDoesNotWaitForAHangingWrite(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		began := time.Now()
		r.hangingBound(pod, everything())
		require.ErrorIs(r, r.tree.Release(), cgroupfs.ErrStillWriting)
		assert.Zero(r, time.Since(began))
		assert.Equal(r, policy.OneCPU, pod.Group().Quota())
		assert.True(r, r.tree.Suppressing())

		r.pass(time.Minute)
		require.NoError(r, r.tree.Release())
		r.assertOwnLimits(pod)
	})
}

func TestCloseDoesNotWaitForAHangingWrite(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		began := time.Now()
		r.hangingBound(pod, boundAt(512*policy.MiB))
		r.close()
		assert.Zero(r, time.Since(began))

		time.Sleep(time.Minute)
		r.settle()
		assert.Equal(r, 512*policy.MiB, pod.Group().MemoryLimit())
		r.restore(cgroupfs.RestoreSuppression)
		r.assertOwnLimits(pod)
	})
}

func TestAPodCanGoDuringAWrite(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.hangingBound(pod, boundAt(512*policy.MiB))
		pod.Delete()
		r.pass(time.Minute)
		r.assertNoErrors()
		assert.NoError(r, r.tree.Release())
	})
}
