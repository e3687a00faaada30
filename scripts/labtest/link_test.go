//go:build lab

package labtest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// The node's uplink leads through a router, which has the bottleneck, to a far host. Both are namespaces of the lab's.
const (
	nodeAddress = "198.18.0.2"
	farAddress  = "198.18.1.2"
	farAddress6 = "fd18:1::2"

	nodeNamespace = "/proc/1/ns/net"
	farNamespace  = "/run/netns/far"
)

// uplink is a bottleneck with a queue of 200 ms in each direction.
type uplink struct {
	megabits float64
	burst    time.Duration // what it lets through at once after a rest, as a cloud's limiter does
	delay    time.Duration // of a round trip
}

func (l uplink) settings() string {
	return fmt.Sprintf("network.bandwidth = '%gMbit'\nnetwork.devices = ['uplink']\n", l.megabits)
}

func (l uplink) build(t testing.TB) {
	t.Cleanup(func() { sh(t, "ip link delete uplink; ip netns delete router; ip netns delete far") })
	sh(t, "ip netns add router; ip netns add far")
	if l.delay == 0 {
		sh(t, "ip -n router link add to-far type veth peer name eth0 netns far")
	} else {
		layWire(t, l.delay/2)
	}
	sh(t, `router() { nsenter --net=/run/netns/router "$@"; }
		ip link add uplink type veth peer name to-node netns router
		router sysctl -q net.ipv4.ip_forward=1 net.ipv6.conf.all.forwarding=1 net.ipv6.conf.to-{node,far}.accept_dad=0
		join() { ip $1 address add 198.18.$3.$4/24 dev $2; ip $1 address add fd18:$3::$4/64 dev $2 nodad; ip $1 link set $2 up; }
		join "" uplink 0 2; join "-n router" to-node 0 1; join "-n router" to-far 1 1; join "-n far" eth0 1 2
		ip route add 198.18.1.0/24 via 198.18.0.1; ip route add fd18:1::/64 via fd18::1
		ip -n router route add 10.244.0.0/22 via 198.18.0.2
		ip -n far route add default via 198.18.1.1; ip -n far route add default via fd18:1::1
		for device in to-node to-far; do router tc qdisc add dev $device root tbf rate %gmbit burst %.0f latency 200ms; done`,
		l.megabits, max(3100, l.megabits*1e6/8*l.burst.Seconds()))
}

// queue returns how long the bottleneck's longer queue is.
func (l uplink) queue(t require.TestingT) time.Duration {
	bytes := figure(t, "nsenter --net=/run/netns/router tc -s -j qdisc | jq 'map(.backlog) | max'")
	return time.Duration(bytes * 8 / l.megabits * float64(time.Microsecond))
}

// inNamespace is for making sockets, which stay in the namespace.
func inNamespace[T any](t testing.TB, path string, open func() (T, error)) T {
	namespace, err := os.Open(path)
	require.NoError(t, err)
	defer namespace.Close()
	var opened T
	done := make(chan error)
	go func() {
		runtime.LockOSThread() // so the thread ends with the goroutine
		err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNET)
		if err == nil {
			opened, err = open()
		}
		done <- err
	}()
	require.NoError(t, <-done)
	return opened
}

// traffic is a load on the link.
type traffic struct {
	verb              string // the workload's: send, fetch or flood
	flows             int
	congestionControl string
	megabits          float64 // 0 for all that TCP will move
	port              int     // for UDP; 0 for any
}

// control sets up the sending end.
func (tr traffic) control(_, _ string, socket syscall.RawConn) (err error) {
	return cmp.Or(socket.Control(func(fd uintptr) {
		err = cmp.Or(
			unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, tr.congestionControl),
			unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 64<<10), // so that what is written has been sent
		)
		if tr.megabits > 0 {
			err = cmp.Or(err, unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_MAX_PACING_RATE, int(tr.megabits*1e6/8)))
		}
	}), err)
}

