package cgroupfs_test

import (
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

const (
	sda  policy.Device = "8:0"
	nvme policy.Device = "259:0"
)

func diskShare() policy.DiskTraffic {
	return policy.DiskTraffic{policy.Read: {1000_000, 10}, policy.Write: {2000_000, 20}}
}

func cappedOn(devices ...policy.Device) policy.Restriction {
	restriction := policy.Unrestricted()
	restriction.Disks = map[policy.Device]policy.DiskTraffic{}
	for _, device := range devices {
		restriction.Disks[device] = diskShare()
	}
	return restriction
}

func (r *rig) readBytesFile() string { return r.byVersion("blkio.throttle.read_bps_device", "io.max") }

// cappedGroup is where a pod's share of a disk is written.
func (r *rig) cappedGroup(pod *simnode.Pod) simnode.Group {
	if r.v2 {
		return pod.Group()
	}
	return pod.Container()
}

func TestEachDiskIsCappedAndLiftedByItself(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		for _, pod := range []*simnode.Pod{r.addBatch(), r.addNativeBatch(), r.node.AddPod(simnode.PodSpec{Unlisted: true})} {
			r.restrict(pod, cappedOn(sda, nvme))
			assert.Equal(r, diskShare(), pod.Container().DiskCap(sda))
			assert.Equal(r, diskShare(), pod.Container().DiskCap(nvme))

			r.restrict(pod, cappedOn(nvme))
			assert.Equal(r, simnode.NoDiskCap(), pod.Container().DiskCap(sda))
			assert.Equal(r, diskShare(), pod.Container().DiskCap(nvme))
		}
		r.assertNoErrors()
	})
}

func TestALaterProcessLiftsTheCaps(t *testing.T) {
	cases := map[string]func(*rig){
		"restart": (*rig).enforce,
		"restore": func(r *rig) { r.restore(cgroupfs.RestoreSuppression) },
		"restart without the record": func(r *rig) {
			require.NoError(r, os.Remove(r.journalPath()))
			r.enforce()
		},
	}
	for name, follow := range cases {
		t.Run(name, func(t *testing.T) {
			onEveryNode(t, func(r *rig) {
				r.enforce()
				pod := r.addBatch()
				r.restrict(pod, cappedOn(sda))
				r.close()
				require.Equal(r, diskShare(), pod.Container().DiskCap(sda))
				follow(r)
				assert.Equal(r, simnode.NoDiskCap(), pod.Container().DiskCap(sda))
			})
		})
	}
}

func TestAnothersCapIsNeverRaisedAndComesBack(t *testing.T) {
	for _, theirs := range []string{"500000", "9000000"} {
		onEveryNode(t, func(r *rig) {
			r.enforce()
			pod := r.addBatch()
			r.write(r.cappedGroup(pod), r.readBytesFile(), "8:0 "+r.byVersion("", "rbps=")+theirs)
			before := pod.Container().DiskCap(sda)

			r.restrict(pod, cappedOn(sda))
			want := diskShare()
			want[policy.Read][policy.BytesPerSecond] = min(1000_000, before[policy.Read][policy.BytesPerSecond])
			assert.Equal(r, want, pod.Container().DiskCap(sda))
			r.restrict(pod, policy.Unrestricted())
			assert.Equal(r, before, pod.Container().DiskCap(sda))
		})
	}
}

func TestADiskThatHasGoneIsNoFailure(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.cappedGroup(pod).FailWrites(r.readBytesFile(), unix.ENODEV)
		r.restrict(pod, cappedOn(sda))
		r.pass(time.Second)
		assert.Empty(r, r.tree.Failures())
		assert.NoError(r, r.tree.Release())
		r.assertNoErrors()
	})
}

func TestAMissingCapFileIsReportedAndTriedAgain(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.cappedGroup(pod).HideFile(r.readBytesFile())
		r.restrict(pod, cappedOn(sda))
		r.pass(time.Second)
		assert.NotEmpty(r, r.tree.Failures())

		r.cappedGroup(pod).ShowFile(r.readBytesFile())
		r.pass(2 * time.Second)
		assert.Equal(r, diskShare(), pod.Container().DiskCap(sda))
		assert.Empty(r, r.tree.Failures())
	})
}

func TestASlowCapHoldsUpNothingElseAndIsStillLifted(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.cappedGroup(pod).DelayWrites(r.readBytesFile(), 3*time.Second)
		began := time.Now()
		r.restrict(pod, everything())
		assert.EqualValues(r, 250, min(pod.Group().Quota(), pod.Container().Quota()))
		assert.Equal(r, began, time.Now())

		r.cappedGroup(pod).DelayWrites(r.readBytesFile(), 0)
		assert.ErrorIs(r, r.tree.Release(), cgroupfs.ErrStillWriting)
		r.pass(4 * time.Second)
		assert.NoError(r, r.tree.Release())
		assert.Equal(r, simnode.NoDiskCap(), pod.Container().DiskCap(sda))
	})
}

func TestWhatTheKernelCannotDoIsNamed(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		assert.True(r, r.layout().CanCapDisks())
		assert.Equal(r, r.byVersion("buffered writes cannot be capped: cgroup v1 does not know whose they are", ""), r.layout().DiskLacks())
		r.node.BestEffort().HideFile(r.readBytesFile())
		assert.Equal(r, !r.v2, r.layout().CanCapDisks(), "on v1 the group comes with its first pod")
		r.node.Root().HideFile(r.readBytesFile())
		assert.False(r, r.layout().CanCapDisks())
		assert.Contains(r, r.layout().DiskLacks(), "nothing can be capped")
	})
}
