//go:build lab

package labtest

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/standin"
)

const diskFloorBytes = 4 * mib

// touchy makes services late on the native lab's disk, however fast that is.
func touchy() string {
	if emulated {
		return noCap
	}
	return noCap + "disk.tolerated_wait = '100us'\n"
}

func beginWithDiskProbe(t *testing.T, toml string) {
	begin(t, toml)
	eventually(t, func(c *check) { assert.Equal(c, "bpf", status(c).Disks.Source, status(c).Problems) })
}

func jobPod(name string) manifest { return simplePod(name, batch(2000, "2Gi"), "pause") }

// diskCapsOver is empty if nothing caps the container's processes.
func diskCapsOver(container standin.Cgroup) string {
	return container.DiskCaps() + container.Child("..").DiskCaps()
}

// cappedDisks returns the names of the disks with that bound.
func cappedDisks(t require.TestingT, bound policy.Bound) (names []string) {
	for _, disk := range status(t).Disks.Devices {
		if disk.Bound == bound {
			names = append(names, disk.Name)
		}
	}
	return names
}

// expectDiskFloor goes by what the container really moves.
func expectDiskFloor(t *testing.T, container standin.Cgroup) {
	t.Helper()
	eventually(t, func(c *check) { assert.InEpsilon(c, diskFloorBytes, bytesPerSecond(container, 2*time.Second), 0.5) })
}

func expectNoDiskCap(t *testing.T, container standin.Cgroup) {
	t.Helper()
	eventually(t, func(c *check) {
		require.Empty(c, diskCapsOver(container))
		assert.Greater(c, bytesPerSecond(container, time.Second), 4.0*diskFloorBytes)
	})
}

func skipWithoutVolumes(t *testing.T) {
	if !emulated {
		t.Skip("needs the VM's cgroup v2 and disks")
	}
}

func TestBatchIsCappedWhileAServiceWaitsForItsDisk(t *testing.T) {
	beginWithDiskProbe(t, touchy())
	dir := mountVolume(t, slowDisk, "ext4")
	layFile(t, dir)
	pods := startAll(t, service("redis", "pause"), jobPod("job"))
	redis, job := pods["redis"].container("main"), pods["job"].container("main")
	ask := startRedis(t, redis, dir)
	directWrites.start(t, job, dir)

	for began := time.Now(); diskCapsOver(job) == ""; ask(time.Second) {
		require.Less(t, time.Since(began), slow(45*time.Second), "there is no cap")
	}
	assert.Contains(t, sh(t, "ebbd explain"), "services are late, so batch is at its floor")
	assert.Contains(t, sh(t, "ebbd explain redis"), "disk requests")
	assert.Empty(t, restrictionsOver(redis))
	assertStockRoot(t)
	assert.Empty(t, problems(t))

	// The native lab shares its disk with etcd and the machine, which never leave it alone.
	if emulated {
		expectNoDiskCap(t, job)
	}
}

// On v1 a reload of systemd removes the empty groups of the I/O controller. The next pod gets new ones, with new ids.
func TestDisksAreWatchedAfterAReloadOfSystemd(t *testing.T) {
	sh(t, "systemctl daemon-reload")
	beginWithDiskProbe(t, noCap)
	dir := mountVolume(t, slowDisk, "ext4")
	layFile(t, dir)
	sh(t, "ebbd hold")
	for _, round := range []string{"before the start", "since"} {
		t.Run(round, func(t *testing.T) {
			pods := startAll(t, service("redis", "pause"), jobPod("job"))
			ask := startRedis(t, pods["redis"].container("main"), dir)
			largeReads.start(t, pods["job"].container("main"), dir)
			expectDiskFloor(t, pods["job"].container("main"))
			ask(time.Second)
			eventually(t, func(c *check) { assert.Contains(c, sh(c, "ebbd explain redis"), "disk requests") })
		})
		removeAllPods(t)
		sh(t, "systemctl daemon-reload")
	}
}

