//go:build lab

package labtest

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/standin"
)

// BenchmarkDisks runs on the stand-in with Kubernetes stopped, because that would itself fill an emulated machine.
func BenchmarkDisks(b *testing.B) {
	begin(b, "")
	sh(b, "systemctl stop ebbd kubelet kube-apiserver etcd")
	type setup struct{ name, device, fileSystem string }
	setups := []setup{{name: "native"}}
	if emulated {
		setups = []setup{
			{name: "slow ext4", device: slowDisk, fileSystem: "ext4"}, {name: "slow xfs", device: slowDisk, fileSystem: "xfs"},
			{name: "other ext4", device: otherDisk, fileSystem: "ext4"}, {name: "other xfs", device: otherDisk, fileSystem: "xfs"},
		}
	}
	fmt.Printf("Linux %s\n", sh(b, "uname -r"))
	for _, each := range setups {
		if regexp.MustCompile(os.Getenv("DISKS")).MatchString(each.name) {
			b.Run(each.name, func(b *testing.B) { newDiskContest(b, mountVolume(b, each.device, each.fileSystem)).run() })
		}
	}
}

// BenchmarkDiskProbe has a service read as fast as it can, and then a job write beside Redis.
func BenchmarkDiskProbe(b *testing.B) {
	begin(b, "")
	dir := mountVolume(b, slowDisk, "ext4")
	layFile(b, dir)
	pods := startAll(b, service("service", "pause"), jobPod("job"))
	service := pods["service"].container("main")
	stop := smallReads.start(b, service, dir)
	printProbeCosts(b, func() { time.Sleep(5 * time.Second) })
	stop()

	ask := startRedis(b, service, dir)
	directWrites.start(b, pods["job"].container("main"), dir)
	var client sync.WaitGroup
	client.Go(func() { ask(diskMeasured) })
	fmt.Println("daemon beside a job that writes:", footprint(b, mainPID(b, "ebbd"), diskMeasured))
	client.Wait()
}

// diskContest is a service pod and a batch pod on one volume.
type diskContest struct {
	*testing.B
	node           *standin.Node
	service, batch standin.Cgroup
	dir            string
}

func newDiskContest(b *testing.B, dir string) diskContest {
	node, err := standin.New()
	require.NoError(b, err)
	b.Cleanup(func() { require.NoError(b, node.Close()) })
	service, err := node.AddPod("service", stringMap{"cpu": "1"})
	require.NoError(b, err)
	job, err := node.AddPod("job", batch(1000*cpus, "2Gi"))
	require.NoError(b, err)
	// Without an agent, the job would have this limit from kubelet.
	require.NoError(b, job.Write("memory.limit_in_bytes", "memory.max", "2G"))
	layFile(b, dir)
	return diskContest{B: b, node: node, service: service.Container, batch: job.Container, dir: dir}
}

// diskTrial is the service's waits, what batch moved each second, and the time from its first request to the first cap.
type diskTrial struct {
	waits  []time.Duration
	moved  float64
	capped time.Duration
}

const (
	diskWarmup   = 8 * time.Second
	diskMeasured = 12 * time.Second
)

func (c diskContest) run() {
	services := []struct {
		name  string
		start func(testing.TB, standin.Cgroup, string) client
	}{{name: "Redis", start: startRedis}, {name: "PostgreSQL", start: startPostgres}, {name: "none", start: startNothing}}

	fmt.Println("| Service | Batch | p99 alone, ms | No agent | ebbd | Batch, MB/s: no agent | ebbd | First cap, s |\n|---|---|--:|--:|--:|--:|--:|--:|")
	for _, service := range services {
		loads := slices.DeleteFunc([]diskLoad{directWrites, bufferedWrites, largeReads, smallReads, unpacking}, func(l diskLoad) bool {
			return (l.buffered && !emulated) || !regexp.MustCompile(os.Getenv("LOADS")).MatchString(service.name+" "+l.name)
		})
		if len(loads) == 0 {
			continue
		}
		ask := service.start(c, c.service, c.dir)
		ask(2 * time.Second)
		alone := ask(diskMeasured)
		for _, l := range loads {
			var without, with []diskTrial
			for range setting("REPEATS", 1) {
				if regexp.MustCompile(os.Getenv("AGENTS")).MatchString(noAgent.name) {
					without = append(without, c.trial(l, ask, false))
				}
				with = append(with, c.trial(l, ask, true))
			}
			none, ebbd := pool(without), pool(with)
			fmt.Printf("| %s | %s | %.1f | %.1f | %.1f | %.1f | %.1f | %.1f |\n", service.name, l.name,
				p99Of(alone), p99Of(none.waits), p99Of(ebbd.waits), none.moved/1e6, ebbd.moved/1e6, ebbd.capped.Seconds())
		}
	}
}

// startNothing stands for services that leave the disk alone.
func startNothing(testing.TB, standin.Cgroup, string) client {
	return func(length time.Duration) []time.Duration {
		time.Sleep(length)
		return nil
	}
}

// trial starts batch beside a service that is at work.
func (c diskContest) trial(l diskLoad, ask client, withEbbd bool) (t diskTrial) {
	if withEbbd {
		defer c.startEbbd()()
	}
	atStart := c.batch.MovedBytes()
	stop := l.start(c, c.batch, c.dir)
	var watcher sync.WaitGroup
	watcher.Go(func() {
		deadline := time.Now().Add(diskWarmup)
		for began := time.Now(); withEbbd && t.capped == 0 && time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
			if c.batch.MovedBytes()-atStart < mib {
				began = time.Now()
			} else if diskCapsOver(c.batch) != "" {
				t.capped = time.Since(began)
			}
		}
	})
	ask(diskWarmup)
	watcher.Wait()

	before, began := c.work(), time.Now()
	t.waits = ask(diskMeasured)
	t.moved = float64(c.work()-before) / time.Since(began).Seconds()
	stop()
	sh(c, "rm -rf %[1]s/made; sync -f %[1]s", c.dir)
	return t
}

// work counts dirty pages too, since the kernel may leave them for longer than a trial lasts.
func (c diskContest) work() (bytes int64) { return c.batch.MovedBytes() + c.batch.DirtyBytes() }

func (c diskContest) startEbbd() (stop func()) {
	daemon := c.node.Ebbd("ebbd", "run")
	require.NoError(c, daemon.Start())
	eventually(c, func(check *check) {
		status := statusIn(check, c.node.Dir+"/run")
		assert.Equal(check, "bpf", status.Disks.Source)
		assert.Equal(check, 1, status.Pods[policy.KindBatch])
	})
	return func() {
		require.NoError(c, daemon.Process.Signal(syscall.SIGTERM))
		require.NoError(c, daemon.Wait())
	}
}

func pool(trials []diskTrial) (all diskTrial) {
	for _, each := range trials {
		all.waits = append(all.waits, each.waits...)
		all.moved += each.moved / float64(len(trials))
		all.capped = max(all.capped, each.capped)
	}
	return all
}

// p99Of is in milliseconds, and 0 for no waits.
func p99Of(waits []time.Duration) float64 {
	if len(waits) == 0 {
		return 0
	}
	return slices.Sorted(slices.Values(waits))[len(waits)*99/100].Seconds() * 1000
}
