package simnode

import (
	"context"
	"net"
	"net/http"

	"golang.org/x/sys/unix"
)

// Dial connects to the API server, whatever the address.
func (n *Node) Dial(_ context.Context, network, _ string) (net.Conn, error) {
	n.lock()
	defer n.unlock()
	if n.api.down || n.isClosed() {
		return nil, &net.OpError{Op: "dial", Net: network, Err: unix.ECONNREFUSED}
	}
	client, server := net.Pipe()
	n.api.connections[server] = true
	n.workers.Go(func() { n.serveConnection(server) })
	return client, nil
}

// SetAPIDown breaks the open connections and refuses new ones, or lets them be made again.
func (n *Node) SetAPIDown(down bool) {
	n.lock()
	defer n.unlock()
	n.api.down = down
	if down {
		n.dropConnections()
	}
}

func (n *Node) dropConnections() {
	for conn := range n.api.connections {
		conn.Close()
	}
}

// serveConnection returns once the connection has closed and its last request has ended.
func (n *Node) serveConnection(conn net.Conn) {
	listener := &oneConnection{conn: conn, finished: make(chan struct{})}
	server := &http.Server{Handler: n.api.routes, ConnState: func(_ net.Conn, state http.ConnState) {
		if state == http.StateClosed {
			close(listener.finished)
		}
	}}
	_ = server.Serve(listener) // always net.ErrClosed
	n.lock()
	defer n.unlock()
	delete(n.api.connections, conn)
}

// oneConnection is a listener that lasts as long as its only connection.
type oneConnection struct {
	conn     net.Conn
	accepted bool
	finished chan struct{}
}

func (l *oneConnection) Accept() (net.Conn, error) {
	if l.accepted {
		<-l.finished
		return nil, net.ErrClosed
	}
	l.accepted = true
	return l.conn, nil
}

func (l *oneConnection) Close() error { return nil }

func (l *oneConnection) Addr() net.Addr { return l.conn.LocalAddr() }
