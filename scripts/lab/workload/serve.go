package main

import (
	"fmt"
	"math/rand"
	"runtime"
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

// serve measures each request from its scheduled Poisson arrival, so a stall counts in full.
func serve(threads int, work time.Duration, load, burstLoad float64, warmup, length time.Duration) {
	start := now(unix.CLOCK_MONOTONIC) + warmup
	latencies := make([][]time.Duration, threads)
	var group sync.WaitGroup
	for i := range threads {
		group.Go(func() {
			runtime.LockOSThread()
			check(unix.Prctl(unix.PR_SET_TIMERSLACK, 1, 0, 0, 0))
			random := rand.New(rand.NewSource(int64(i)))
			latencies[i] = make([]time.Duration, 0, length/work)
			for due := now(unix.CLOCK_MONOTONIC); due < start+length; {
				share := load
				if burstLoad > 0 && due > start && inBurst(due-start) {
					share = burstLoad
				}
				due += time.Duration(random.ExpFloat64() * float64(work) / share)
				for at := syscall.NsecToTimespec(int64(due)); now(unix.CLOCK_MONOTONIC) < due; {
					_, _, _ = syscall.RawSyscall6(syscall.SYS_CLOCK_NANOSLEEP, unix.CLOCK_MONOTONIC, unix.TIMER_ABSTIME, uintptr(unsafe.Pointer(&at)), 0, 0, 0)
				}
				spin(work)
				if due > start {
					latencies[i] = append(latencies[i], now(unix.CLOCK_MONOTONIC)-due)
				}
			}
		})
	}
	group.Wait()
	all := slices.Sorted(slices.Values(slices.Concat(latencies...)))
	at := func(share float64) int64 { return all[int(share*float64(len(all)-1))].Microseconds() }
	fmt.Printf("p50_us=%d p99_us=%d p999_us=%d\n", at(.5), at(.99), at(.999))
}
