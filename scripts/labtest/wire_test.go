//go:build lab

package labtest

import (
	"errors"
	"net"
	"os"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"
)

// layWire joins the router to the far host through this process, which delays each frame. Not every kernel has netem.
func layWire(t testing.TB, delay time.Duration) {
	t.Cleanup(func() { sh(t, "ip netns delete wire") })
	sh(t, `ip netns add wire
		ip -n wire link add name near-end up type veth peer name to-far netns router
		ip -n wire link add name far-end up type veth peer name eth0 netns far`)
	near, far := openWireEnd(t, "near-end"), openWireEnd(t, "far-end")
	go carry(near, far, delay)
	go carry(far, near, delay)
}

func openWireEnd(t testing.TB, name string) *os.File {
	end := inNamespace(t, "/run/netns/wire", func() (*os.File, error) {
		device, err := net.InterfaceByName(name)
		if err != nil {
			return nil, err
		}
		const everyProtocol = unix.ETH_P_ALL << 8 // in network order
		fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_NONBLOCK|unix.SOCK_CLOEXEC, 0)
		return os.NewFile(uintptr(fd), name), errors.Join(err,
			unix.SetsockoptInt(fd, unix.SOL_PACKET, unix.PACKET_VNET_HDR, 1), // so that large segments stay whole
			unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 64<<20),
			unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: everyProtocol, Ifindex: device.Index}))
	})
	t.Cleanup(func() { end.Close() })
	return end
}

func carry(from, to *os.File, delay time.Duration) {
	type frame struct {
		bytes []byte
		due   time.Time
	}
	frames := make(chan frame, 1<<16)
	defer close(frames)
	go func() {
		for each := range frames {
			// Go's own timers round up to a millisecond.
			for time.Until(each.due) > 0 {
				rest := unix.NsecToTimespec(int64(time.Until(each.due)))
				_ = unix.Nanosleep(&rest, nil) // a signal can end it early
			}
			_, _ = to.Write(each.bytes) // a wire can lose a frame
		}
	}()
	for buffer := make([]byte, 1<<17); ; {
		size, err := from.Read(buffer)
		if errors.Is(err, os.ErrClosed) {
			return
		}
		frames <- frame{bytes: slices.Clone(buffer[:size]), due: time.Now().Add(delay)}
	}
}
