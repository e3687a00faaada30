package simnode_test

import (
	"fmt"
	"path"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
	"github.com/ebbd/ebbd/topology"
)

func onNode(t *testing.T, options simnode.Options, test func(*testing.T, *simnode.Node)) {
	synctest.Test(t, func(t *testing.T) { test(t, simnode.New(t, options)) })
}

func onBothVersions(t *testing.T, test func(t *testing.T, node *simnode.Node, v2 bool)) {
	for name, v2 := range map[string]bool{"v1": false, "v2": true} {
		t.Run(name, func(t *testing.T) {
			onNode(t, simnode.Options{V2: v2, Systemd: v2}, func(t *testing.T, node *simnode.Node) { test(t, node, v2) })
		})
	}
}

func pick(v2 bool, onV1, onV2 string) string {
	if v2 {
		return onV2
	}
	return onV1
}

func TestKubeletsNamesAndValues(t *testing.T) {
	onBothVersions(t, func(t *testing.T, node *simnode.Node, v2 bool) {
		pod := node.AddPod(simnode.PodSpec{Resources: map[string]string{"cpu": "1500m"}})
		require.Regexp(t, pick(v2,
			`^/kubepods/burstable/pod[-0-9a-f]{36}/[0-9a-f]{64}$`,
			`^/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-pod[_0-9a-f]{36}.slice/cri-containerd-[0-9a-f]{64}.scope$`,
		), pod.Container().Path())
		require.True(t, node.Burstable().HasShares(1536))
		require.True(t, node.BestEffort().HasShares(2))
		require.Equal(t, 8*policy.GiB, node.PodsRoot().MemoryLimit())
		require.Equal(t, pick(v2, "9223372036854771712", "max"), pod.Group().Read(pick(v2, "memory.limit_in_bytes", "memory.max")))

		require.NoError(t, pod.Container().Write(pick(v2, "cpu.cfs_quota_us", "cpu.max"), "20000"))
		require.EqualValues(t, 200, pod.Container().Quota())
		node.ResetByKubelet()
		require.EqualValues(t, 1500, pod.Container().Quota())

		machine, err := topology.Read(node.Sysfs())
		require.NoError(t, err)
		require.Len(t, machine.Cores(), 4)
	})
}

func TestOnlyV1DemandsNesting(t *testing.T) {
	onBothVersions(t, func(t *testing.T, node *simnode.Node, v2 bool) {
		pod := node.AddPod(simnode.PodSpec{Resources: map[string]string{"cpu": "1"}})
		refusedOnV1 := func(errno, err error) {
			t.Helper()
			if v2 {
				errno = nil
			}
			require.ErrorIs(t, err, errno)
		}
		quota := pick(v2, "cpu.cfs_quota_us", "cpu.max")
		refusedOnV1(unix.EINVAL, pod.Container().Write(quota, "200000"))
		refusedOnV1(unix.EINVAL, node.PodsRoot().Write(quota, "50000"))
		require.ErrorIs(t, pod.Container().Write(quota, "999"), unix.EINVAL)

		refusedOnV1(unix.EBUSY, pod.Group().Write("cpuset.cpus", "0-1"))
		require.NoError(t, pod.Container().Write("cpuset.cpus", "1"))
		require.NoError(t, pod.Sandbox().Write("cpuset.cpus", "1"))
		require.NoError(t, pod.Group().Write("cpuset.cpus", "0-1"))
		refusedOnV1(unix.EACCES, pod.Container().Write("cpuset.cpus", "1-2"))
		require.Equal(t, "1", pod.Container().CPUs().String())
		require.ErrorIs(t, pod.Container().Write("cpuset.cpus", ""), unix.ENOSPC)
	})
}

func TestIdleGroupRefusesAndForgetsItsWeight(t *testing.T) {
	onBothVersions(t, func(t *testing.T, node *simnode.Node, v2 bool) {
		weight := pick(v2, "cpu.shares", "cpu.weight")
		require.NoError(t, node.BestEffort().Write("cpu.idle", "1"))
		require.ErrorIs(t, node.BestEffort().Write(weight, "2"), unix.EINVAL)
		require.NoError(t, node.BestEffort().Write("cpu.idle", "0"))
		require.Equal(t, pick(v2, "1024", "100"), node.BestEffort().Read(weight))
	})
}

