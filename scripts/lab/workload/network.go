package main

import (
	"net"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

func stream(sending bool, address string, flows int, congestionControl string) {
	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) {
			check(unix.SetsockoptString(int(fd), unix.IPPROTO_TCP, unix.TCP_CONGESTION, congestionControl))
		})
	}}
	for range flows {
		connection, err := dialer.Dial("tcp", address)
		check(err)
		move := connection.Read
		if sending {
			move = connection.Write
		}
		go func() {
			for buffer := make([]byte, 256<<10); ; {
				_, err := move(buffer)
				check(err)
			}
		}()
	}
	time.Sleep(forever)
}

func flood(address string, megabits float64) {
	connection, err := net.Dial("udp", address)
	check(err)
	datagram := make([]byte, 1400)
	began := time.Now()
	for sent := 0; ; time.Sleep(time.Millisecond) {
		for ; float64(sent*8) < megabits*1e6*time.Since(began).Seconds(); sent += len(datagram) {
			_, err := connection.Write(datagram)
			check(err)
		}
	}
}
