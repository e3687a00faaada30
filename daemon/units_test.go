package daemon_test

import (
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

const (
	jobUnit    = "/batch.slice/job.scope"
	backupUnit = "/system.slice/backup.service"
)

func (r *rig) unit(cgroup string, limits policy.Amounts) *simnode.Pod {
	r.guard.expectUnit(cgroup)
	return r.AddUnit(cgroup, limits)
}

func (r *rig) busyUnit(cgroup string) *simnode.Pod {
	unit := r.unit(cgroup, policy.Amounts{})
	unit.Burn(4000)
	return unit
}

// onPlainHost runs a test with no sign of Kubernetes, on cgroup v1 and v2.
func onPlainHost(t *testing.T, test func(*testing.T, *rig)) {
	for name, v2 := range map[string]bool{"v1": false, "v2": true} {
		t.Run(name, func(t *testing.T) {
			onNode(t, simnode.Options{V2: v2, Systemd: true, NoTree: true}, func(t *testing.T, r *rig) {
				r.setKubelet(0)
				r.plain = true
				test(t, r)
			})
		})
	}
}

func TestAHostWithoutKubeletIsHealthyAndSilent(t *testing.T) {
	onPlainHost(t, func(t *testing.T, r *rig) {
		r.start()
		job := r.busyUnit(jobUnit)
		r.wait(3 * time.Minute)
		assert.Empty(t, r.problems())
		assert.Zero(t, r.log.count())
		assert.Equal(t, 1, r.status().Units)
		assert.InDelta(t, 4000, r.rate(job), 1, "nothing else wants the CPUs")
		assert.InDelta(t, 4000, float64(r.status().CPU.Use.Batch), 10)
		assert.Zero(t, r.status().CPU.Use.Host)
		assert.True(t, job.Group().Idle())
	})
}

func TestAKubeletThatComesLaterIsPickedUp(t *testing.T) {
	onPlainHost(t, func(t *testing.T, r *rig) {
		job := r.busyUnit(jobUnit)
		r.start()
		r.hold()
		r.plain = false
		r.reload()
		r.setKubelet(7, "kubelet")
		r.MakeTree()
		pod := r.busyBatch("pod")
		r.wait(10 * time.Second)
		assert.Empty(t, r.problems())
		rates := r.rates(2*time.Second, job, pod)
		assert.InDelta(t, float64(floor), rates[0]+rates[1], 15, "both kinds of batch share the floor")
		assert.InDelta(t, rates[0], rates[1], 15)
	})
}

func TestAUnitGetsItsOwnLimitsBack(t *testing.T) {
	onPlainHost(t, func(t *testing.T, r *rig) {
		job := r.unit(jobUnit, policy.Amounts{CPU: 1500, Memory: 7 * policy.GiB})
		job.Burn(4000)
		r.HostHold(5 * policy.GiB)
		r.start()
		r.hold()
		r.wait(settling)
		require.Equal(t, floor, job.Group().Quota())
		require.Less(t, job.Group().MemoryLimit(), 3*policy.GiB)

		// The operator raises its limit while it is held, and ebbd is upgraded.
		require.NoError(t, job.Group().Write(r.quotaFile(), "200000"))
		r.wait(time.Second)
		r.restart()
		r.wait(time.Second)
		require.Equal(t, floor, job.Group().Quota())
		assert.Contains(t, r.explain("job.scope"), "Its own limits are 2000m and 7Gi")

		r.stop()
		assert.EqualValues(t, 2000, job.Group().Quota())
		assert.Equal(t, 7*policy.GiB, job.Group().MemoryLimit())
		assert.False(t, job.Group().Idle())
	})
}

func TestAUnitsOwnLimitIsNeverLoosened(t *testing.T) {
	onPlainHost(t, func(t *testing.T, r *rig) {
		job := r.unit(jobUnit, policy.Amounts{CPU: 100, Memory: 64 * mib})
		job.Burn(4000)
		r.HostHold(5 * policy.GiB)
		r.start()
		r.hold()
		r.wait(settling)
		assert.EqualValues(t, 100, job.Group().Quota())
		assert.Equal(t, 64*mib, job.Group().MemoryLimit())

		require.NoError(t, job.Group().Write(r.memoryFile(), r.file("-1", "max")))
		r.wait(5 * time.Second)
		assert.Less(t, job.Group().MemoryLimit(), 3*policy.GiB, "without a limit it needs its bound")
	})
}

func TestOnlyTheNamedUnitsAreBatch(t *testing.T) {
	onPlainHost(t, func(t *testing.T, r *rig) {
		backup := r.busyUnit(backupUnit)
		database := r.AddUnit("/system.slice/postgresql.service", policy.Amounts{})
		r.start("batch.units = ['back*.service']")
		r.hold()
		r.wait(settling)
		assert.Equal(t, floor, backup.Group().Quota())
		assert.True(t, backup.Group().HasShares(policy.MinShares))
		assert.False(t, database.Group().Idle())

		r.reload()
		r.wait(time.Second)
		assertUntouched(t, backup)
	})
}

func assertUntouched(t *testing.T, unit *simnode.Pod) {
	t.Helper()
	assert.EqualValues(t, policy.Unlimited, unit.Group().Quota())
	assert.True(t, unit.Group().HasShares(1024))
	assert.False(t, unit.Group().Idle())
}

func TestAUnitThatStoppedBeingBatchBetweenTwoProcessesIsReleased(t *testing.T) {
	onPlainHost(t, func(t *testing.T, r *rig) {
		backup := r.busyUnit(backupUnit)
		r.start("batch.units = ['backup.service']")
		r.hold()
		r.wait(settling)
		require.NoError(t, r.end(syscall.SIGUSR2))
		require.Equal(t, floor, backup.Group().Quota())
		r.start()
		assertUntouched(t, backup)
	})
}

func TestALostRecordCostsAUnitNoneOfItsOwnLimits(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.unit(jobUnit, policy.Amounts{CPU: 1500, Memory: 64 * mib})
		r.batch("pod")
		require.NoError(t, os.WriteFile(r.options.RunDir+"/undo.jsonl", []byte("damaged\n"), 0o600))
		r.start()
		r.stop()
		assert.EqualValues(t, 1500, job.Group().Quota())
		assert.Equal(t, 64*mib, job.Group().MemoryLimit())
		assert.True(t, job.Group().HasShares(1024))
	})
}

