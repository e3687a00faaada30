package standin

import (
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// podList serves pods as kubelet's /pods does, and as the API server's list and watch do.
type podList struct {
	down    atomic.Bool
	minor   atomic.Int64 // of kubelet's version
	mutex   sync.Mutex
	pods    map[string][]byte
	events  []string      // the number of them is the resource version
	changed chan struct{} // closed at the next event
}

// set removes the pod if the spec is nil.
func (l *podList) set(uid string, spec []byte) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.pods == nil {
		l.pods = map[string][]byte{}
	}
	kind := "ADDED"
	object := spec
	if spec == nil {
		kind = "DELETED"
		object = l.pods[uid]
		delete(l.pods, uid)
	} else {
		l.pods[uid] = spec
	}
	l.events = append(l.events, fmt.Sprintf(`{"type":%q,"object":%s}`, kind, object))
	if l.changed != nil {
		close(l.changed)
		l.changed = nil
	}
}

func (l *podList) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	watching := r.URL.Query().Has("watch")
	switch {
	case l.down.Load():
		http.Error(w, "down", http.StatusServiceUnavailable)
	case r.URL.Path == "/api/v1/nodes" && watching:
		_ = http.NewResponseController(w).Flush()
		<-r.Context().Done()
	case r.URL.Path == "/api/v1/nodes":
		node := fmt.Sprintf(`{"metadata":{"name":"standin"},"status":{"nodeInfo":{"kubeletVersion":"v1.%d.0"}}}`, l.minor.Load())
		fmt.Fprintf(w, `{"metadata":{"resourceVersion":"0"},"items":[%s]}`, node)
	case watching:
		l.watch(w, r)
	default:
		l.mutex.Lock()
		version := len(l.events)
		items := slices.Collect(maps.Values(l.pods))
		l.mutex.Unlock()
		fmt.Fprintf(w, `{"metadata":{"resourceVersion":"%d"},"items":[%s]}`, version, bytes.Join(items, []byte(",")))
	}
}

func (l *podList) watch(w http.ResponseWriter, r *http.Request) {
	sent, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	for r.Context().Err() == nil {
		l.mutex.Lock()
		if l.changed == nil {
			l.changed = make(chan struct{})
		}
		events := l.events[sent:]
		changed := l.changed
		l.mutex.Unlock()
		for _, event := range events {
			fmt.Fprintln(w, event)
		}
		sent += len(events)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-changed:
		case <-r.Context().Done():
		}
	}
}
