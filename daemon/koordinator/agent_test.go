package koordinator

import (
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube/kubetest"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/policy"
)

// rig is an agent on an API server whose collections start empty.
type rig struct {
	*Agent
	kubetest.Recorder
	events map[string]chan string // by collection
}

func runAgent(t *testing.T, writes bool) *rig {
	r := &rig{events: map[string]chan string{}}
	for _, need := range needs {
		r.events[need.path] = make(chan string)
	}
	client := kubetest.NewClient(t, func(w http.ResponseWriter, request *http.Request) {
		switch {
		case request.Method != http.MethodGet:
			r.ServeHTTP(w, request)
		case request.URL.Query().Has("watch"):
			kubetest.ServeWatch(w, request, r.events[request.URL.Path])
		default:
			fmt.Fprint(w, `{"metadata":{"resourceVersion":"1"},"items":[]}`)
		}
	})
	r.Agent = NewAgent(client, health.NewBoard(zerolog.Nop()), t.TempDir(), writes)
	r.proc = t.TempDir()
	go r.Run(t.Context())
	synctest.Wait()
	return r
}

func (r *rig) announce(path, change, text string) {
	r.events[path] <- fmt.Sprintf(`{"type":%q,"object":%s}`, change, text)
	synctest.Wait()
}

// survey reports usage every ten seconds, and returns the writes.
func (r *rig) survey(length time.Duration) []kubetest.Write {
	for range length / (10 * time.Second) {
		r.Observe(Usage{At: time.Now(), Node: []policy.Amounts{{CPU: 1500, Memory: policy.MiB}}})
		time.Sleep(10 * time.Second)
	}
	return r.Take()
}

func (r *rig) problems() []health.Code {
	var codes []health.Code
	for _, problem := range r.board.Problems() {
		codes = append(codes, problem.Code)
	}
	return codes
}

const newMetric = `{"metadata":{"name":"node","resourceVersion":"2"}}`

func TestTheLastReadableNodeSLOApplies(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := runAgent(t, true)
		assert.Zero(t, <-r.Settings())

		r.announce(sloPath, "ADDED", `{"spec":{"resourceUsedThresholdWithBE":{
			"enable":true,"cpuSuppressPolicy":"cfsQuota","cpuSuppressThresholdPercent":0}}}`)
		overlay := <-r.Settings()
		assert.Equal(t, policy.SuppressQuota, overlay.CPU.Suppress)
		assert.Contains(t, overlay.TOML(), "threshold_percent = 0")

		r.announce(sloPath, "MODIFIED", `{"spec":{"resourceUsedThresholdWithBE":{"enable":"yes"}}}`)
		time.Sleep(time.Minute)
		assert.Empty(t, r.Settings())
		assert.Equal(t, []health.Code{health.KoordinatorAPI}, r.problems())

		r.announce(sloPath, "MODIFIED", `{"spec":{"resourceQOSStrategy":{"beClass":{"memoryQOS":{"enable":true}}}}}`)
		assert.Equal(t, policy.SuppressOff, (<-r.Settings()).CPU.Suppress)
		assert.Equal(t, []health.Code{health.KoordinatorExtra}, r.problems())

		r.announce(sloPath, "DELETED", `{}`)
		assert.Zero(t, <-r.Settings())
		assert.Empty(t, r.problems())
	})
}

func TestUsageIsReportedAtOnceAndThenEachMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := runAgent(t, true)
		assert.Empty(t, r.survey(time.Minute), "koord-manager creates the object")

		r.announce(metricPath, "ADDED", newMetric)
		writes := r.Take()
		require.Len(t, writes, 1)
		assert.Equal(t, metricPath+"/node/status", writes[0].Path)
		assert.Contains(t, string(writes[0].Body), `"nodeUsage":{"resources":{"cpu":"1500m","memory":"1024Ki"}}`)
		assert.Len(t, r.survey(3*time.Minute+10*time.Second), 3)
		assert.Empty(t, r.problems())
	})
}

func TestARefusedReportIsAProblemUntilItIsAcceptedOrNotNeeded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := runAgent(t, true)
		r.announce(metricPath, "ADDED", newMetric)
		refused := []health.Code{health.NodeMetricStale, health.KoordinatorAPI}

		r.Refuse(http.StatusForbidden)
		assert.Len(t, r.survey(3*time.Minute), 18, "one try a survey")
		assert.Equal(t, refused, r.problems())
		r.Refuse(0)
		r.survey(10 * time.Second)
		assert.Empty(t, r.problems())

		r.Refuse(http.StatusForbidden)
		r.survey(3 * time.Minute)
		assert.Equal(t, refused, r.problems())
		r.announce(metricPath, "DELETED", newMetric)
		assert.Empty(t, r.problems())
	})
}

func TestAnObserverWritesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := runAgent(t, false)
		r.Offer(layout(nil))
		r.announce(metricPath, "ADDED", newMetric)
		assert.Empty(t, r.survey(3*time.Minute))
		assert.Equal(t, []health.Code{health.NodeMetricStale}, r.problems())
	})
}

func TestTheTopologyIsCreatedAndThenMended(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := runAgent(t, true)
		l := layout(nil)
		l.Node.Metadata.Name = "node"
		l.Node.Metadata.UID = "node-uid"
		r.Offer(l)
		synctest.Wait()
		writes := r.Take()
		require.Len(t, writes, 1)
		assert.Equal(t, http.MethodPost, writes[0].Method)
		created := string(writes[0].Body)
		assert.Contains(t, created, `"uid":"node-uid"`)

		r.announce(topologyPath, "ADDED", created)
		time.Sleep(time.Minute)
		assert.Empty(t, r.Take(), "what was created needs no mending")

		changed := decode[resourceTopology](t, created)
		changed.Metadata.ResourceVersion = "7"
		changed.Zones = []object{{"name": "another's"}, changed.Zones[0]}
		r.announce(topologyPath, "MODIFIED", report.ToJSON(changed))
		writes = r.Take()
		require.Len(t, writes, 1)
		assert.Equal(t, topologyPath+"/node", writes[0].Path)
		patch := decode[resourceTopology](t, string(writes[0].Body))
		assert.Equal(t, "7", patch.Metadata.ResourceVersion)
		require.Len(t, patch.Zones, 3)
		assert.Equal(t, "another's", patch.Zones[0]["name"])

		r.Refuse(http.StatusConflict)
		time.Sleep(time.Minute)
		assert.Less(t, len(r.Take()), 10, "refusals are spaced out")
		assert.Equal(t, []health.Code{health.KoordinatorAPI}, r.problems())
	})
}
