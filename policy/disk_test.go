package policy

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	sda       Device = "8:0"
	tolerated        = 5 * time.Millisecond
)

// job keeps some requests of one size in flight, as fio does.
type job struct {
	DiskUser
	direction    int
	requestBytes Bytes
	depth        float64
	whole        bool    // its requests pass a cap on bytes one by one, and not as a smooth flow
	parts        float64 // the operations that each of them is, if more than one

	queued float64 // requests in the disk's queue
	moved  float64 // requests finished
	credit float64
}

// model is a disk with one queue. The service makes a request each step, and waits for all that is in the queue.
type model struct {
	speed    DiskRate
	ownWait  time.Duration // the service's, at an empty queue; zero while it leaves the disk alone
	jobs     map[string]*job
	held, on bool

	now   time.Duration
	plan  DisksPlan
	queue time.Duration
	asked []request // the service's, while they are open
	waits []time.Duration
}

type request struct{ at, wait time.Duration }

const modelStep = 10 * time.Millisecond

func newModel(jobs map[string]*job) *model {
	return &model{speed: DiskRate{60 << 20, 3000}, ownWait: time.Millisecond, jobs: jobs, on: true, now: time.Hour}
}

func largeWrites() *job {
	return &job{DiskUser: DiskUser{Request: OneCPU}, direction: Write, requestBytes: MiB, depth: 32}
}

func smallReads() *job {
	return &job{DiskUser: DiskUser{Request: OneCPU}, direction: Read, requestBytes: 4096, depth: 256}
}

func (j *job) perSecond(rate DiskRate) float64 {
	return min(float64(rate[BytesPerSecond])/float64(j.requestBytes), float64(rate[OperationsPerSecond])/max(j.parts, 1))
}

// run forgets the waits and the work so far, and lets time pass.
func (m *model) run(length time.Duration) {
	m.waits = nil
	for _, j := range m.jobs {
		j.moved = 0
	}
	for range length / tick {
		use := DiskUse{Name: "sda", Batch: map[string]DiskTraffic{}}
		in := DisksInput{Elapsed: tick, Protect: m.on, Held: m.held, ToleratedWait: tolerated, Users: map[string]DiskUser{}}
		finished := map[string]float64{}
		for range tick / modelStep {
			use.Services = use.Services.Plus(m.step(finished))
		}
		use.Queue = m.queue
		for uid, j := range m.jobs {
			var traffic DiskTraffic
			traffic[j.direction] = DiskRateOf(uint64(finished[uid]*float64(j.requestBytes)), uint64(finished[uid]*max(j.parts, 1)+0.5), tick)
			use.Batch[uid] = traffic
			use.LargestWrite = max(use.LargestWrite, j.requestBytes)
			in.Users[uid] = j.DiskUser
		}
		in.Now = m.now
		in.Disks = map[Device]DiskUse{sda: use}
		m.plan = PlanDisks(m.plan, in)
	}
}

func (m *model) step(finished map[string]float64) DiskWaits {
	var queueSeconds float64
	for uid, j := range m.jobs {
		admitted := j.depth - j.queued
		share, capped := m.plan.SharesOf(uid)[sda]
		if capped {
			admitted = min(admitted, j.perSecond(share[j.direction])*modelStep.Seconds())
		}
		if j.whole && share[j.direction][BytesPerSecond] != Unlimited {
			j.credit += admitted
			admitted = math.Floor(j.credit)
			j.credit -= admitted
		}
		j.queued += admitted
		queueSeconds += j.queued / j.perSecond(m.speed)
	}
	done := min(1, modelStep.Seconds()/max(queueSeconds, 1e-9))
	for uid, j := range m.jobs {
		finished[uid] += j.queued * done
		j.moved += j.queued * done
		j.queued -= j.queued * done
	}
	m.now += modelStep
	m.queue = time.Duration(queueSeconds * (1 - done) * float64(time.Second))
	if m.ownWait > 0 {
		m.waits = append(m.waits, m.ownWait+m.queue)
		m.asked = append(m.asked, request{wait: m.ownWait + m.queue, at: m.now})
	}
	var ended DiskWaits
	for len(m.asked) > 0 && m.asked[0].at+m.asked[0].wait < m.now+modelStep {
		ended = ended.Plus(DiskWaits{Requests: 1, Waited: m.asked[0].wait, Late: max(0, m.asked[0].wait-tolerated), Longest: m.asked[0].wait})
		m.asked = m.asked[1:]
	}
	return ended
}

