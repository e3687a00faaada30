package simnode_test

import (
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
	"github.com/ebbd/ebbd/topology"
)

func requireRates(t *testing.T, groups []simnode.Group, want ...policy.Millicores) {
	t.Helper()
	var before []time.Duration
	for _, group := range groups {
		before = append(before, group.CPUTime())
	}
	time.Sleep(time.Second)
	for i, group := range groups {
		require.InDelta(t, int64(want[i]), int64(policy.RateOf(group.CPUTime()-before[i], time.Second)), 1, group.Path())
	}
}

func TestBestEffortSharesWhatIsLeft(t *testing.T) {
	onBothVersions(t, func(t *testing.T, node *simnode.Node, v2 bool) {
		service := node.AddPod(simnode.PodSpec{Requests: map[string]string{"cpu": "10m"}})
		service.Burn(1500)
		node.HostBurn(900)
		var groups []simnode.Group
		for _, weight := range []string{"100", "200", "500"} {
			pod := node.AddPod(simnode.PodSpec{})
			pod.Burn(4000)
			require.NoError(t, pod.Group().Write(pick(v2, "cpu.shares", "cpu.weight"), weight))
			groups = append(groups, pod.Group())
		}
		groups = append(groups, service.Container(), node.PodsRoot())
		requireRates(t, groups, 200, 400, 1000, 1500, 3100)

		require.NoError(t, groups[2].Write(pick(v2, "cpu.cfs_quota_us", "cpu.max"), "10000"))
		requireRates(t, groups, 500, 1000, 100, 1500, 3100)
		require.Contains(t, groups[2].Read("cpu.stat"), "nr_periods 10\nnr_throttled 10\n")
		require.Contains(t, groups[1].Read("cpu.stat"), "nr_throttled 0\n")
	})
}

func TestPodsOnTheSameCPUsShareThem(t *testing.T) {
	onBothVersions(t, func(t *testing.T, node *simnode.Node, _ bool) {
		var groups []simnode.Group
		for range 2 {
			pod := node.AddPod(simnode.PodSpec{})
			pod.Burn(4000)
			require.NoError(t, pod.Container().Write("cpuset.cpus", "3"))
			groups = append(groups, pod.Group())
		}
		node.HostBurn(1500)
		requireRates(t, groups, 500, 500)
		all, onSome, err := node.Host().Busy(topology.NewCPUSet(2, 3))
		require.NoError(t, err)
		require.Equal(t, 2500*time.Millisecond, all)
		require.Equal(t, 1500*time.Millisecond, onSome)
	})
}

func mebibytes(count policy.Bytes) string { return strconv.FormatInt(int64(count*policy.MiB), 10) }

func TestLoweringAMemoryLimit(t *testing.T) {
	onBothVersions(t, func(t *testing.T, node *simnode.Node, v2 bool) {
		limit := pick(v2, "memory.limit_in_bytes", "memory.max")
		pod := node.AddPod(simnode.PodSpec{})
		pod.Hold(simnode.Memory{Anonymous: 50 * policy.MiB, Kernel: 50 * policy.MiB, InactiveCache: policy.GiB})
		require.NoError(t, pod.Group().Write(limit, "134217729"))
		require.Equal(t, 128*policy.MiB, pod.Group().MemoryLimit())
		require.Equal(t, 28*policy.MiB, pod.Held().InactiveCache)

		err := pod.Group().Write(limit, mebibytes(80))
		if v2 {
			require.NoError(t, err)
			require.Equal(t, 1, pod.Kills())
		} else {
			require.ErrorIs(t, err, unix.EBUSY)
			require.Zero(t, pod.Kills())
			require.Equal(t, 128*policy.MiB, pod.Group().MemoryLimit())
		}
	})
}

func TestV2CountsTheOOMAtTheLimitAndTheKillAtTheVictim(t *testing.T) {
	onNode(t, simnode.Options{V2: true}, func(t *testing.T, node *simnode.Node) {
		pod := node.AddPod(simnode.PodSpec{})
		require.NoError(t, pod.Container().Write("memory.max", mebibytes(200)))
		require.NoError(t, pod.Group().Write("memory.max", mebibytes(100)))
		pod.Burn(1000)
		pod.Hold(simnode.Memory{Anonymous: policy.GiB, Tmpfs: 10 * policy.MiB})
		require.Equal(t, simnode.Memory{Tmpfs: 10 * policy.MiB}, pod.Held())
		requireRates(t, []simnode.Group{pod.Group()}, 0)
		require.Contains(t, pod.Group().Read("memory.events.local"), "oom 1\noom_kill 0")
		require.Contains(t, pod.Container().Read("memory.events.local"), "oom 0\noom_kill 1")
		require.Contains(t, node.PodsRoot().Read("memory.events"), "oom 1\noom_kill 1")

		pod.Hold(simnode.Memory{Tmpfs: policy.GiB})
		require.Equal(t, simnode.Memory{Tmpfs: 100 * policy.MiB}, pod.Held())
		require.Equal(t, 2, pod.Kills())
	})
}

