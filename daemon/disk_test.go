package daemon_test

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/blockio"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

const (
	sda          policy.Device = "8:0"
	diskBytes                  = 100 << 20 // a second
	requestBytes               = 1 << 16
)

// disk stands in for the BPF program. Its writer writes all that it may. If that fills the disk, the victim waits.
type disk struct {
	mutex    sync.Mutex
	failure  error
	open     int
	running  bool
	takenAt  time.Time
	writer   *simnode.Pod
	writerID uint64
	victimID uint64 // 0 for the host
}

func (d *disk) start() (sense.DiskProbe, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.failure != nil {
		return nil, d.failure
	}
	d.open++
	return d, nil
}

func (d *disk) SetRunning(running bool) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.running = running
	return nil
}

func (d *disk) Close() {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	d.open--
	d.running = false
}

func (d *disk) state() (open int, running bool) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	return d.open, d.running
}

func (d *disk) Take(terms blockio.Terms) ([]blockio.Count, error) {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	elapsed := min(time.Since(d.takenAt), time.Second)
	d.takenAt = time.Now()
	if d.writer == nil {
		return nil, nil
	}
	perSecond := min(diskBytes, d.writer.Container().DiskCap(sda)[policy.Write][policy.BytesPerSecond])
	wait := time.Millisecond
	if perSecond == diskBytes {
		wait = 100 * time.Millisecond
	}
	waits := policy.DiskWaits{Requests: 1, Waited: wait, Late: max(0, wait-terms.ToleratedWait)}
	bytes := uint64(float64(perSecond) * elapsed.Seconds())
	return []blockio.Count{
		{CgroupID: d.victimID, Device: sda, Name: "sda", Waits: waits},
		{CgroupID: d.writerID, Device: sda, Name: "sda", Waits: waits, Bytes: [2]uint64{policy.Write: bytes}, Operations: [2]uint64{policy.Write: bytes / requestBytes}},
	}, nil
}

// fillDisk takes a nil victim for the host.
func (r *rig) fillDisk(writer, victim *simnode.Pod) {
	id := func(pod *simnode.Pod) uint64 {
		return r.Kernel().Inode(pod.Group().Dir("blkio.throttle.read_bps_device"))
	}
	r.disk.mutex.Lock()
	defer r.disk.mutex.Unlock()
	r.disk.writer = writer
	r.disk.writerID = id(writer)
	r.disk.victimID = 0
	if victim != nil {
		r.disk.victimID = id(victim)
	}
}

func writeCap(pod *simnode.Pod) int64 {
	return pod.Container().DiskCap(sda)[policy.Write][policy.BytesPerSecond]
}

func TestWhoPaysOnADisk(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		web, proxy, job, shell, sleeper := r.service("web"), r.critical("proxy"), r.batch("job"), r.bestEffort("shell"), r.batch("sleeper")
		r.start()
		for _, pair := range [][2]*simnode.Pod{{job, web}, {job, proxy}, {shell, nil}} {
			r.restart()
			r.fillDisk(pair[0], pair[1])
			r.wait(20 * time.Second)
			assert.InDelta(t, diskBytes*0.8, writeCap(pair[0]), diskBytes*0.2, pair[0].Name())
			assert.EqualValues(t, 4*mib, writeCap(sleeper))
		}

		r.restart()
		r.fillDisk(web, proxy)
		r.wait(5 * time.Second)
		assert.EqualValues(t, policy.Unlimited, writeCap(job), "services that are late behind each other")
		r.fillDisk(job, shell)
		r.wait(5 * time.Second)
		assert.EqualValues(t, policy.Unlimited, writeCap(job), "best-effort is no service")
	})
}

func TestEveryWayOutLiftsADisksCap(t *testing.T) {
	ways := map[string]func(*rig){
		"stop":    (*rig).stop,
		"observe": func(r *rig) { r.reload("mode = 'observe'") },
		"off":     func(r *rig) { r.reload("disk.protect = false") },
	}
	for name, leave := range ways {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, r *rig) {
				job := r.batch("job")
				r.fillDisk(job, nil)
				r.start()
				require.Less(t, writeCap(job), int64(diskBytes))
				leave(r)
				r.wait(2 * time.Second)
				assert.Equal(t, simnode.NoDiskCap(), job.Container().DiskCap(sda))
			})
		})
	}
}

func TestTheVerbsShowTheDisk(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		web, job := r.service("web"), r.batch("job")
		r.fillDisk(job, web)
		r.start()
		r.wait(5 * time.Second)
		disks := r.status().Disks
		require.Len(t, disks.Devices, 1)
		assert.Equal(t, policy.BoundWait, disks.Devices[0].Bound)
		assert.Equal(t, r.v2, disks.Lacks == "")
		assert.Positive(t, r.counter("ebbd_disk_service_late_seconds_total", "8:0"))
		assert.Contains(t, r.explain(""), "On disk sda services are late")
		assert.Contains(t, r.explain("web"), "The waits beyond 5ms come to")
		assert.Contains(t, r.explain("job"), "There it may read")

		r.hold()
		r.wait(time.Second)
		assert.EqualValues(t, 4*mib, writeCap(job))
		assert.Contains(t, r.explain("job"), "On disk sda batch is on hold")
	})
}

func TestAHigherToleranceLeavesBatchAlone(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.batch("job")
		r.fillDisk(job, nil)
		r.start("disk.tolerated_wait = '200ms'")
		r.wait(time.Minute)
		assert.EqualValues(t, policy.Unlimited, writeCap(job))
	})
}

func TestTheDiskProbeRunsOnlyWhileItIsOfUse(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.start()
		_, running := r.disk.state()
		assert.False(t, running)
		r.batch("job")
		r.wait(2 * time.Second)
		_, running = r.disk.state()
		assert.True(t, running)

		for _, setting := range []string{"disk.protect = false", "cpu.bpf = false"} {
			r.reload(setting)
			open, _ := r.disk.state()
			assert.Zero(t, open, setting)
		}
	})
}

func TestADiskProbeThatFailsToLoadIsReported(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.disk.failure = errors.New("no BTF")
		r.start()
		assert.Equal(t, []health.Code{health.NoBPF}, r.problems())
		assert.Equal(t, sense.FromBPF, r.status().Wait.Source)
		assert.Contains(t, r.status().Disks.Lacks, "nothing is capped")
	})
}
