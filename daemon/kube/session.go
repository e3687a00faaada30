package kube

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
)

// session is one set of credentials, and the connections that were made with them.
type session struct {
	credentials
	server   string
	nodeName string
	api      *http.Transport
	kubelet  *http.Transport
	dropped  atomic.Bool
}

// login is the making of a session. It belongs to no caller, so each can stop waiting without failing the others.
type login struct {
	cancel context.CancelFunc
	done   chan struct{} // closed once session or err is set

	session *session
	err     error
}

// NodeName returns this node's name.
func (c *Client) NodeName(ctx context.Context) (string, error) {
	s, err := c.currentSession(ctx)
	if err != nil {
		return "", err
	}
	return s.nodeName, nil
}

func (c *Client) currentSession(ctx context.Context) (*session, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	current, pending := c.sessionOrLogin()
	if current != nil {
		return current, nil
	}
	select {
	case <-pending.done:
		return pending.session, pending.err
	case <-ctx.Done():
		return nil, fmt.Errorf("wait for the credentials of %s: %w", c.endpoints.Kubeconfig, ctx.Err())
	}
}

// sessionOrLogin returns the session while it is valid, and otherwise the login that will replace it.
func (c *Client) sessionOrLogin() (*session, *login) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.session != nil && time.Now().Before(c.session.expires) {
		return c.session, nil
	}
	if c.login == nil {
		ctx, cancel := context.WithTimeout(context.Background(), c.loginTimeout)
		c.login = &login{cancel: cancel, done: make(chan struct{})}
		go c.logIn(ctx, c.login, c.session)
	}
	return nil, c.login
}

func (c *Client) logIn(ctx context.Context, attempt *login, expired *session) {
	defer close(attempt.done)
	defer attempt.cancel()
	if expired != nil {
		c.dropSession(expired)
	}
	attempt.session, attempt.err = c.newSession(ctx)

	c.mutex.Lock()
	defer c.mutex.Unlock()
	if c.login == attempt {
		c.login = nil
		c.session = attempt.session
	} else if attempt.err == nil {
		// Nobody would close this session's connections later.
		attempt.session = nil
		attempt.err = errClosed
	}
}

// dropSession makes the next request log in again, unless a newer session has already replaced this one.
func (c *Client) dropSession(s *session) {
	c.mutex.Lock()
	if c.session == s {
		c.session = nil
	}
	c.mutex.Unlock()
	s.dropped.Store(true)
	s.api.CloseIdleConnections()
	s.kubelet.CloseIdleConnections()
}

func (c *Client) newSession(ctx context.Context) (*session, error) {
	config := &kubeconfig{}
	if c.HasAPI() {
		var err error
		config, err = readKubeconfig(c.endpoints.Kubeconfig)
		if err != nil {
			return nil, err
		}
	}
	authorities, err := config.authorities()
	if err != nil {
		return nil, err
	}
	identity, err := config.credentials(ctx)
	if err != nil {
		return nil, err
	}

	s := &session{
		credentials: identity,
		server:      strings.TrimSuffix(config.cluster.Server, "/"),
		nodeName:    cmp.Or(c.endpoints.NodeName, identity.certifiedNode(), c.endpoints.Hostname),
	}
	s.kubelet = s.transport(c.dial, c.kubeletTLS(authorities, s.nodeName))
	s.api = s.transport(c.dial, &tls.Config{RootCAs: authorities, ServerName: config.cluster.ServerName})
	s.api.Proxy = http.ProxyFromEnvironment
	if config.cluster.Proxy != "" {
		s.api.Proxy = func(*http.Request) (*url.URL, error) { return url.Parse(config.cluster.Proxy) }
	}
	return s, nil
}

// transport speaks HTTP/1.1, where a dead watch takes no other request down with it.
func (s *session) transport(dial Dial, config *tls.Config) *http.Transport {
	config.MinVersion = tls.VersionTLS12
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
		return &s.certificate, nil
	}
	return &http.Transport{
		DialContext:            dial,
		TLSClientConfig:        config,
		DisableCompression:     true,
		MaxResponseHeaderBytes: 64 << 10,
		TLSHandshakeTimeout:    requestTimeout,
		ResponseHeaderTimeout:  requestTimeout,
		IdleConnTimeout:        90 * time.Second,
	}
}
