package kubetest

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/kube"
)

// The bubble also fails if a goroutine of the client's outlives the test, as an idle connection's would.
func TestADayOfWatchingAndWritingLeavesNothingRunning(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recorder Recorder
		events := make(chan string)
		client := NewClient(t, func(w http.ResponseWriter, request *http.Request) {
			switch {
			case request.Method != http.MethodGet:
				recorder.ServeHTTP(w, request)
			case request.URL.Query().Has("watch"):
				ServeWatch(w, request, events)
			default:
				fmt.Fprint(w, `{"metadata":{"resourceVersion":"1"},"items":[]}`)
			}
		})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		nodes := make(chan *kube.Node, 2)
		go kube.Follow(ctx, client, kube.NodesPath, func(node *kube.Node) { nodes <- node },
			func(err error) { assert.NoError(t, err) })

		time.Sleep(24*time.Hour + time.Millisecond)
		require.Len(t, nodes, 1, "each watch resumes where the last one ended")
		assert.Nil(t, <-nodes)
		events <- `{"type":"ADDED","object":{"metadata":{"name":"node"}}}`
		assert.Equal(t, NodeName, (<-nodes).Metadata.Name)

		recorder.Refuse(http.StatusConflict)
		err := client.Send(ctx, http.MethodPut, "/a", kube.JSON, 7, nil)
		assert.Equal(t, http.StatusConflict, kube.StatusCode(err))
		want := Write{Method: http.MethodPut, Path: "/a", ContentType: kube.JSON, Body: []byte("7")}
		assert.Equal(t, []Write{want}, recorder.Take())
	})
}