func TestAHoldCapsTheDiskAndEveryWayOutLiftsThat(t *testing.T) {
	const patient = noCap + "disk.tolerated_wait = '1s'\n"
	beginWithDiskProbe(t, patient)
	dir := mountVolume(t, slowDisk, "ext4")
	layFile(t, dir)
	job := start(t, jobPod("job")).container("main")
	largeReads.start(t, job, dir)
	expectNoDiskCap(t, job)

	sh(t, "ebbd hold")
	expectDiskFloor(t, job)
	assert.Regexp(t, `may use 4Mi and 50 operations a second, bound by hold`, sh(t, "ebbd status"))
	assert.Equal(t, byVersion(true, false), status(t).Disks.Lacks != "")
	later := start(t, simplePod("later", nil, "pause")).container("main")
	eventually(t, func(c *check) { assert.NotEmpty(c, diskCapsOver(later)) })

	for _, way := range []struct{ out, back string }{
		{out: "ebbd resume", back: "ebbd hold"},
		{out: "systemctl stop ebbd", back: "systemctl start ebbd"},
		{out: "systemctl kill --kill-who=main -s USR2 ebbd; until [ $(systemctl is-active ebbd) = inactive ]; do sleep 0.1; done; ebbd restore", back: "systemctl start ebbd"},
		{out: "rm /run/ebbd/undo.jsonl /var/lib/ebbd/state.json; systemctl restart ebbd", back: "ebbd hold"},
	} {
		sh(t, "%s", way.out)
		expectNoDiskCap(t, job)
		assert.Empty(t, diskCapsOver(later), way.out)
		sh(t, "%s", way.back)
		eventually(t, func(c *check) { assert.NotEmpty(c, diskCapsOver(job), way.back) })
	}
	for _, setting := range []string{"mode = 'observe'", "disk.protect = false"} {
		reload(t, setting)
		expectNoDiskCap(t, job)
		reload(t, patient)
		expectDiskFloor(t, job)
	}
}

func TestACappedWriterStallsNoSyncAndNoExit(t *testing.T) {
	skipWithoutVolumes(t)
	beginWithDiskProbe(t, noCap)
	dir := mountVolume(t, slowDisk, "ext4")
	writer := start(t, simplePod("writer", batch(2000, "4Gi"), "pause"))
	bufferedWrites.start(t, writer.container("main"), dir)
	eventually(t, func(c *check) { assert.Greater(c, writer.cgroup().DirtyBytes(), int64(400*mib)) })

	// At the floor, that much would take longer than the test may wait. All of the least cache, 128 MiB, can be dirty.
	sh(t, "ebbd hold")
	within(t, 90*time.Second, func(c *check) { assert.Less(c, writer.cgroup().DirtyBytes(), int64(144*mib)) })
	assert.Never(t, func() bool { return writer.cgroup().DirtyBytes() > 192*mib }, 10*time.Second, 200*time.Millisecond)
	assert.NotEmpty(t, writer.cgroup().DiskCaps())
	assert.Contains(t, sh(t, "ebbd explain writer"), "dirty pages stay few")

	// The sync would chase the growing file for ten minutes.
	var synced atomic.Bool
	go func() {
		_, err := try("sync -f %s", dir)
		synced.Store(err == nil)
	}()
	require.Eventually(t, synced.Load, time.Minute, 100*time.Millisecond)

	assertAlive(t, writer)
	remove(t, writer)
	eventually(t, func(c *check) { assert.Empty(c, podGroups()) })
}

func TestHugeBufferedWritesAreCappedByOperations(t *testing.T) {
	skipWithoutVolumes(t)
	beginWithDiskProbe(t, noCap)
	job := start(t, jobPod("job")).container("main")
	dir := mountVolume(t, otherDisk, "xfs")
	layFile(t, dir)
	sh(t, "ebbd hold")
	stop := directWrites.start(t, job, dir)
	expectDiskFloor(t, job)
	assert.Contains(t, diskCapsOver(job), "wiops=max")

	sh(t, "ebbd resume")
	stop()
	bufferedWrites.start(t, job, dir)
	eventually(t, func(c *check) { assert.Greater(c, job.DirtyBytes(), int64(200*mib)) })
	sh(t, "ebbd hold")
	eventually(t, func(c *check) { assert.Regexp(c, `wbps=max riops=\w+ wiops=\d`, diskCapsOver(job)) })
}

func TestEveryKindOfVolumeIsCappedAtItsDisks(t *testing.T) {
	skipWithoutVolumes(t)
	beginWithDiskProbe(t, noCap)
	job := start(t, jobPod("job")).container("main")
	sh(t, "ebbd hold")
	slowName, otherName := filepath.Base(sh(t, "realpath %s", slowDisk)), filepath.Base(sh(t, "realpath %s", otherDisk))
	for _, volume := range []struct {
		name, device, make, unmake string
		disks                      []string
	}{
		{
			name: "partition", device: slowDisk + "-part1", disks: []string{slowName},
			make: "echo ,1G | sfdisk -q " + slowDisk, unmake: "wipefs -qa " + slowDisk,
		},
		{
			name: "LVM", device: "/dev/lab/data", disks: []string{otherName},
			make: "vgcreate -qy lab " + otherDisk + "; lvcreate -qy -L 1G -n data lab", unmake: "vgremove -qf lab",
		},
		{
			name: "md", device: "/dev/md0", disks: []string{slowName, otherName},
			make: "mdadm -q --create /dev/md0 --run --level=0 --raid-devices=2 " + slowDisk + " " + otherDisk, unmake: "mdadm -q --stop /dev/md0",
		},
		{name: "NVMe", device: nvmeDisk, disks: []string{"nvme0n1"}, make: "test -e /sys/block/nvme0c0n1", unmake: "true"},
	} {
		t.Run(volume.name, func(t *testing.T) {
			sh(t, "wipefs -qa %s %s; %s; udevadm settle", slowDisk, otherDisk, volume.make)
			t.Cleanup(func() { sh(t, "udevadm settle; %s", volume.unmake) })
			dir := mountVolume(t, volume.device, "xfs")
			layFile(t, dir)
			largeReads.start(t, job, dir)
			eventually(t, func(c *check) {
				assert.InEpsilon(c, len(volume.disks)*diskFloorBytes, readBytesPerSecond(c, volume.disks), 0.5)
				assert.Subset(c, cappedDisks(c, policy.BoundHold), volume.disks)
			})
		})
	}

	t.Run("one that goes and comes back", func(t *testing.T) {
		const driver = "/sys/bus/virtio/drivers/virtio_blk"
		device := filepath.Base(sh(t, "realpath /sys/block/%s/device", slowName))
		sh(t, "echo %s >%s/unbind", device, driver)
		start(t, jobPod("meanwhile"))
		assert.Never(t, func() bool { return len(problems(t)) > 0 }, 3*time.Second, 500*time.Millisecond)
		sh(t, "echo %s >%s/bind; udevadm settle", device, driver)
		dir := mountVolume(t, slowDisk, "ext4")
		layFile(t, dir)
		largeReads.start(t, job, dir)
		expectDiskFloor(t, job)
	})
}

