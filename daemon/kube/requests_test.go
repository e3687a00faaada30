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

func TestAnEventNamesItsPodAndReason(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recorder kubetest.Recorder
		client := kubetest.NewClient(t, recorder.ServeHTTP)
		pod := &policy.Pod{Namespace: "ns", Name: "p", UID: "u"}
		require.NoError(t, client.RecordEvent(t.Context(), pod, "Killed", "why"))
		writes := recorder.Take()
		require.Len(t, writes, 1)
		assert.Equal(t, "/api/v1/namespaces/ns/events", writes[0].Path)
		assert.JSONEq(t, `{
			"metadata": {"generateName": "ebbd-"},
			"involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": "ns", "name": "p", "uid": "u"},
			"source": {"component": "ebbd", "host": "node"},
			"type": "Warning", "reason": "Killed", "message": "why", "count": 1,
			"firstTimestamp": "2000-01-01T00:00:00Z", "lastTimestamp": "2000-01-01T00:00:00Z"}`, string(writes[0].Body))
	})
}

func TestEvictingAPodThatIsGoneSucceeds(t *testing.T) {
	client := kubetest.NewClient(t, http.NotFound)
	assert.NoError(t, client.Evict(t.Context(), &policy.Pod{Namespace: "ns", Name: "p"}, 0))
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	client := kubetest.NewClient(t, func(w http.ResponseWriter, request *http.Request) {
		var review struct {
			Spec struct{ ResourceAttributes kube.Permission }
		}
		assert.NoError(t, json.NewDecoder(request.Body).Decode(&review))
		fmt.Fprintf(w, `{"status":{"allowed":%t}}`, review.Spec.ResourceAttributes.Verb == "get")
	})
	require.NoError(t, client.Check(t.Context(), kube.Permission{Verb: "get", Resource: "nodes"}))
	err := client.Check(t.Context(), kube.Permission{Verb: "list", Resource: "nodes"})
	require.EqualError(t, err, "missing permission: list on nodes")
	err = client.Check(t.Context(), kube.Permission{Verb: "patch", Group: "g.io", Resource: "a", Subresource: "status"})
	require.EqualError(t, err, "missing permission: patch on a/status.g.io")

	err = kube.NewClient(kube.Endpoints{}).Check(t.Context(), kube.Permission{})
	assert.ErrorIs(t, err, kube.ErrNoKubeconfig)
}
