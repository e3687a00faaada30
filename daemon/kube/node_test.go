package kube_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/kube/kubetest"
	"github.com/ebbd/ebbd/policy"
)

func TestWhatANodeSays(t *testing.T) {
	var node kube.Node
	assert.Nil(t, node.Published())
	assert.Empty(t, node.Pressure())

	require.NoError(t, json.Unmarshal([]byte(`{"metadata":{"name":"a/b"},"status":{
		"capacity":{"cpu":"4","memory":"8Gi","ebbd/batch-cpu":"0"},
		"allocatable":{"cpu":"3500m","memory":"7Gi"},
		"conditions":[{"type":"MemoryPressure","status":"False"},{"type":"PIDPressure","status":"True"}]}}`), &node))
	assert.Equal(t, "/api/v1/nodes/a%2Fb", node.Path())
	assert.Equal(t, "PIDPressure", node.Pressure())
	assert.Equal(t, policy.Amounts{CPU: 500, Memory: policy.GiB}, node.Reserved())
	assert.Equal(t, &policy.Amounts{}, node.Published(), "zero is not absent")
}

func TestFollowOutlivesDeletionAndABrokenWatch(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		events := make(chan string)
		client := kubetest.NewClient(t, func(w http.ResponseWriter, request *http.Request) {
			assert.Equal(t, "metadata.name=node", request.URL.Query().Get("fieldSelector"))
			if request.URL.Query().Has("watch") {
				kubetest.ServeWatch(w, request, events)
				return
			}
			fmt.Fprint(w, oneObject)
		})
		nodes := make(chan *kube.Node)
		health := make(chan error)
		go kube.Follow(t.Context(), client, kube.NodesPath,
			func(node *kube.Node) { nodes <- node }, func(err error) { health <- err })
		assert.Equal(t, "a", (<-nodes).Metadata.Name)
		require.NoError(t, <-health)

		events <- `{"type":"DELETED","object":{"metadata":{"resourceVersion":"2"}}}`
		assert.Nil(t, <-nodes)
		events <- `<html>`
		require.ErrorContains(t, <-health, "watch /api/v1/nodes")
		require.NoError(t, <-health)
		events <- `{"type":"ADDED","object":{"metadata":{"name":"b","labels":7}}}`
		node := <-nodes
		assert.Equal(t, "b", node.Metadata.Name)
		assert.Error(t, node.Fault)
	})
}
