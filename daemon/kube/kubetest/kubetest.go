// Package kubetest puts a handler behind a kube.Client without a socket, so that both can run under testing/synctest.
package kubetest

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/kube"
)

// NodeName is the client's node.
const NodeName = "node"

// No proxy from the environment applies to localhost, and nothing is sent there.
const address = "http://localhost"

// NewClient returns a client whose API server and kubelet are both the handler. It is closed when the test ends.
func NewClient(t testing.TB, handler http.HandlerFunc) *kube.Client {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	text := fmt.Appendf(nil, "clusters: [{cluster: {server: %q}}]", address)
	require.NoError(t, os.WriteFile(kubeconfig, text, 0o600))

	pipes := &listener{connections: make(chan net.Conn), closed: make(chan struct{})}
	server := &http.Server{Handler: handler}
	go func() { _ = server.Serve(pipes) }() // it ends with the listener
	endpoints := kube.Endpoints{Kubeconfig: kubeconfig, NodeName: NodeName, KubeletURL: address}
	client := kube.NewClientThrough(pipes.dial, endpoints)
	// The connections are left to the client, so that a bubble fails on one that it leaks.
	t.Cleanup(func() {
		client.Close()
		pipes.Close()
	})
	return client
}

type listener struct {
	connections chan net.Conn
	closed      chan struct{}
	closing     sync.Once
}

func (l *listener) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	near, far := net.Pipe()
	select {
	case l.connections <- far:
		return near, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case connection := <-l.connections:
		return connection, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) Close() error {
	l.closing.Do(func() { close(l.closed) })
	return nil
}

func (l *listener) Addr() net.Addr { return &net.UnixAddr{Net: "pipe"} }

// ServeWatch sends each event that comes, until the watch's time is up or the client leaves.
func ServeWatch(w http.ResponseWriter, request *http.Request, events <-chan string) {
	length, _ := time.ParseDuration(request.URL.Query().Get("timeoutSeconds") + "s") // absent, it ends at once
	ctx, cancel := context.WithTimeout(request.Context(), length)
	defer cancel()
	for {
		_ = http.NewResponseController(w).Flush() // a client that has left ends the context
		select {
		case event := <-events:
			fmt.Fprintln(w, event)
		case <-ctx.Done():
			return
		}
	}
}

// Write is a request that changes an object.
type Write struct {
	Method      string
	Path        string
	ContentType string
	Body        json.RawMessage
}

// Recorder is a handler that keeps the writes that it gets.
type Recorder struct {
	mutex   sync.Mutex
	writes  []Write
	refusal int
}

func (r *Recorder) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	body, _ := io.ReadAll(request.Body) // a cut body shows in the test's comparison
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.writes = append(r.writes, Write{
		Method:      request.Method,
		Path:        request.URL.Path,
		ContentType: request.Header.Get("Content-Type"),
		Body:        body,
	})
	if r.refusal != 0 {
		w.WriteHeader(r.refusal)
	}
}

// Refuse answers later writes with a status, or accepts them again if that is 0.
func (r *Recorder) Refuse(status int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.refusal = status
}

// Take returns the writes since the last call, refused or not.
func (r *Recorder) Take() []Write {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	writes := r.writes
	r.writes = nil
	return writes
}