// readBytesPerSecond asks the disks themselves, since a group's own counts have each layer of a volume.
func readBytesPerSecond(t require.TestingT, disks []string) float64 {
	total := func() (bytes float64) {
		for _, disk := range disks {
			bytes += 512 * figure(t, "awk '{ print $3 }' /sys/block/%s/stat", disk)
		}
		return bytes
	}
	before, began := total(), time.Now()
	time.Sleep(3 * time.Second)
	return (total() - before) / time.Since(began).Seconds()
}

func TestDisksAreProtectedWithoutBPF(t *testing.T) {
	begin(t, noCap+"cpu.bpf = false\n")
	if !podsRoot.Mounts.V2 {
		assert.Contains(t, sh(t, "ebbd status"), "nothing is capped: that needs BPF")
		return
	}
	dir := mountVolume(t, slowDisk, "ext4")
	layFile(t, dir)
	pods := startAll(t, service("redis", "pause"), jobPod("job"))
	ask := startRedis(t, pods["redis"].container("main"), dir)
	directWrites.start(t, pods["job"].container("main"), dir)

	name := filepath.Base(sh(t, "realpath %s", slowDisk))
	found := func(disk control.Disk) bool { return disk.Name == name && disk.Cap.Bytes > 4*diskFloorBytes }
	for began := time.Now(); !slices.ContainsFunc(status(t).Disks.Devices, found); ask(time.Second) {
		require.Less(t, time.Since(began), slow(45*time.Second), "no rate was found")
	}
	assert.Equal(t, "pressure", status(t).Disks.Source)
}

func TestScansLeaveAServicesPageCacheAlone(t *testing.T) {
	const workingSetMiB = 600
	shrinkPodsRoot(t)
	begin(t, noCap+"disk.protect = false\n")
	dir := mountVolume(t, otherDisk, "ext4")
	for name, sizeMiB := range map[string]int{"set": workingSetMiB, "first": 1500, "second": 1500} {
		sh(t, "dd if=/dev/zero of=%s/%s bs=4M count=%d oflag=direct status=none", dir, name, sizeMiB/4)
	}
	pods := startAll(t, service("reader", "pause"), jobPod("first"), jobPod("second"))
	// The pauses keep a very fast disk from filling the node between two readings of memory.
	read := func(pod, file string, sizeMiB int) {
		script := fmt.Sprintf(`for _ in 1 2 3; do for at in $(seq 0 100 %d); do
			dd if=%s/%s of=/dev/null bs=1M skip=$at count=100 status=none; sleep 0.1; done; done`, sizeMiB, dir, file)
		assert.NoError(t, pods[pod].container("main").Command("bash", "-c", script).Run())
	}
	read("reader", "set", workingSetMiB)
	timesFull := func() float64 {
		return figure(t, "sed -n '%s' %s", byVersion("p", "s/^max //p"), podsRoot.File("memory.failcnt", "memory.events.local"))
	}
	before := timesFull()

	// A page that is read again looks as worth keeping as the service's.
	var scans sync.WaitGroup
	scans.Go(func() { read("first", "first", 1500) })
	scans.Go(func() { read("second", "second", 1500) })
	scans.Wait()
	assert.Zero(t, timesFull()-before, "a full pods root takes pages from services too")
	// The native lab's host may page out what it takes for cold, with memory to spare.
	if emulated {
		assert.Greater(t, figure(t, "fincore -bno RES %s/set", dir), 0.95*workingSetMiB*mib)
	}
}
