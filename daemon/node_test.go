package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/policy"
)

const (
	advertise = "report.batch_capacity = true"
	condition = "report.condition = true"
)

func (r *rig) offeredCPU() int64 {
	millicores, err := kube.Quantity(r.Capacity()[batchCPU]).Value()
	require.NoError(r.t, err)
	return millicores
}

func TestTheNodeOffersWhatServicesLeave(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		web := r.service("web")
		web.Burn(1000)
		web.Hold(anonymous(gib))
		r.bestEffort("shell").Hold(anonymous(gib))
		job := r.busyBatch("job")
		job.Hold(anonymous(gib))
		r.start(advertise, "report.topology = true")
		r.wait(30 * time.Second)
		assert.InDelta(t, 4000*0.6-1000, r.offeredCPU(), 20)
		assert.InEpsilon(t, float64(8*gib)*0.65-float64(2*gib), float64(r.status().Capacity.Advertised.Memory), 0.01)
		assert.Contains(t, r.Annotations(), report.TopologyAnnotation)

		web.Burn(2300)
		r.wait(30 * time.Second)
		assert.NotContains(t, r.Capacity(), batchCPU, "less than the pods claim is no offer")

		job.Delete()
		r.wait(settling)
		assert.InDelta(t, 4000*0.6-2300, r.offeredCPU(), 20)
	})
}

func TestTheConditionNamesTheWorstProblem(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.start(condition)
		r.wait(time.Second)
		assert.Subset(t, r.Condition(report.ConditionType), map[string]string{"status": "True", "reason": "Healthy"})

		r.reload("nonsense")
		r.wait(2 * time.Second)
		assert.Subset(t, r.Condition(report.ConditionType), map[string]string{"status": "False", "reason": "reload-rejected"})

		r.reload()
		r.wait(2 * time.Second)
		assert.Nil(t, r.Condition(report.ConditionType))
	})
}

func TestAStopLeavesTheNodeWithNoNewRoom(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.batch("job")
		r.start(advertise, condition)
		r.wait(30 * time.Second)
		require.EqualValues(t, 2400, r.offeredCPU())

		r.stop()
		assert.NotContains(t, r.Capacity(), batchCPU)
		assert.Equal(t, "Stopped", r.Condition(report.ConditionType)["reason"])
	})
}

func TestRoomThatAnotherProgramOffersIsNotOfferedAgain(t *testing.T) {
	const patch = `{"status":{"capacity":{"kubernetes.io/batch-cpu":%s}}}`
	onV2(t, func(t *testing.T, r *rig) {
		r.start(advertise)
		r.wait(30 * time.Second)
		require.EqualValues(t, 2400, r.offeredCPU())

		r.PatchNode(fmt.Sprintf(patch, `"100"`))
		r.wait(time.Second)
		assert.NotContains(t, r.Capacity(), batchCPU)
		assert.Equal(t, "100", r.Capacity()[kube.KoordinatorCPU])
		assert.Equal(t, []health.Code{health.CapacityOwned}, r.problems())

		r.PatchNode(fmt.Sprintf(patch, "null"))
		r.wait(5 * time.Second)
		assert.EqualValues(t, 2400, r.offeredCPU())
	})
}

func TestAFigureNeverFallsInPlace(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		web := r.service("web")
		r.start(advertise)
		r.wait(30 * time.Second)
		last := r.offeredCPU()
		web.Burn(1500)
		for range 300 {
			r.wait(100 * time.Millisecond)
			offered := r.offeredCPU()
			require.True(t, offered == 0 || offered >= last, "from %d to %d", last, offered)
			last = offered
		}
		assert.InDelta(t, 900, last, 100)
	})
}

func TestARestartRemembersThePeaks(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		web := r.service("web")
		web.Burn(1500)
		r.start(advertise)
		r.wait(30 * time.Second)
		web.Burn(0)
		r.restart()
		r.wait(4 * time.Minute)
		assert.InDelta(t, 900, r.offeredCPU(), 20)

		r.wait(2 * time.Minute)
		assert.EqualValues(t, 2400, r.offeredCPU())
	})
}

func TestObserveModeTakesBackWhatTheNodeSaid(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.batch("job")
		r.start(advertise, condition)
		r.wait(30 * time.Second)
		require.Contains(t, r.Capacity(), batchCPU)

		r.setKoordlet(7)
		r.wait(settling)
		assert.NotContains(t, r.Capacity(), batchCPU)
		assert.Subset(t, r.Condition(report.ConditionType), map[string]string{"status": "False", "reason": "rival-agent"})

		r.setKoordlet(0)
		r.wait(settling)
		require.Contains(t, r.Capacity(), batchCPU)
		r.reload(advertise, condition, observe)
		r.wait(time.Second)
		assert.NotContains(t, r.Capacity(), batchCPU)
		assert.Nil(t, r.Condition(report.ConditionType))
	})
}

func TestSuppressionGoesOnWithoutTheAPIServer(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.critical("cni").Burn(500)
		r.start()
		r.SetAPIDown(true)
		r.hold()
		late := r.add(policy.KindBatch, limitedSpec("late"))
		late.Burn(flatOut)
		r.wait(time.Minute)
		assert.Equal(t, []health.Code{health.NoPodList, health.NoNode}, r.problems())
		rates := r.rates(5*time.Second, job, late)
		assert.InEpsilon(t, float64(floor), rates[0]+rates[1], 0.05)

		r.SetAPIDown(false)
		r.wait(time.Minute)
		assert.Empty(t, r.problems())
		assert.Equal(t, 512*mib, late.Group().MemoryLimit())
	})
}

func TestAStandaloneKubeletIsAskedForEachNewPod(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		dropIn := filepath.Join(filepath.Dir(r.options.ConfigPath), "conf.d", "standalone.toml")
		require.NoError(t, os.Mkdir(filepath.Dir(dropIn), 0o700))
		require.NoError(t, os.WriteFile(dropIn, []byte("kubernetes.kubeconfig = 'none'\nkubernetes.pod_source = 'auto'"), 0o600))
		r.start()
		job := r.add(policy.KindBatch, limitedSpec("job"))
		r.wait(100 * time.Millisecond)
		assert.Equal(t, "kubelet", r.status().PodSource)
		assert.Equal(t, 512*mib, job.Group().MemoryLimit())

		job.Delete()
		r.wait(5 * time.Second)
		assert.Zero(t, r.status().Capacity.Claimed)
	})
}
