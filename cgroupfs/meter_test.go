package cgroupfs_test

import (
	"io/fs"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func (r *rig) dirOf(pod *simnode.Pod) cgroupfs.Dir {
	for _, change := range r.reported(cgroupfs.PodAdded) {
		if change.Pod.UID == pod.UID() {
			return change.Pod.Dir
		}
	}
	r.Fatal("the pod has not been reported")
	return cgroupfs.Dir{}
}

func (r *rig) events(meter *cgroupfs.Meter) cgroupfs.MemoryEvents {
	events, err := meter.MemoryEvents()
	require.NoError(r, err)
	return events
}

func TestAMeterReadsUntilItsGroupGoes(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		meter := r.tree.Meter(r.dirOf(pod))
		defer meter.Close()
		pod.Burn(500)
		pod.Hold(simnode.Memory{Anonymous: policy.MiB, InactiveCache: 2 * policy.MiB})
		time.Sleep(2 * time.Second)

		used, err := meter.CPUTime()
		require.NoError(r, err)
		assert.Equal(r, time.Second, used)
		total, err := meter.MemoryTotal()
		require.NoError(r, err)
		assert.Equal(r, 3*policy.MiB, total)

		pod.Delete()
		_, err = meter.CPUTime()
		require.ErrorIs(r, err, unix.ENODEV)
		_, err = meter.CPUTime()
		assert.ErrorIs(r, err, fs.ErrNotExist, "it should have tried to open the file again")
	})
}

func TestKillsAtABoundAreCounted(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		meter := r.tree.Meter(r.dirOf(pod))
		defer meter.Close()
		r.restrict(pod, everything())
		assert.Zero(r, r.events(meter))

		pod.Hold(simnode.Memory{Anonymous: 300 * policy.MiB})
		assert.Equal(r, r.v2, r.events(meter).Stalls > 0)
		pod.Hold(simnode.Memory{Anonymous: 600 * policy.MiB})
		assert.EqualValues(r, 1, r.events(meter).Kills)
		assert.Zero(r, r.events(meter).ContainerKills)

		if !r.v2 {
			pod.Delete()
			assert.EqualValues(r, 1, r.events(meter).Kills, "a removal is no kill")
		}
	})
}

func TestKillsAtOtherLimitsAreNotThePods(t *testing.T) {
	for name, v2 := range map[string]bool{"v1": false, "v2": true} {
		onNode(t, name, simnode.Options{V2: v2, PodsLimit: 2 * policy.GiB}, func(r *rig) {
			r.open()
			pod := r.node.AddPod(simnode.PodSpec{})
			meter := r.tree.Meter(r.dirOf(pod))
			defer meter.Close()
			assert.Zero(r, r.events(meter))

			pod.Hold(simnode.Memory{Anonymous: 3 * policy.GiB})
			require.Equal(r, 1, pod.Kills())
			assert.Zero(r, r.events(meter), "that was the pods root's limit")

			r.write(pod.Container(), r.memoryFile(), "1048576")
			pod.Hold(simnode.Memory{Anonymous: policy.GiB})
			assert.Zero(r, r.events(meter).Kills)
			assert.EqualValues(r, 1, r.events(meter).ContainerKills)

			if !r.v2 {
				pod.Delete()
				for range 3 {
					assert.Equal(r, cgroupfs.MemoryEvents{ContainerKills: 1}, r.events(meter), "a removal is no kill")
					r.pass(3 * time.Second)
				}
			}
		})
	}
}

func TestADirReadsUseByKind(t *testing.T) {
	const m = policy.MiB
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.node.AddPod(simnode.PodSpec{})
		r.restrict(pod, share(policy.OneCPU))
		dir := r.dirOf(pod)
		pod.Burn(2 * policy.OneCPU)
		pod.Hold(simnode.Memory{Anonymous: m, Tmpfs: 2 * m, Kernel: 4 * m, ActiveCache: 8 * m, InactiveCache: 16 * m})
		time.Sleep(time.Second)

		use, err := dir.Memory()
		require.NoError(r, err)
		assert.Equal(r, policy.MemoryUse{Total: 31 * m, Anonymous: 3 * m, ActiveCache: 8 * m, InactiveCache: 16 * m}, use)
		meter := r.tree.Meter(dir)
		defer meter.Close()
		used, err := meter.CPUTime()
		require.NoError(r, err)
		assert.Equal(r, time.Second, used)
		periods, throttled, err := dir.Throttling()
		require.NoError(r, err)
		assert.EqualValues(r, 10, periods)
		assert.EqualValues(r, 10, throttled)
		assert.Equal(r, allCPUs, dir.EffectiveCPUs().String())

		pod.Delete()
		_, err = dir.Memory()
		assert.ErrorIs(r, err, fs.ErrNotExist)
	})
}

func TestServicePressureNeedsV2(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.node.Burstable().SetCPUPressure(0.25)
		r.node.BestEffort().SetCPUPressure(1)
		time.Sleep(4 * time.Second)
		waited, available := r.layout().ServicePressure("cpu")
		assert.Equal(r, r.v2, available)
		assert.Equal(r, r.byVersion("0s", "1s"), waited.String())
	})
}