func TestUnitsAreOnlyWatchedInObserveMode(t *testing.T) {
	onPlainHost(t, func(t *testing.T, r *rig) {
		backup := r.AddUnit(backupUnit, policy.Amounts{}) // the guard allows no write to it
		backup.Burn(4000)
		job := r.AddUnit(jobUnit, policy.Amounts{})
		job.Hold(anonymous(2 * policy.GiB))
		r.start("mode = 'observe'", "batch.units = ['backup.service']")
		r.HostHold(5700 * mib)
		r.wait(5 * time.Second)
		assert.Contains(t, r.explain("job.scope"), "Would have")
		assert.Zero(t, job.Evictions())
		assertUntouched(t, backup)
	})
}

func TestAUnitIsStoppedWhenMemoryIsShort(t *testing.T) {
	onPlainHost(t, func(t *testing.T, r *rig) {
		small, large := r.unit("/batch.slice/small.scope", policy.Amounts{}), r.unit(jobUnit, policy.Amounts{})
		small.Hold(anonymous(100 * mib))
		large.Hold(anonymous(2 * policy.GiB))
		large.SetExitDelay(-1)
		r.start()
		r.HostHold(5500 * mib)
		r.wait(time.Second)
		assert.Equal(t, 1, large.Evictions())
		assert.True(t, large.Group().Exists(), "it has its grace")
		r.wait(2 * time.Second)
		assert.False(t, large.Group().Exists())
		assert.Zero(t, small.Evictions())
		assert.Contains(t, r.explain("job.scope"), "Stopped it: memory headroom is")
		assert.Equal(t, 1, r.log.count(`"stopped"`, `"unit":"job.scope"`, "the unit holds 2Gi"))
	})
}

func TestNoUnitIsStoppedIfEvictionIsOff(t *testing.T) {
	onPlainHost(t, func(t *testing.T, r *rig) {
		job := r.unit(jobUnit, policy.Amounts{})
		job.Hold(anonymous(2 * policy.GiB))
		r.start("memory.evict = 'never'")
		r.HostHold(5500 * mib)
		r.wait(15 * time.Second)
		assert.Zero(t, job.Evictions())
		assert.Equal(t, []health.Code{health.MemoryShort}, r.problems())
	})
}

func TestAFullPodsRootCostsUnitsNothing(t *testing.T) {
	onNode(t, simnode.Options{V2: true, Memory: 32 * policy.GiB, PodsLimit: 6 * policy.GiB}, func(t *testing.T, r *rig) {
		job := r.unit(jobUnit, policy.Amounts{})
		job.Hold(anonymous(2 * policy.GiB))
		pod := r.batch("pod")
		pod.Hold(anonymous(200 * mib))
		r.start(evictAlways)
		r.service("web").Hold(anonymous(5500 * mib))
		r.wait(5 * time.Second)
		assert.Equal(t, 1, pod.Evictions())
		assert.Zero(t, job.Evictions())
		assert.EqualValues(t, policy.Unlimited, job.Group().MemoryLimit())
	})
}

func TestADrainLeavesUnits(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job, pod := r.busyUnit(jobUnit), r.batch("pod")
		r.start()
		r.order(control.Request{Verb: "drain", Evict: true})
		r.wait(5 * time.Second)
		assert.Equal(t, 1, pod.Evictions())
		assert.Zero(t, job.Evictions())
		assert.Zero(t, r.status().Pods[policy.KindBatch])
		assert.EqualValues(t, 3000, job.Group().Quota(), "it has a quota in place of the CPUs that pods get")
	})
}