func TestRemovedGroups(t *testing.T) {
	onBothVersions(t, func(t *testing.T, node *simnode.Node, _ bool) {
		kernel := node.Kernel()
		dir := node.BestEffort().Dir("cpu.stat")
		inode := kernel.Inode(dir)
		gauge, err := kernel.Open(dir, "cpu.stat")
		require.NoError(t, err)

		node.AddPod(simnode.PodSpec{Resources: map[string]string{"cpu": "1"}})
		node.RemoveTree()
		_, err = kernel.Read(dir, "cpu.stat")
		require.ErrorIs(t, err, unix.ENOENT)
		require.Zero(t, kernel.Inode(dir))

		node.MakeTree()
		require.Greater(t, kernel.Inode(dir), inode)
		_, err = gauge.FirstLine()
		require.ErrorIs(t, err, unix.ENODEV)
		require.Equal(t, 1, node.OpenHandles())
		gauge.Close()
		require.Zero(t, node.OpenHandles())
	})
}

func TestFaults(t *testing.T) {
	onNode(t, simnode.Options{}, func(t *testing.T, node *simnode.Node) {
		const file = "cpu.cfs_quota_us"
		group := node.BestEffort()
		write := func() error { return node.Kernel().Write(group.Dir(file), file, "50000") }
		var seen []policy.Millicores
		node.OnWrite(func(_, _, _ string) { seen = append(seen, group.Quota()) })

		require.ErrorIs(t, node.Kernel().Write(group.Dir("memory.stat"), file, "50000"), unix.ENOENT)
		group.HideFile(file)
		require.ErrorIs(t, write(), unix.ENOENT)
		group.ShowFile(file)
		group.FailWrites(file, unix.EROFS)
		require.ErrorIs(t, write(), unix.EROFS)
		group.FailWrites(file, nil)
		group.DelayWrites(file, time.Minute)
		began := time.Now()
		require.NoError(t, write())
		require.Equal(t, time.Minute, time.Since(began))
		require.Equal(t, []policy.Millicores{500}, seen)
		require.EqualValues(t, 4, node.Writes())
	})
}

func TestNoticesQueueBehindABlockedDelivery(t *testing.T) {
	onNode(t, simnode.Options{}, func(t *testing.T, node *simnode.Node) {
		notices := make(chan cgroupfs.Notice)
		watcher, err := node.Kernel().Watch(func(batch []cgroupfs.Notice) {
			for _, notice := range batch {
				notices <- notice
			}
		})
		require.NoError(t, err)
		watch, err := watcher.Add(node.BestEffort().Dir("cpu.shares"))
		require.NoError(t, err)
		links, err := watcher.Add(path.Join(loadConfig(t, node).Node.LogDir, "containers"))
		require.NoError(t, err)

		pod := node.AddPod(simnode.PodSpec{Name: "job"})
		synctest.Wait()
		require.NoError(t, node.BestEffort().Write("memory.limit_in_bytes", "-1")) // in another hierarchy
		require.NoError(t, node.BestEffort().Write("cpu.shares", "3"))
		pod.Delete()
		name := path.Base(pod.Group().Path())
		link := fmt.Sprintf("job_default_main-%s.log", pod.ContainerID())
		for _, want := range []cgroupfs.Notice{
			{Watch: watch, Op: cgroupfs.Created, Name: name},
			{Watch: links, Op: cgroupfs.Created, Name: link},
			{Watch: watch, Op: cgroupfs.Modified, Name: "cpu.shares"},
			{Watch: watch, Op: cgroupfs.Deleted, Name: name},
			{Watch: links, Op: cgroupfs.Deleted, Name: link},
		} {
			require.Equal(t, want, <-notices)
		}

		node.LoseNotices()
		node.AddPod(simnode.PodSpec{})
		node.Overflow()
		require.Equal(t, cgroupfs.Notice{Op: cgroupfs.Overflowed}, <-notices)

		node.FailWatches(unix.ENOSPC)
		_, err = watcher.Add(node.PodsRoot().Dir("cpu.shares"))
		require.ErrorIs(t, err, unix.ENOSPC)
		require.Equal(t, 3, node.OpenHandles())
		watcher.Close()
		require.Zero(t, node.OpenHandles())
	})
}
