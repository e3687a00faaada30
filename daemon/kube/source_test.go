package kube_test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/kube/kubetest"
)

const oneObject = `{"metadata":{"resourceVersion":"1"},"items":[{"metadata":{"name":"a"}}]}`

func runSource(t *testing.T, only string, handler http.HandlerFunc) (*kube.PodSource, <-chan kube.PodUpdate) {
	updates := make(chan kube.PodUpdate)
	source := kube.NewPodSource(kubetest.NewClient(t, handler), config.Batch{}, only, updates)
	go source.Run(t.Context())
	return source, updates
}

// next returns an update, and how long it took to come.
func next(updates <-chan kube.PodUpdate) (kube.PodUpdate, time.Duration) {
	began := time.Now()
	update := <-updates
	return update, time.Since(began)
}

func TestKubeletIsPolledOnceAMinuteUnlessHastened(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source, updates := runSource(t, "auto", func(w http.ResponseWriter, _ *http.Request) {
			time.Sleep(time.Second)
			fmt.Fprint(w, oneObject)
		})
		update := <-updates
		assert.Equal(t, kube.FromKubelet, update.Source)
		assert.True(t, update.Whole)
		assert.Len(t, update.Pods, 1)

		source.Hasten()
		source.Hasten()
		_, waited := next(updates)
		assert.Equal(t, 3*time.Second, waited, "a fetch, after a pause of twice its length")
		_, waited = next(updates)
		assert.Equal(t, time.Minute+3*time.Second, waited, "the two calls caused one fetch")
	})
}

func TestKubeletIsAskedAgainWhenTheWatchEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var allowed atomic.Bool
		_, updates := runSource(t, "auto", func(w http.ResponseWriter, request *http.Request) {
			switch {
			case request.URL.Path == "/pods" && !allowed.Load():
				w.WriteHeader(http.StatusForbidden)
			case request.URL.Query().Has("watch"):
				kubetest.ServeWatch(w, request, nil)
			default:
				fmt.Fprint(w, oneObject)
			}
		})
		assert.True(t, (<-updates).Whole)
		assert.Equal(t, kube.PodUpdate{Source: kube.FromAPI}, <-updates)
		allowed.Store(true)
		update, waited := next(updates)
		assert.Equal(t, kube.FromKubelet, update.Source)
		assert.InDelta(t, 7.5, waited.Minutes(), 2.5)
	})
}

func TestHasteCutsARetryShortUnlessTheServerAskedForAPause(t *testing.T) {
	for status, want := range map[int]time.Duration{
		http.StatusServiceUnavailable: 200 * time.Millisecond,
		http.StatusTooManyRequests:    200*time.Millisecond + time.Minute,
	} {
		synctest.Test(t, func(t *testing.T) {
			source, updates := runSource(t, "api", func(w http.ResponseWriter, request *http.Request) {
				assert.Equal(t, "/api/v1/pods", request.URL.Path)
				w.Header().Set("Retry-After", "60")
				w.WriteHeader(status)
			})
			assert.Equal(t, status, kube.StatusCode((<-updates).Err))
			source.Hasten()
			_, waited := next(updates)
			assert.Equal(t, want, waited)
		})
	}
}

func TestAHungKubeletTimesOut(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, updates := runSource(t, "kubelet", func(_ http.ResponseWriter, request *http.Request) {
			assert.Equal(t, "/pods", request.URL.Path)
			<-request.Context().Done()
		})
		update, waited := next(updates)
		require.Error(t, update.Err)
		assert.Equal(t, 10*time.Second, waited)
	})
}
