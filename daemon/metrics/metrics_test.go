package metrics_test

import (
	"errors"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/metrics"
	"github.com/ebbd/ebbd/daemon/runqueue"
	"github.com/ebbd/ebbd/policy"
)

func freeAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

func scrape(t *testing.T, status func() (control.Status, error)) (code int, text string) {
	address := freeAddress(t)
	server, err := metrics.Serve(address, status)
	require.NoError(t, err)
	defer server.Close()
	reply, err := http.Get("http://" + address + "/metrics")
	require.NoError(t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	require.NoError(t, err)
	return reply.StatusCode, string(body)
}

func TestTheStatusIsServed(t *testing.T) {
	status := control.Status{
		Mode:      "enforce",
		Problems:  []health.Problem{{Kind: health.Describe(health.EvictionStuck)}},
		Pods:      map[policy.Kind]int{policy.KindBatch: 3},
		CPU:       control.CPU{Budget: 1500, Bound: policy.BoundHold},
		Wait:      control.Wait{Histogram: runqueue.Histogram{Buckets: []uint64{1, 2, 4}, Total: time.Second}},
		Capacity:  control.Capacity{Idle: &policy.Amounts{CPU: 2000}},
		Evictions: control.Evictions{KilledAtBound: 2},
	}
	code, text := scrape(t, func() (control.Status, error) { return status, nil })
	require.Equal(t, http.StatusOK, code)
	for _, line := range []string{
		`ebbd_enforcing 1`,
		`ebbd_problem{code="eviction-stuck",severity="warning"} 1`,
		`ebbd_problem{code="no-cgroups",severity="error"} 0`,
		`ebbd_pods{kind="batch"} 3`,
		`ebbd_batch_budget_cores 1.5`,
		`ebbd_batch_bound{bound="hold"} 1`,
		`ebbd_service_wait_seconds_bucket{le="0.000128"} 3`,
		`ebbd_service_wait_seconds_count 7`,
		`ebbd_capacity_cpu_cores{figure="idle"} 2`,
		`ebbd_ends_total{cause="bound"} 2`,
	} {
		assert.Contains(t, text, "\n"+line+"\n")
	}
	assert.NotContains(t, text, `figure="advertised"`)
}

func TestAStuckLoopFailsTheScrape(t *testing.T) {
	code, text := scrape(t, func() (control.Status, error) { return control.Status{}, errors.New("the loop is stuck") })
	assert.Equal(t, http.StatusInternalServerError, code)
	assert.Contains(t, text, "the loop is stuck")
}

func TestClosingFreesThePortAtOnce(t *testing.T) {
	address := freeAddress(t)
	for range 3 {
		server, err := metrics.Serve(address, nil)
		require.NoError(t, err)
		server.Close()
	}
}
