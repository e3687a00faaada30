package simnode_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/BurntSushi/toml"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func loadConfig(t *testing.T, node *simnode.Node) (settings config.Config) {
	decoded, err := toml.Decode(node.Config(), &settings)
	require.NoError(t, err)
	require.Empty(t, decoded.Undecoded())
	return settings
}

// send leaves its connection open, for the node's Close to end.
func send(t *testing.T, node *simnode.Node, method, path, body string) (int, io.Reader) {
	request, err := http.NewRequestWithContext(t.Context(), method, simnode.ServerURL+path, strings.NewReader(body))
	require.NoError(t, err)
	reply, err := (&http.Transport{DialContext: node.Dial}).RoundTrip(request)
	require.NoError(t, err)
	t.Cleanup(func() { reply.Body.Close() })
	return reply.StatusCode, reply.Body
}

func requireCode(t *testing.T, want int, node *simnode.Node, method, path, body string) {
	t.Helper()
	code, _ := send(t, node, method, path, body)
	require.Equal(t, want, code)
}

type watchEvent struct {
	Type   string
	Object kube.Object
}

func listAndWatch(t *testing.T, node *simnode.Node, path string) *json.Decoder {
	var list kube.Object
	_, body := send(t, node, http.MethodGet, path, "")
	require.NoError(t, json.NewDecoder(body).Decode(&list))
	_, body = send(t, node, http.MethodGet, path+"?watch=true&timeoutSeconds=300&resourceVersion="+list.Metadata.ResourceVersion, "")
	return json.NewDecoder(body)
}

func next(t *testing.T, events *json.Decoder) (event watchEvent) {
	require.NoError(t, events.Decode(&event))
	return event
}

func TestAPodFromBirthToEviction(t *testing.T) {
	onNode(t, simnode.Options{}, func(t *testing.T, node *simnode.Node) {
		const eviction = "/api/v1/namespaces/default/pods/job/eviction"
		events := listAndWatch(t, node, "/api/v1/pods")
		pod := node.AddPod(simnode.PodSpec{Name: "job"})
		node.AddPod(simnode.PodSpec{Unlisted: true})
		require.Equal(t, "ADDED", next(t, events).Type)
		require.Equal(t, pod.UID(), next(t, events).Object.Metadata.UID)

		node.RefuseEvictions(http.StatusTooManyRequests)
		requireCode(t, http.StatusTooManyRequests, node, http.MethodPost, eviction, "{}")
		node.RefuseEvictions(0)
		requireCode(t, http.StatusConflict, node, http.MethodPost, eviction, `{"deleteOptions":{"preconditions":{"uid":"other"}}}`)
		began := time.Now()
		requireCode(t, http.StatusCreated, node, http.MethodPost, eviction, "{}")
		require.NotEmpty(t, next(t, events).Object.Metadata.DeletionTimestamp)
		require.Equal(t, "DELETED", next(t, events).Type)
		require.Equal(t, time.Second, time.Since(began))
		require.False(t, pod.Group().Exists())
		require.Equal(t, 2, pod.Evictions())

		stuck := node.AddPod(simnode.PodSpec{Name: "job"})
		stuck.SetExitDelay(-1)
		requireCode(t, http.StatusCreated, node, http.MethodPost, eviction, "{}")
		time.Sleep(time.Hour)
		require.True(t, stuck.Group().Exists())

		requireCode(t, http.StatusCreated, node, http.MethodPost, "/api/v1/namespaces/default/events",
			`{"involvedObject":{"kind":"Pod","name":"job"},"reason":"Why","message":"Because."}`)
		require.Equal(t, []simnode.Event{{Reason: "Why", Pod: "job", Message: "Because."}}, node.Events())
	})
}

func TestPatchingTheNode(t *testing.T) {
	onNode(t, simnode.Options{}, func(t *testing.T, node *simnode.Node) {
		const status = "/api/v1/nodes/simnode/status"
		requireCode(t, http.StatusOK, node, http.MethodPatch, status,
			`{"metadata":{"annotations":{"a":"b"}},"status":{"capacity":{"batch":"5"},"conditions":[{"type":"Mine","status":"True"}]}}`)
		require.Equal(t, "5", node.Capacity()["batch"])
		require.Equal(t, map[string]string{"a": "b"}, node.Annotations())
		require.Equal(t, "True", node.Condition("Mine")["status"])

		node.PatchNode(`{"status":{"capacity":{"batch":null},"conditions":[{"type":"Mine","$patch":"delete"}]}}`)
		require.Equal(t, map[string]string{"cpu": "4", "memory": "8589934592"}, node.Capacity())
		require.Nil(t, node.Condition("Mine"))
		require.NotNil(t, node.Condition("Ready"))
	})
}

func TestHowWatchesEnd(t *testing.T) {
	onNode(t, simnode.Options{}, func(t *testing.T, node *simnode.Node) {
		const slos = "/apis/slo.koordinator.sh/v1alpha1/nodeslos"
		events := listAndWatch(t, node, slos)
		node.SetNodeSLO("{}")
		require.Equal(t, "ADDED", next(t, events).Type)
		require.ErrorIs(t, events.Decode(new(watchEvent)), io.EOF)

		for range 1000 {
			node.SetNodeSLO("{}")
		}
		_, body := send(t, node, http.MethodGet, slos+"?watch=true&resourceVersion=2", "")
		require.Equal(t, "ERROR", next(t, json.NewDecoder(body)).Type)

		events = listAndWatch(t, node, slos)
		node.SetAPIDown(true)
		require.ErrorIs(t, events.Decode(new(watchEvent)), io.ErrUnexpectedEOF)
		_, err := node.Dial(t.Context(), "tcp", "")
		require.ErrorIs(t, err, unix.ECONNREFUSED)

		node.SetAPIDown(false)
		events = listAndWatch(t, node, slos)
		node.Close()
		require.Error(t, events.Decode(new(watchEvent)))
	})
}
