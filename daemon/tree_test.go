package daemon_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestTheTreeComesLate(t *testing.T) {
	onNode(t, simnode.Options{V2: true, NoTree: true}, func(t *testing.T, r *rig) {
		r.start()
		assert.Empty(t, r.problems(), "kubelet takes a while after a boot")
		r.wait(15 * time.Second)
		assert.Equal(t, []health.Code{health.NoCgroups}, r.problems())
		assert.Empty(t, r.pods())

		r.MakeTree()
		job := r.add(policy.KindBatch, limitedSpec("job"))
		r.wait(3 * time.Second)
		assert.Empty(t, r.problems())
		assert.Equal(t, 512*mib, job.Group().MemoryLimit())
	})
}

func TestTheTreeVanishesAndComesBack(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.busyBatch("before")
		r.start()
		r.hold()
		r.wait(settling)
		r.RemoveTree()
		r.wait(5 * time.Second)
		assert.Equal(t, []health.Code{health.NoCgroups}, r.problems())
		assert.Equal(t, 1, r.probes.open(), "the one that is left is for units")
		assert.Contains(t, r.status().Cgroups, "no pods")

		r.MakeTree()
		job := r.busyBatch("after")
		r.wait(3 * time.Second)
		assert.Empty(t, r.problems())
		assert.Equal(t, floor, job.Group().Quota())
	})
}

func TestProblemsOfATreeGoWithIt(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.probes.failure = syscall.EPERM
		r.twoVictims()
		r.RefuseEvictions(http.StatusTooManyRequests)
		r.start(evictAlways)
		r.squeeze()
		require.Subset(t, r.problems(), []health.Code{health.EvictionBlocked, health.NoBPF})

		r.probes.failure = nil
		r.RemoveTree()
		r.wait(15 * time.Second)
		assert.Equal(t, []health.Code{health.NoCgroups}, r.problems())
	})
}

func TestATreeThatIsNoLongerTheOneIsReleased(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start()
		r.hold()
		r.wait(settling)
		r.reload("node.pods_cgroup = '/elsewhere'")
		assert.Equal(t, noQuota, job.Group().Quota())
		assert.Equal(t, []health.Code{health.NoCgroups}, r.problems())
	})
}

func TestAnOverflowLosesNoPod(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		old := r.batch("old")
		r.start()
		r.LoseNotices()
		old.Delete()
		job := r.add(policy.KindBatch, limitedSpec("job"))
		require.Equal(t, noLimit, job.Group().MemoryLimit())

		r.Overflow()
		r.wait(time.Millisecond)
		assert.Equal(t, 512*mib, job.Container().MemoryLimit())
		assert.Len(t, r.pods(), 1)
		assert.EqualValues(t, 1, r.status().Counters.Overflows)
	})
}

func TestScansStandInForWatches(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.FailWatches(syscall.ENOSPC)
		r.start()
		job := r.add(policy.KindBatch, limitedSpec("job"))
		r.wait(2 * time.Second)
		assert.Equal(t, 512*mib, job.Container().MemoryLimit())
		assert.Equal(t, []health.Code{health.Unwatched}, r.problems())

		r.FailWatches(nil)
		r.wait(2 * time.Second)
		assert.Empty(t, r.problems())
	})
}

func TestAMissingControlFileIsAProblem(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		job.Group().HideFile(r.quotaFile())
		r.start()
		r.hold()
		r.wait(2 * time.Second)
		assert.Equal(t, []health.Code{health.WriteFailing}, r.problems())
		assert.Contains(t, r.pods()[0].Fault, r.quotaFile())

		job.Group().ShowFile(r.quotaFile())
		r.wait(settling)
		assert.Empty(t, r.problems())
		assert.Equal(t, floor, job.Group().Quota())
	})
}

func TestUnreadableMemoryIsAProblem(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.service("web").Hold(anonymous(5 * gib))
		job := r.batch("job")
		r.start()
		bound := job.Group().MemoryLimit()
		r.PodsRoot().HideFile("memory.stat")
		r.wait(settling)
		assert.Equal(t, []health.Code{health.ReadFailing}, r.problems())
		assert.Equal(t, bound, job.Group().MemoryLimit())
	})
}

func TestAPodWhoseMemoryCannotBeReadKeepsItsBound(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.service("web").Hold(anonymous(4 * gib))
		job := r.batch("job")
		job.Hold(anonymous(2 * gib))
		r.start()
		bound := job.Group().MemoryLimit()
		job.Group().HideFile("memory.stat")
		r.wait(time.Minute)
		assert.Equal(t, bound, job.Group().MemoryLimit())
		assert.Greater(t, job.Group().MemoryHigh(), 2*gib)
	})
}

func TestWhatKubeletResetsIsRepaired(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.add(policy.KindBatch, limitedSpec("job"))
		job.Burn(flatOut)
		r.start()
		r.hold()
		r.wait(time.Second)
		r.ResetByKubelet()
		r.wait(time.Millisecond)
		assert.Equal(t, floor, job.Group().Quota())
		assert.Equal(t, 512*mib, job.Group().MemoryLimit())
		assert.NotZero(t, r.status().Counters.Repairs)
	})
}

func TestTheRuntimeNamesAContainerBeforeKubeletDoes(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.runtime.bundles = true
		r.runtime.createdAt = time.Now().Add(4100 * time.Millisecond)
		r.start()
		var limited time.Time
		r.guard.onWrite(func(w write) {
			if w.file == r.memoryFile() && strings.Contains(w.dir, "c000") {
				limited = time.Now()
			}
		})
		spec := limitedSpec("job")
		spec.StepPause = time.Second
		job := r.add(policy.KindBatch, spec)
		assert.Equal(t, 512*mib, job.Container().MemoryLimit())
		assert.True(t, limited.Before(time.Now()), "the container was limited only once it had started")
	})
}
