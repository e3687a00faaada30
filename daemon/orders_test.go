package daemon_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
)

var drainAndEvict = control.Request{Verb: "drain", Evict: true}

func (r *rig) annotateOrder(order string) {
	r.PatchNode(fmt.Sprintf(`{"metadata":{"annotations":{"ebbd/order":%q}}}`, order))
	r.wait(time.Second)
}

func TestAHoldLastsUntilResume(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start()
		r.hold()
		r.wait(time.Minute)
		assert.Equal(t, floor, job.Group().Quota())

		r.resume()
		r.wait(settling)
		assert.Equal(t, noQuota, job.Group().Quota())
		assert.Contains(t, r.explain(""), "The operator ordered: resume.")
	})
}

func TestATimedHoldRunsOutEvenAcrossARestart(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start()
		orders := r.order(control.Request{Verb: "hold", For: 30 * time.Second})
		assert.Equal(t, 30*time.Second, time.Until(orders.HoldUntil))
		r.wait(10 * time.Second)
		r.restart()
		r.wait(19 * time.Second)
		assert.Equal(t, floor, job.Group().Quota())

		r.wait(settling)
		assert.Equal(t, noQuota, job.Group().Quota())
		assert.Equal(t, 1, r.log.count("The hold has run out."))
	})
}

func TestADrainOffersNoRoomAndEvictsNothing(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.batch("job")
		r.start(advertise)
		r.wait(30 * time.Second)
		require.Contains(t, r.Capacity(), batchCPU)
		r.order(control.Request{Verb: "drain"})
		r.wait(0)
		assert.NotContains(t, r.Capacity(), batchCPU)
		r.wait(settling)
		assert.Zero(t, job.Evictions())
	})
}

func TestADrainEvictsEachBatchPodOnce(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		pods := r.quietBatch(12, batchSpec)
		pods[0].SetExitDelay(40 * time.Second)
		r.service("web")
		r.critical("cni")
		r.bestEffort("shell")
		r.start()
		r.order(drainAndEvict)
		r.wait(time.Second)
		assert.EqualValues(t, 5, r.status().Evictions.Accepted)

		r.wait(time.Minute)
		for _, pod := range pods {
			assert.Equal(t, 1, pod.Evictions())
			assert.Equal(t, []string{"EvictedByEbbd"}, r.eventsOf(pod))
		}
		assert.Len(t, r.pods(), 3)
		assert.Zero(t, r.log.count(string(health.EvictionStuck)))
	})
}

func TestADrainThatWasOnlyObservedIsCarriedOutLater(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.batch("job")
		r.start(observe)
		r.annotateOrder("drain-evict")
		r.wait(time.Minute)
		require.Zero(t, job.Evictions())
		assert.Equal(t, []health.Code{health.OrderIneffective}, r.problems())
		assert.Contains(t, r.explain("job"), "Would have evicted it")

		r.reload()
		r.wait(5 * time.Second)
		assert.Equal(t, 1, job.Evictions())
	})
}

func TestAnOrderThatCannotTakeEffectIsRefused(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		refusal := func(request control.Request) error {
			_, err := r.daemon.Answer(request)
			return err
		}
		r.start(observe, advertise)
		require.ErrorContains(t, refusal(control.Request{Verb: "hold"}), "observe mode")
		require.ErrorContains(t, refusal(drainAndEvict), "observe mode")
		r.reload()
		require.ErrorContains(t, refusal(control.Request{Verb: "drain"}), "batch_capacity is off")
		assert.Zero(t, r.status().Orders)
	})
}

func TestAnOrderOnTheNodeCanRunOut(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start()
		r.annotateOrder("hold until " + time.Now().Add(time.Minute).Format(time.RFC3339))
		r.SetAPIDown(true)
		r.restart()
		r.wait(55 * time.Second)
		assert.Equal(t, floor, job.Group().Quota())

		r.wait(5*time.Second + settling)
		assert.Equal(t, noQuota, job.Group().Quota())

		r.SetAPIDown(false)
		r.wait(time.Minute)
		assert.Zero(t, r.status().Orders)
	})
}

func TestTheNodesAnnotationGivesOrders(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start(advertise)
		r.annotateOrder("hold")
		assert.Equal(t, floor, job.Group().Quota())

		r.resume()
		r.annotateOrder("halt")
		assert.Equal(t, control.Orders{Hold: true, Annotation: "hold"}, r.status().Orders)
		assert.Equal(t, []health.Code{health.BadAnnotation}, r.problems())

		r.annotateOrder("drain")
		r.wait(settling)
		assert.Equal(t, noQuota, job.Group().Quota())
		assert.Zero(t, job.Evictions())
		assert.Empty(t, r.problems())

		r.annotateOrder("drain-evict")
		assert.Equal(t, 1, job.Evictions())
	})
}