func (m *model) p99() time.Duration {
	return slices.Sorted(slices.Values(m.waits))[len(m.waits)*99/100]
}

// percentOfDisk is a job's work in the last run, which had the given length.
func (m *model) percentOfDisk(uid string, length time.Duration) float64 {
	j := m.jobs[uid]
	return 100 * j.moved / length.Seconds() / j.perSecond(m.speed)
}

func (m *model) disk() DiskPlan { return m.plan.Disks[sda] }

func TestBatchGetsMostOfADiskWithoutMakingServicesLate(t *testing.T) {
	for _, speed := range []DiskRate{{60 << 20, 3000}, {20 << 20, 500}, {1 << 30, 20_000}} {
		for _, load := range []*job{largeWrites(), smallReads()} {
			load.depth = load.perSecond(speed) / 2
			m := newModel(map[string]*job{})
			m.speed = speed
			m.run(time.Second)
			m.jobs["a"] = load
			m.run(300 * time.Millisecond)
			require.Equal(t, BoundWait, m.disk().Bound)

			m.run(30 * time.Second)
			m.run(5 * time.Minute)
			assert.LessOrEqual(t, m.p99(), 2*tolerated, "%v, %v", speed, load.requestBytes)
			assert.Greater(t, m.percentOfDisk("a", 5*time.Minute), 75.0, "%v, %v", speed, load.requestBytes)
		}
	}
}

func TestADeepQueueIsEmptiedAtTheDisksOwnPace(t *testing.T) {
	load := largeWrites()
	load.depth = 240 // four seconds' worth
	m := newModel(map[string]*job{})
	m.run(time.Second)
	m.jobs["a"] = load
	m.run(5 * time.Second)
	m.run(time.Second)
	assert.Equal(t, time.Millisecond, m.p99())
	assert.Greater(t, m.percentOfDisk("a", time.Second), 75.0)
}

func TestTheCapFollowsTheDiskAndTheLoad(t *testing.T) {
	m := newModel(map[string]*job{"a": smallReads()})
	changes := []func(){
		func() { m.jobs["a"] = largeWrites() },
		func() { m.speed = m.speed.percent(400) },
		func() { m.speed = m.speed.percent(10) },
		func() { m.jobs["a"] = smallReads() },
	}
	m.run(2 * time.Minute)
	for i, change := range changes {
		change()
		m.run(90 * time.Second)
		m.run(2 * time.Minute)
		assert.LessOrEqual(t, m.p99(), 2*tolerated, i)
		assert.Greater(t, m.percentOfDisk("a", 2*time.Minute), 70.0, i)
	}
}

func TestADiskThatServicesLeaveAloneHasNoCap(t *testing.T) {
	m := newModel(map[string]*job{"a": largeWrites()})
	m.ownWait = 0
	m.run(time.Minute)
	assert.InDelta(t, 100, m.percentOfDisk("a", time.Minute), 0.1)

	m.ownWait = time.Millisecond
	m.run(5 * time.Second)
	require.Equal(t, BoundWait, m.disk().Bound)
	m.ownWait = 0
	m.run(servicesGone + tick)
	assert.Empty(t, m.plan.SharesOf("a"))
}

func TestACapOutlastsAPauseInBatchButNotItsEnd(t *testing.T) {
	m := newModel(map[string]*job{"a": largeWrites()})
	m.run(10 * time.Second)
	clear(m.jobs)
	m.run(35 * time.Second)
	assert.Equal(t, quietShare(), m.plan.SharesOf("new")[sda])
	m.run(30 * time.Second)
	assert.Empty(t, m.plan.SharesOf("new"))
}

func TestACapThatDoesNotHelpIsLifted(t *testing.T) {
	load := largeWrites()
	load.depth = 0.5
	m := newModel(map[string]*job{"a": load})
	m.ownWait = 50 * time.Millisecond
	m.run(2 * time.Second)
	disk := m.disk()
	assert.Equal(t, BoundNothing, disk.Bound)
	assert.Contains(t, disk.Reasons()[0], "does not help")

	m.run(10 * time.Minute)
	assert.Greater(t, load.moved, 0.97*load.depth*float64(10*time.Minute/modelStep))
}

