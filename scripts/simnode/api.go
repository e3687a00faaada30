package simnode

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"path"
	"strconv"
	"time"
)

// apiServer is the state of the API server, which allows every request.
type apiServer struct {
	routes       *http.ServeMux
	collections  map[string]*collection // by path
	connections  map[net.Conn]bool
	down         bool
	evictionCode int
	events       []Event
}

// handler answers a request with the mutex held. A nil reply becomes a Status.
type handler func(r *http.Request, body object) (code int, reply any)

func (n *Node) startAPI() {
	n.api = apiServer{routes: http.NewServeMux(), collections: map[string]*collection{}, connections: map[net.Conn]bool{}}
	for _, at := range []string{podsPath, nodesPath, slosPath, metricsPath, topologiesPath} {
		n.api.collections[at] = newCollection()
		n.routeCollection(at)
	}
	n.route("POST /api/v1/namespaces/{namespace}/pods/{name}/eviction", n.evict)
	n.route("POST /api/v1/namespaces/{namespace}/events", n.addEvent)
	n.route("POST /apis/authorization.k8s.io/v1/selfsubjectaccessreviews", func(*http.Request, object) (int, any) {
		return http.StatusCreated, object{"status": object{"allowed": true}}
	})
	n.route("GET /apis/{group}/{version}", n.discover)
	n.route("GET /pods", n.lister(podsPath)) // kubelet's
	n.put(nodesPath, NodeName, n.newNodeObject())
}

func (n *Node) routeCollection(at string) {
	n.api.routes.HandleFunc("GET "+at, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Query().Has("watch") {
			n.watchCollection(w, r, n.api.collections[at])
		} else {
			n.answer(w, r, n.lister(at))
		}
	})
	n.route("GET "+at+"/{name}", func(r *http.Request, _ object) (int, any) {
		if item := n.get(at, r.PathValue("name")); item != nil {
			return http.StatusOK, item
		}
		return http.StatusNotFound, nil
	})
	n.route("POST "+at, func(_ *http.Request, body object) (int, any) {
		name := field(body, "metadata", "name")
		if name == "" {
			return http.StatusUnprocessableEntity, nil
		}
		if n.get(at, name) != nil {
			return http.StatusConflict, nil
		}
		n.put(at, name, body)
		return http.StatusCreated, body
	})
	patch := func(r *http.Request, body object) (int, any) { return n.patch(at, r.PathValue("name"), body) }
	n.route("PATCH "+at+"/{name}", patch)
	n.route("PATCH "+at+"/{name}/status", patch)
}

func (n *Node) route(pattern string, handle handler) {
	n.api.routes.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) { n.answer(w, r, handle) })
}

// answer holds the mutex only between reading and writing, since a pipe blocks until its other end is ready.
func (n *Node) answer(w http.ResponseWriter, r *http.Request, handle handler) {
	text, err := io.ReadAll(r.Body)
	if err != nil || (len(text) > 0 && !json.Valid(text)) {
		http.Error(w, "the body is not JSON", http.StatusBadRequest)
		return
	}
	var body object
	_ = json.Unmarshal(text, &body) // a JSON patch is a list, and so is accepted but not applied
	n.lock()
	code, reply := handle(r, body)
	n.unlock()
	if reply == nil {
		reply = object{"kind": "Status", "code": code, "message": http.StatusText(code)}
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(reply) // the client may have gone
}

func (n *Node) lister(at string) handler {
	return func(*http.Request, object) (int, any) { return http.StatusOK, n.api.collections[at].list() }
}

func (n *Node) patch(at, name string, patch object) (int, any) {
	item := n.get(at, name)
	if item == nil {
		return http.StatusNotFound, nil
	}
	if version := field(patch, "metadata", "resourceVersion"); version != "" && version != field(item, "metadata", "resourceVersion") {
		return http.StatusConflict, nil
	}
	merge(item, patch)
	n.put(at, name, item)
	return http.StatusOK, item
}

// watchCollection takes the mutex as it needs it.
func (n *Node) watchCollection(w http.ResponseWriter, r *http.Request, c *collection) {
	version, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion")) // without one, the client is told to list
	var timeout <-chan time.Time
	if seconds, _ := strconv.Atoi(r.URL.Query().Get("timeoutSeconds")); seconds > 0 {
		timeout = time.After(time.Duration(seconds) * time.Second)
	}
	for {
		n.lock()
		events, known := c.after(version)
		version = c.version
		changed := c.changed
		n.unlock()
		if !known {
			fmt.Fprintln(w, `{"type":"ERROR","object":{"kind":"Status","code":410,"message":"the version is too old"}}`)
			return
		}
		for _, event := range events {
			_, _ = w.Write(event) // Flush fails too
		}
		if http.NewResponseController(w).Flush() != nil {
			return
		}
		select {
		case <-changed:
		case <-timeout:
			return
		case <-r.Context().Done():
			return
		}
	}
}

func (n *Node) discover(r *http.Request, _ object) (int, any) {
	var resources []object
	for at := range n.api.collections {
		if path.Dir(at) == r.URL.Path {
			resources = append(resources, object{"name": path.Base(at)})
		}
	}
	if resources == nil {
		return http.StatusNotFound, nil
	}
	return http.StatusOK, object{"resources": resources}
}

func (n *Node) evict(r *http.Request, body object) (int, any) {
	pod := n.podNamed(r.PathValue("name"))
	if pod == nil || pod.spec.Unlisted || r.PathValue("namespace") != Namespace {
		return http.StatusNotFound, nil
	}
	if uid := field(body, "deleteOptions", "preconditions", "uid"); uid != "" && uid != pod.uid {
		return http.StatusConflict, nil
	}
	pod.evictions++
	if n.api.evictionCode != 0 {
		return n.api.evictionCode, nil
	}
	pod.terminate()
	return http.StatusCreated, nil
}

func (n *Node) addEvent(_ *http.Request, body object) (int, any) {
	event := Event{Reason: field(body, "reason"), Message: field(body, "message")}
	if field(body, "involvedObject", "kind") == "Pod" {
		event.Pod = field(body, "involvedObject", "name")
	}
	n.api.events = append(n.api.events, event)
	return http.StatusCreated, body
}
