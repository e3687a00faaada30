package report

import (
	"encoding/json"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/kube/kubetest"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

func TestOnlyWhatDiffersIsPatched(t *testing.T) {
	const (
		amounts   = `{"ebbd/batch-cpu":"2000","ebbd/batch-memory":"0"}`
		canonical = `{"ebbd/batch-cpu":"2k","ebbd/batch-memory":"0"}`
		nulls     = `{"ebbd/batch-cpu":null,"ebbd/batch-memory":null}`
		offered   = `{"status":{"capacity":` + amounts + `,"allocatable":` + amounts + `}}`
		withdrawn = `{"status":{"capacity":` + nulls + `,"allocatable":` + nulls + `}}`

		koordinators = `"status":{"capacity":{"kubernetes.io/batch-cpu":"2k"}}`
		oldNulls     = `{"kubernetes.io/batch-cpu":null,"kubernetes.io/batch-memory":null}`
		noMark       = `"metadata":{"annotations":{"ebbd/batch-capacity":null}}`
	)
	offer := Wanted{Capacity: &policy.CapacityPlan{Offer: &policy.Amounts{CPU: 2000}}}
	noOffer := Wanted{Capacity: &policy.CapacityPlan{}}
	healthy := Wanted{Condition: &kube.Condition{Type: ConditionType, Status: "True", Reason: "Fine"}}
	condition := func(fields string) string {
		return `{"status":{"conditions":[{"type":"EbbdHealthy",` + fields + `}]}}`
	}

	for name, test := range map[string]struct {
		node   string
		wanted Wanted
		patch  string
	}{
		"a first offer": {node: `{}`, wanted: offer, patch: offered},
		"the same offer, respelled": {
			node:   `{"status":{"capacity":` + canonical + `,"allocatable":` + canonical + `}}`,
			wanted: offer,
		},
		"a key is lost, though its value is zero": {
			node: `{"status":{"capacity":` + amounts +
				`,"allocatable":{"ebbd/batch-cpu":"2k"}}}`,
			wanted: offer,
			patch:  offered,
		},
		"another program's offer stays": {node: `{` + koordinators + `}`, wanted: noOffer},
		"the last release's offer goes": {
			node:  `{"metadata":{"annotations":{"ebbd/batch-capacity":"advertised"}},` + koordinators + `}`,
			patch: `{` + noMark + `,"status":{"capacity":` + oldNulls + `,"allocatable":` + oldNulls + `}}`,
		},
		"but not once koord-manager has taken it over": {
			node:  `{"metadata":{"annotations":{"ebbd/batch-capacity":"","` + managerAnnotation + `":""}},` + koordinators + `}`,
			patch: `{` + noMark + `,"status":{}}`,
		},
		"an offer is withdrawn":  {node: offered, wanted: noOffer, patch: withdrawn},
		"nothing to withdraw":    {node: `{}`, wanted: noOffer},
		"capacity is left alone": {node: offered},
		"the same condition":     {node: condition(`"status":"True","reason":"Fine"`), wanted: healthy},
		"a new reason keeps the time": {
			node:   condition(`"status":"True","reason":"Other"`),
			wanted: healthy,
			patch:  condition(`"status":"True","reason":"Fine","message":""`),
		},
		"a new status is dated": {
			node:   condition(`"status":"False"`),
			wanted: healthy,
			patch:  condition(`"status":"True","reason":"Fine","message":"","lastTransitionTime":"2000-01-01T00:00:00Z"`),
		},
		"the condition is removed": {node: condition(`"status":"True"`), patch: condition(`"$patch":"delete"`)},
		"the same topology, respelled": {
			node:   `{"metadata":{"annotations":{"node.koordinator.sh/cpu-topology":"[ 1 ]"}}}`,
			wanted: Wanted{Topology: "[1]"},
		},
		"a first topology": {
			node:   `{}`,
			wanted: Wanted{Topology: "[1]"},
			patch:  `{"metadata":{"annotations":{"node.koordinator.sh/cpu-topology":"[1]"}}}`,
		},
	} {
		synctest.Test(t, func(t *testing.T) {
			var recorder kubetest.Recorder
			require.NoError(t, json.Unmarshal([]byte(test.node), &test.wanted.Node))
			wrote, err := Mend(t.Context(), kubetest.NewClient(t, recorder.ServeHTTP), test.wanted)
			require.NoError(t, err, name)
			assert.Equal(t, test.patch != "", wrote, name)
			writes := recorder.Take()
			if test.patch == "" {
				assert.Empty(t, writes, name)
				return
			}
			require.Len(t, writes, 1, name)
			assert.JSONEq(t, test.patch, string(writes[0].Body), name)
		})
	}
}

func TestRunPacesItsPatches(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recorder kubetest.Recorder
		board := health.NewBoard(zerolog.Nop())
		offers := make(chan Wanted)
		go Run(t.Context(), kubetest.NewClient(t, recorder.ServeHTTP), offers, board)
		offerFor := func(seconds int, version string) []kubetest.Write {
			node := &kube.Node{}
			node.Metadata = kube.Metadata{Name: "node", ResourceVersion: version}
			for range seconds {
				offers <- Wanted{Node: node, Topology: "[]", Condition: &kube.Condition{Status: "True"}}
				time.Sleep(time.Second)
			}
			return recorder.Take()
		}

		writes := offerFor(10, "1")
		require.Len(t, writes, 2, "the watch has not brought them back yet")
		assert.Equal(t, "/api/v1/nodes/node/status", writes[0].Path)
		assert.Equal(t, kube.StrategicPatch, writes[0].ContentType)
		assert.Equal(t, "/api/v1/nodes/node", writes[1].Path)
		assert.Equal(t, kube.MergePatch, writes[1].ContentType)
		assert.Len(t, offerFor(1, "1"), 2, "it never did")
		assert.Len(t, offerFor(1, "2"), 2, "a newer Node is mended at once")

		recorder.Refuse(http.StatusForbidden)
		assert.Less(t, len(offerFor(60, "3")), 10, "refusals are spaced out")
		problems := board.Problems()
		require.Len(t, problems, 1)
		assert.Equal(t, health.ReportFailing, problems[0].Code)

		recorder.Refuse(0)
		offerFor(31, "3")
		assert.Empty(t, board.Problems())
	})
}

func TestTheTopologyAnnotation(t *testing.T) {
	machine := &topology.Machine{CPUs: []topology.CPU{{ID: 4, Core: 3, Socket: 2, Node: 1, L3: 9}}}
	assert.JSONEq(t, `{"detail":[{"id":4,"core":3,"socket":2,"node":1}]}`, Topology(machine))
}
