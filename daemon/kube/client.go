// Package kube talks to kubelet and the API server over plain HTTPS.
package kube

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"sync"
	"time"
)

// Endpoints say where kubelet and the API server are.
type Endpoints struct {
	Kubeconfig         string // empty for a standalone kubelet
	NodeName           string // empty to take it from the client certificate, or else Hostname
	Hostname           string
	KubeletURL         string
	KubeletCertificate string // kubelet's self-signed serving certificate
}

// ErrNoKubeconfig means that there is no API server to talk to.
var ErrNoKubeconfig = errors.New("no kubeconfig was found")

var errClosed = errors.New("the client was closed")

// Content types of requests.
const (
	JSON           = "application/json"
	MergePatch     = "application/merge-patch+json"
	StrategicPatch = "application/strategic-merge-patch+json"
)

const (
	requestTimeout = 10 * time.Second
	dialTimeout    = 3 * time.Second
	loginTimeout   = 30 * time.Second // a credential plugin may have to ask a cloud's identity service
)

// Dial opens a connection, as net.Dialer's DialContext does.
type Dial func(ctx context.Context, network, address string) (net.Conn, error)

// Client may be used by any goroutine. It reads the kubeconfig when first needed, and again as credentials expire.
type Client struct {
	endpoints      Endpoints
	dial           Dial
	loginTimeout   time.Duration
	requestTimeout time.Duration

	mutex   sync.Mutex // never held across I/O, so that nobody waits beyond their context
	session *session
	login   *login // nil unless one is under way
}

// NewClient does no I/O.
func NewClient(endpoints Endpoints) *Client { return NewClientThrough(nil, endpoints) }

// NewClientThrough returns a client that opens all its connections with dial, or over the network if that is nil.
func NewClientThrough(dial Dial, endpoints Endpoints) *Client {
	if dial == nil {
		dialer := &net.Dialer{
			Timeout:         dialTimeout,
			KeepAliveConfig: net.KeepAliveConfig{Enable: true, Interval: 5 * time.Second, Count: 3},
		}
		dial = dialer.DialContext
	}
	return &Client{endpoints: endpoints, dial: dial, loginTimeout: loginTimeout, requestTimeout: requestTimeout}
}

// HasAPI reports whether there is an API server to talk to.
func (c *Client) HasAPI() bool { return c.endpoints.Kubeconfig != "" }

// Close drops the credentials and the idle connections, and kills a credential plugin without waiting for it.
// The client can be used again.
func (c *Client) Close() {
	c.mutex.Lock()
	if c.login != nil {
		c.login.cancel()
		c.login = nil
	}
	current := c.session
	c.mutex.Unlock()
	if current != nil {
		c.dropSession(current)
	}
}

// Send makes one request to the API server, and decodes the reply into result unless that is nil.
func (c *Client) Send(ctx context.Context, method, path, contentType string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, c.requestTimeout)
	defer cancel()
	reply, err := c.open(ctx, method, path, contentType, body)
	if err != nil {
		return err
	}
	defer reply.Close()
	limited := io.LimitReader(reply, maxObjectBytes)
	if result == nil {
		_, _ = io.Copy(io.Discard, limited) // only so that the connection can be used again
		return nil
	}
	return json.NewDecoder(limited).Decode(result)
}

func (c *Client) open(ctx context.Context, method, path, contentType string, body any) (io.ReadCloser, error) {
	if !c.HasAPI() {
		return nil, ErrNoKubeconfig
	}
	s, err := c.currentSession(ctx)
	if err != nil {
		return nil, err
	}
	var text []byte
	if body != nil {
		text, err = json.Marshal(body)
		if err != nil {
			return nil, err
		}
	}
	request, err := http.NewRequestWithContext(ctx, method, s.server+path, bytes.NewReader(text))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", cmp.Or(contentType, JSON))
	return c.roundTrip(s, s.api, request)
}

// roundTrip follows no redirect, so credentials go only where the configuration says.
func (c *Client) roundTrip(s *session, transport *http.Transport, request *http.Request) (io.ReadCloser, error) {
	request.Header.Set("Accept", JSON)
	request.Header.Set("User-Agent", "ebbd")
	if s.token != "" && request.URL.Scheme == "https" {
		request.Header.Set("Authorization", "Bearer "+s.token)
	}
	what := request.Method + " " + request.URL.Scheme + "://" + request.URL.Host + request.URL.Path
	reply, err := transport.RoundTrip(request)
	if s.dropped.Load() {
		// A request that starts after the drop makes the transport keep connections again.
		transport.CloseIdleConnections()
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", what, err)
	}
	if reply.StatusCode/100 == 2 {
		return reply.Body, nil
	}
	defer reply.Body.Close()
	if reply.StatusCode == http.StatusUnauthorized {
		c.dropSession(s)
	}
	return nil, readStatusError(what, reply)
}