func TestADiskThatIsSlowByItselfIsStillProtected(t *testing.T) {
	m := newModel(map[string]*job{"a": largeWrites()})
	m.ownWait = 15 * time.Millisecond
	m.run(30 * time.Second)
	m.run(5 * time.Minute)
	late := slices.DeleteFunc(slices.Clone(m.waits), func(wait time.Duration) bool { return wait <= 2*m.ownWait })
	assert.Less(t, len(late), len(m.waits)/20)
	assert.Greater(t, m.percentOfDisk("a", 5*time.Minute), 60.0)
}

func TestRequestsThatAreLateByTheirOwnSizeDoNotDriveBatchToItsFloor(t *testing.T) {
	load := largeWrites()
	load.requestBytes = 4 * MiB // 67 ms each
	load.whole = true
	m := newModel(map[string]*job{"a": load})
	m.run(30 * time.Second)
	m.run(10 * time.Minute)
	assert.Less(t, m.p99(), shortQueue)
	assert.Greater(t, m.percentOfDisk("a", 10*time.Minute), 20.0)
}

func TestHugeBufferedWritesAreSpreadOut(t *testing.T) {
	load := &job{DiskUser: DiskUser{Request: OneCPU}, direction: Write, requestBytes: 32 * MiB, parts: 32, depth: 2, whole: true}
	load.Memory.Dirty = 20 * MiB
	m := newModel(map[string]*job{"a": load})
	last, swaps := NoDiskCap(), 0
	for range time.Minute / tick {
		m.run(tick)
		limit := m.plan.SharesOf("a")[sda][Write]
		if limit[BytesPerSecond] == Unlimited && last[BytesPerSecond] != Unlimited {
			swaps++
			assert.NotEqualValues(t, Unlimited, last[OperationsPerSecond], "the cap on operations has to be there first")
		}
		last = limit
	}
	assert.Positive(t, swaps)
	m.run(5 * time.Minute)
	assert.LessOrEqual(t, m.p99(), 2*tolerated)
	assert.Greater(t, m.percentOfDisk("a", 5*time.Minute), 70.0)
}

func TestADisksCapIsSharedByRequest(t *testing.T) {
	m := newModel(map[string]*job{"big": largeWrites(), "small": largeWrites(), "reader": largeWrites()})
	m.jobs["big"].Request = 3 * OneCPU
	m.jobs["reader"].direction = Read
	m.run(time.Minute)
	m.run(2 * time.Minute)
	assert.LessOrEqual(t, m.p99(), 2*tolerated)
	assert.InEpsilon(t, 3*m.jobs["small"].moved, m.jobs["big"].moved, 0.15)
	assert.InEpsilon(t, m.jobs["small"].moved, m.jobs["reader"].moved, 0.15)

	m.jobs["big"].depth = 0
	m.run(time.Minute)
	assert.Greater(t, m.percentOfDisk("small", time.Minute), 35.0, "what one does not use goes to the others")
}

func TestAHoldPutsBatchAtItsFloorUnlessProtectionIsOff(t *testing.T) {
	m := newModel(map[string]*job{"a": smallReads()})
	m.ownWait = 0
	m.held = true
	m.run(time.Second)
	assert.Equal(t, BoundHold, m.disk().Bound)
	assert.Equal(t, DiskFloor(), m.plan.SharesOf("a")[sda][Read])

	m.on = false
	m.ownWait = time.Millisecond
	m.run(time.Second)
	assert.Empty(t, m.plan.SharesOf("a"))
}

func TestAHoldLeavesADiskThatBatchDoesNotUse(t *testing.T) {
	m := newModel(map[string]*job{})
	m.held = true
	m.run(time.Second)
	assert.Empty(t, m.plan.SharesOf("a"))
}

