package main

import (
	"encoding/json"
	"log"
	"math/rand"
	"net/netip"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The system calls here are raw, so that Go's scheduler adds nothing to what is measured.

func now(clock uintptr) time.Duration {
	var at syscall.Timespec
	_, _, _ = syscall.RawSyscall(syscall.SYS_CLOCK_GETTIME, clock, uintptr(unsafe.Pointer(&at)), 0)
	return time.Duration(at.Nano())
}

// spin uses this much of the thread's CPU time.
func spin(work time.Duration) {
	for end := now(unix.CLOCK_THREAD_CPUTIME_ID) + work; now(unix.CLOCK_THREAD_CPUTIME_ID) < end; {
		continue
	}
}

// inBurst is true for 50 ms, 200 ms, 1 s and 5 s of every ten seconds.
func inBurst(elapsed time.Duration) bool {
	ms := elapsed.Milliseconds() % 10_000
	return (ms >= 500 && ms < 550) || (ms >= 1300 && ms < 1500) || (ms >= 2200 && ms < 3200) || (ms >= 4200 && ms < 9200)
}

func serve(threads int, work time.Duration, load, burstLoad float64, warmup, length time.Duration) {
	gap := func(elapsed time.Duration) time.Duration {
		if burstLoad > 0 && inBurst(elapsed) {
			return time.Duration(float64(work) / burstLoad)
		}
		return time.Duration(float64(work) / load)
	}
	measure(threads, gap, warmup, length, func(int) { spin(work) })
}

func ask(connections int, gap time.Duration, socket string, warmup, length time.Duration, request string) {
	sockets := make([]uintptr, connections)
	for i := range sockets {
		sockets[i] = connect(socket)
	}
	question, answers := []byte(request), make([][8192]byte, connections)
	measure(connections, func(time.Duration) time.Duration { return gap }, warmup, length, func(i int) {
		transfer(syscall.SYS_WRITE, sockets[i], question)
		transfer(syscall.SYS_READ, sockets[i], answers[i][:])
	})
}

// connect takes a path, or an IPv4 address with its port.
func connect(socket string) uintptr {
	family, address := unix.AF_UNIX, unix.Sockaddr(&unix.SockaddrUnix{Name: socket})
	if remote, err := netip.ParseAddrPort(socket); err == nil {
		family, address = unix.AF_INET, &unix.SockaddrInet4{Addr: remote.Addr().As4(), Port: int(remote.Port())}
	}
	fd, err := unix.Socket(family, unix.SOCK_STREAM, 0)
	check(err)
	check(unix.Connect(fd, address))
	return uintptr(fd)
}

func transfer(call, socket uintptr, bytes []byte) {
	for {
		size, _, errno := syscall.RawSyscall(call, socket, uintptr(unsafe.Pointer(&bytes[0])), uintptr(len(bytes)))
		switch {
		case errno == syscall.EINTR:
		case errno != 0 || size == 0:
			log.Fatal("the server has gone: ", errno)
		default:
			return
		}
	}
}

// measure times each request from its scheduled Poisson arrival, so a stall counts in full.
func measure(threads int, meanGap func(elapsed time.Duration) time.Duration, warmup, length time.Duration, handle func(thread int)) {
	debug.SetGCPercent(-1) // a collection would wait for the raw calls
	start := now(unix.CLOCK_MONOTONIC) + warmup
	micros := make([][]int64, threads)
	var group sync.WaitGroup
	for i := range threads {
		group.Go(func() {
			runtime.LockOSThread()
			check(unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0))
			random := rand.New(rand.NewSource(int64(i)))
			for due := now(unix.CLOCK_MONOTONIC); due < start+length; {
				due += time.Duration(random.ExpFloat64() * float64(meanGap(due-start)))
				for at := syscall.NsecToTimespec(int64(due)); now(unix.CLOCK_MONOTONIC) < due; {
					_, _, _ = syscall.RawSyscall6(syscall.SYS_CLOCK_NANOSLEEP, unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&at)), 0, 0, 0)
				}
				handle(i)
				if due > start {
					micros[i] = append(micros[i], (now(unix.CLOCK_MONOTONIC) - due).Microseconds())
				}
			}
		})
	}
	group.Wait()
	check(json.NewEncoder(os.Stdout).Encode(slices.Concat(micros...)))
}