// peer is the other end of some traffic, which counts it.
type peer struct {
	traffic
	address string
	bytes   atomic.Int64
}

func (tr traffic) listen(t testing.TB, namespace, host string) *peer {
	p := &peer{traffic: tr}
	if tr.verb == "flood" {
		socket := inNamespace(t, namespace, func() (*net.UDPConn, error) {
			return net.ListenUDP("udp", &net.UDPAddr{IP: net.ParseIP(host), Port: tr.port})
		})
		t.Cleanup(func() { socket.Close() })
		p.address = socket.LocalAddr().String()
		go pump(socket, false, &p.bytes)
		return p
	}
	config := net.ListenConfig{Control: tr.control}
	config.SetMultipathTCP(false)
	listener := inNamespace(t, namespace, func() (net.Listener, error) { return config.Listen(background, "tcp", net.JoinHostPort(host, "0")) })
	t.Cleanup(func() { listener.Close() })
	p.address = listener.Addr().String()
	go func() {
		for {
			connection, err := listener.Accept()
			if err != nil {
				return
			}
			go pump(connection, tr.verb == "fetch", &p.bytes)
		}
	}()
	return p
}

func (tr traffic) far(t testing.TB) *peer { return tr.listen(t, farNamespace, farAddress) }

func pump(connection net.Conn, sending bool, count *atomic.Int64) {
	defer connection.Close()
	move := connection.Read
	if sending {
		move = connection.Write
	}
	for buffer := make([]byte, 64<<10); ; {
		moved, err := move(buffer)
		if err != nil {
			return
		}
		count.Add(int64(moved))
	}
}

// args makes the workload the near end.
func (p *peer) args() string {
	if p.verb == "flood" {
		return fmt.Sprintln("flood", p.address, p.megabits)
	}
	return fmt.Sprintln(p.verb, p.address, p.flows, p.congestionControl)
}

// pod may choose any congestion control. It is not restarted, so a lost connection shows.
func (p *peer) pod(name string, resources stringMap) manifest {
	m := simplePod(name, resources, p.args()).spec("restartPolicy", "Never")
	m.main()["securityContext"] = object{"capabilities": object{"add": []string{"NET_ADMIN"}}}
	return m
}

// serve makes this process the near end, which ebbd takes for a service.
func (p *peer) serve(t testing.TB) (stop func()) {
	dialer := net.Dialer{Control: p.control}
	connection, err := dialer.Dial("tcp", p.address)
	require.NoError(t, err)
	go pump(connection, p.verb == "send", new(atomic.Int64))
	stop = func() {
		_ = connection.(*net.TCPConn).SetLinger(0) // it may be closed already
		connection.Close()
	}
	t.Cleanup(stop)
	return stop
}

// meter returns the way to get the mean Mbit/s from now on.
func (p *peer) meter() func() float64 {
	before, began := p.bytes.Load(), time.Now()
	return func() float64 { return float64(p.bytes.Load()-before) * 8 / 1e6 / time.Since(began).Seconds() }
}

func (p *peer) megabitsOver(length time.Duration) float64 {
	rate := p.meter()
	time.Sleep(length)
	return rate()
}

// redisOverLink returns a client on the far host, which asks 500 times a second and gives each wait in microseconds.
func redisOverLink(t testing.TB) (ask func(length time.Duration) []int) {
	startUnit(t, "cache.service", "redis-server --port 6400 --protected-mode no --save ''")
	eventually(t, func(c *check) { assert.Equal(c, "1024", sh(c, "redis-cli -p 6400 setrange key 1023 x")) })
	return func(length time.Duration) (micros []int) {
		output, err := exec.Command("systemd-run", "-q", "--scope", "nsenter", "--net="+farNamespace,
			"workload", "ask", "50", "100000", nodeAddress+":6400", "0.2", fmt.Sprint(length.Seconds()), "GET key\r\n").Output()
		require.NoError(t, err)
		require.NoError(t, json.Unmarshal(output, &micros))
		slices.Sort(micros)
		return micros
	}
}
