package daemon_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

const evictAlways = "memory.evict = 'always'"

// twoVictims holds 1 GiB in each. The first has the lower priority.
func (r *rig) twoVictims() (first, second *simnode.Pod) {
	first = r.batch("first")
	first.Hold(anonymous(gib))
	spec := batchSpec("second", 1000)
	spec.Priority = 10
	second = r.add(policy.KindBatch, spec)
	second.Hold(anonymous(gib))
	return first, second
}

// squeeze leaves so little beside twoVictims that one has to go.
func (r *rig) squeeze() {
	r.service("web").Hold(anonymous(5500 * mib))
	r.wait(time.Second)
}

func TestAnEvictionIsReported(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		first, second := r.twoVictims()
		r.bestEffort("shell").Hold(anonymous(100 * mib))
		r.start(evictAlways)
		r.squeeze()
		r.wait(time.Minute)

		assert.Equal(t, 1, first.Evictions())
		assert.Zero(t, second.Evictions())
		assert.Equal(t, 1, r.log.count(`"evicted"`, fullName(first)))
		assert.EqualValues(t, 1, r.counter("ebbd_evictions_total", "accepted"))
		assert.Equal(t, []string{"EvictedByEbbd"}, r.eventsOf(first))
		assert.Contains(t, r.explain("first"), "default/first no longer runs on this node.\nEvicted it: memory headroom is")
		assert.Empty(t, r.problems())
	})
}

func TestAVictimThatCannotExitIsPassedOver(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		first, second := r.twoVictims()
		first.SetExitDelay(-1)
		r.start(evictAlways)
		r.squeeze()
		r.wait(5 * time.Second)
		require.Equal(t, 1, first.Evictions())
		require.Zero(t, second.Evictions())

		r.wait(time.Minute)
		assert.Equal(t, 1, first.Evictions())
		assert.Equal(t, 1, second.Evictions())
		assert.Equal(t, []health.Code{health.EvictionStuck}, r.problems())
		assert.Contains(t, r.explain("first"), "no longer counts on its memory")

		first.Delete()
		r.wait(2 * time.Second)
		assert.Empty(t, r.problems())
	})
}

func TestAVictimHasCPUToExitWithUnderAHold(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		first, _ := r.twoVictims()
		first.SetExitDelay(-1)
		first.Burn(flatOut)
		r.start(evictAlways)
		r.hold()
		r.squeeze()
		r.wait(time.Second)
		assert.InDelta(t, 1000, r.rate(first), 50)

		r.wait(20 * time.Second)
		assert.InDelta(t, float64(floor), r.rate(first), 25)
	})
}

func TestARefusedEvictionIsTriedAgain(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		first, second := r.twoVictims()
		r.RefuseEvictions(http.StatusTooManyRequests)
		r.start(evictAlways)
		r.squeeze()
		r.wait(time.Second)
		assert.Equal(t, 1, first.Evictions())
		assert.Equal(t, 1, second.Evictions())
		assert.Contains(t, r.problems(), health.EvictionBlocked)
		assert.EqualValues(t, 2, r.counter("ebbd_evictions_total", "refused"))
		assert.Contains(t, r.explain("first"), "Its eviction was refused")

		r.RefuseEvictions(0)
		r.wait(20 * time.Second)
		assert.False(t, first.Group().Exists())
		assert.True(t, second.Group().Exists())
		assert.Empty(t, r.problems())
	})
}

func TestAShortageThatEbbdMayNotEndIsAProblem(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		first, _ := r.twoVictims()
		r.start("memory.evict = 'never'")
		r.squeeze()
		r.wait(15 * time.Second)
		assert.Zero(t, first.Evictions())
		assert.Equal(t, []health.Code{health.MemoryShort}, r.problems())
	})
}

func TestBatchThatStallsAtItsSoftBoundIsEvicted(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.service("web").Hold(anonymous(5 * gib))
		job := r.busyBatch("job")
		r.start(evictAlways)
		r.grow(job, 2100*mib, anonymous)
		r.wait(10 * time.Second)
		require.Less(t, job.Group().MemoryHigh(), 2100*mib)
		require.Zero(t, job.Evictions())

		r.wait(15 * time.Second)
		assert.Contains(t, r.explain("job"), "Evicted it: batch has stalled")
	})
}