func TestV1SignalsWhenThePodsRootRunsOut(t *testing.T) {
	onNode(t, simnode.Options{PodsLimit: policy.GiB}, func(t *testing.T, node *simnode.Node) {
		batch := node.AddPod(simnode.PodSpec{})
		service := node.AddPod(simnode.PodSpec{Resources: map[string]string{"cpu": "1", "memory": "1Gi"}})
		counter, err := node.Kernel().CountOOMs(batch.Group().Dir("memory.stat"))
		require.NoError(t, err)
		var reclaims atomic.Int32
		stop, err := node.Kernel().OnReclaim(node.PodsRoot().Dir("memory.stat"), func() { reclaims.Add(1) })
		require.NoError(t, err)

		batch.Hold(simnode.Memory{Anonymous: 200 * policy.MiB})
		service.Hold(simnode.Memory{Anonymous: 900 * policy.MiB})
		synctest.Wait()
		require.Equal(t, 1, batch.Kills())
		require.Zero(t, service.Kills())
		require.EqualValues(t, 1, reclaims.Load())
		require.EqualValues(t, 1, counter.Total())
		require.Contains(t, batch.Container().Read("memory.oom_control"), "oom_kill 1")
		batch.Delete()
		require.EqualValues(t, 2, counter.Total())

		counter.Close()
		stop()
		require.Zero(t, node.OpenHandles())
	})
}

func TestTheMachineRunsOut(t *testing.T) {
	onNode(t, simnode.Options{V2: true}, func(t *testing.T, node *simnode.Node) {
		pod := node.AddPod(simnode.PodSpec{})
		pod.Hold(simnode.Memory{Anonymous: 2 * policy.GiB, ActiveCache: policy.GiB})
		node.HostHold(policy.GiB)
		memory, err := node.Host().Memory()
		require.NoError(t, err)
		require.Equal(t, policy.MachineMemory{Total: 8 * policy.GiB, Available: 5 * policy.GiB}, memory)
		node.HostHold(7 * policy.GiB)
		require.Contains(t, node.PodsRoot().Read("memory.events"), "oom 0\noom_kill 1")
	})
}

func TestHighEventsGrowWithTime(t *testing.T) {
	onNode(t, simnode.Options{V2: true}, func(t *testing.T, node *simnode.Node) {
		pod := node.AddPod(simnode.PodSpec{})
		pod.Hold(simnode.Memory{Anonymous: policy.GiB})
		require.NoError(t, pod.Group().Write("memory.high", mebibytes(100)))
		time.Sleep(time.Second)
		pod.Hold(simnode.Memory{})
		time.Sleep(time.Second)
		require.Contains(t, pod.Group().Read("memory.events.local"), "high 10\n")
		require.Zero(t, pod.Kills())
	})
}

// BenchmarkTick reads what the daemon reads in a tick, beside 50 pods.
func BenchmarkTick(b *testing.B) {
	node := simnode.New(b, simnode.Options{V2: true})
	for range 50 {
		node.AddPod(simnode.PodSpec{}).Burn(100)
	}
	dir := node.PodsRoot().Dir("cpu.stat")
	gauge, err := node.Kernel().Open(dir, "cpu.stat")
	require.NoError(b, err)
	for b.Loop() {
		_, _ = gauge.FirstLine()
		_, _ = gauge.FirstLine()
		_, _ = node.Kernel().Read(dir, "memory.current")
		_, _, _ = node.Host().Busy(topology.CPUSet{})
		_, _ = node.Host().Memory()
	}
}

// BenchmarkChange has the CPU shared out again among 50 busy pods.
func BenchmarkChange(b *testing.B) {
	node := simnode.New(b, simnode.Options{V2: true})
	for range 50 {
		node.AddPod(simnode.PodSpec{}).Burn(100)
	}
	for b.Loop() {
		node.HostBurn(100)
	}
}