func TestACapLetsAFlushAndAnExitFinish(t *testing.T) {
	load := largeWrites()
	m := newModel(map[string]*job{"a": load})
	m.run(10 * time.Second)
	m.held = true
	writeShare := func() float64 {
		m.run(time.Second)
		return float64(m.plan.SharesOf("a")[sda][Write][BytesPerSecond])
	}
	load.Memory.Dirty = 100 * MiB
	assert.InEpsilon(t, 10<<20, writeShare(), 0.1, "clean in ten seconds")
	load.Memory.Dirty = 10 * GiB
	assert.InEpsilon(t, 30<<20, writeShare(), 0.15, "half of what did harm")
	load.Memory.Dirty = 0
	load.Leaving = true
	assert.InEpsilon(t, 30<<20, writeShare(), 0.15)
}

func TestAWriterThatOthersWaitForIsSpedUpAndThenLetGo(t *testing.T) {
	load := largeWrites()
	m := newModel(map[string]*job{"a": load})
	m.run(10 * time.Second)
	m.held = true
	shareAfter := func(seconds int, awaited bool) int64 {
		for range seconds {
			if awaited {
				load.AwaitedAt = m.now
			}
			m.run(time.Second)
		}
		return m.plan.SharesOf("a")[sda][Write][BytesPerSecond]
	}
	assert.InEpsilon(t, 30<<20, shareAfter(9, true), 0.15)
	assert.EqualValues(t, Unlimited, shareAfter(2, true))
	assert.InEpsilon(t, 30<<20, shareAfter(10, true), 0.15, "the wait may be endless")
	assert.EqualValues(t, 4<<20, shareAfter(3, false))
}

func TestOperationsAreCappedOnlyForSmallDirectRequests(t *testing.T) {
	for _, each := range []struct {
		load   job
		capped bool
	}{
		{load: job{direction: Read, requestBytes: 4096, DiskUser: DiskUser{Memory: MemoryUse{Total: GiB, Dirty: GiB}}}, capped: true},
		{load: job{direction: Write, requestBytes: 4096, DiskUser: DiskUser{Memory: MemoryUse{Total: GiB}}}, capped: true},
		{load: job{direction: Write, requestBytes: 4096, DiskUser: DiskUser{Memory: MemoryUse{Total: GiB, Dirty: 20 * MiB}}}},
		{load: job{direction: Write, requestBytes: 4096}}, // its memory has not been read yet
		{load: job{direction: Read, requestBytes: MiB}},
	} {
		each.load.depth = 64
		m := newModel(map[string]*job{"a": &each.load})
		m.held = true
		m.run(5 * time.Second)
		assert.Equal(t, each.capped, m.plan.SharesOf("a")[sda][each.load.direction][OperationsPerSecond] != Unlimited, "%+v", each.load)
	}
}

func TestACappedWritersCacheIsBounded(t *testing.T) {
	load := largeWrites()
	m := newModel(map[string]*job{"a": load})
	boundWith := func(dirty Bytes) Bytes {
		load.Memory = MemoryUse{Total: 9 * GiB, Anonymous: GiB, InactiveCache: 8 * GiB, Dirty: dirty}
		m.run(time.Second)
		return m.plan.CacheBoundOf("a")
	}
	m.ownWait = 0
	assert.EqualValues(t, Unlimited, boundWith(2*GiB), "without a cap")
	m.held = true
	load.Memory.Dirty = 0
	assert.EqualValues(t, Unlimited, boundWith(10*MiB), "few dirty pages")
	assert.Equal(t, 3*GiB+mostSlack, boundWith(2*GiB), "dirty pages cannot be reclaimed")
	assert.Equal(t, 3*GiB+mostSlack, boundWith(3*GiB), "it does not follow them upwards")
	assert.Equal(t, GiB+leastCache, boundWith(10*MiB), "it stays while the workload writes")

	plan := Plan{Disks: m.plan}
	assert.Equal(t, GiB+leastCache, plan.Restriction("a", KindBatch).Bound.Soft)
	assert.Equal(t, unbounded(), plan.Restriction("a", KindBestEffort).Bound)
	assert.EqualValues(t, Unlimited, boundWith(0))
}

func TestADiskThatHasGoneIsForgotten(t *testing.T) {
	m := newModel(map[string]*job{"a": largeWrites()})
	m.run(time.Second)
	assert.Empty(t, PlanDisks(m.plan, DisksInput{Now: m.now + diskMemory, Elapsed: tick, Protect: true}).Disks)
}
