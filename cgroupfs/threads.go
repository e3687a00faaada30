package cgroupfs

import (
	"errors"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A thread may leave SCHED_IDLE only with this RLIMIT_NICE, which allows nice 0 and nothing better. Without it, a
// program that names the usual policy for a new thread would be refused the thread.
const niceZeroLimit = 20

// I/O priorities, from linux/ioprio.h.
const (
	ioOfThread  = 1
	ioUnset     = 0
	ioClassMask = 7 << 13
	ioUsual     = 2<<13 | 4
)

// SetIdle implements Kernel.
func (Linux) SetIdle(thread int, idle bool) (changed bool, err error) {
	changed, err = setPolicy(thread, idle)
	if errors.Is(err, unix.ESRCH) {
		return false, nil
	}
	return changed, err
}

func setPolicy(thread int, idle bool) (changed bool, err error) {
	found, _, errno := unix.RawSyscall(unix.SYS_SCHED_GETSCHEDULER, uintptr(thread), 0, 0)
	if errno != 0 {
		return false, errno
	}
	resetFlag := found & unix.SCHED_RESET_ON_FORK
	switch old := found &^ resetFlag; {
	case idle && (old == unix.SCHED_NORMAL || old == unix.SCHED_BATCH):
		swapNiceLimit(thread, 0, niceZeroLimit)
		swapIOPriority(thread, ioUsual)
		return true, setScheduler(thread, unix.SCHED_IDLE|resetFlag)
	case !idle && old == unix.SCHED_IDLE:
		defer swapNiceLimit(thread, niceZeroLimit, 0)
		defer swapIOPriority(thread, ioUnset)
		return true, setScheduler(thread, unix.SCHED_NORMAL|resetFlag)
	default:
		return false, nil
	}
}

// setScheduler, unlike sched_setattr, leaves the thread's nice value and time slice as they are.
func setScheduler(thread int, policy uintptr) error {
	var priority int32
	if _, _, errno := unix.Syscall(unix.SYS_SCHED_SETSCHEDULER, uintptr(thread), policy, uintptr(unsafe.Pointer(&priority))); errno != 0 {
		return errno
	}
	return nil
}

// swapIOPriority leaves a priority that someone has chosen. Without any, SCHED_IDLE would bring the idle I/O class,
// in which a thread can starve while it holds a lock of the file system's.
func swapIOPriority(thread int, to uintptr) {
	found, _, errno := unix.RawSyscall(unix.SYS_IOPRIO_GET, ioOfThread, uintptr(thread), 0)
	if errno == 0 && (found&ioClassMask == ioUnset || found == ioUsual) {
		_, _, _ = unix.RawSyscall(unix.SYS_IOPRIO_SET, ioOfThread, uintptr(thread), to) // the policy's call reports a refusal
	}
}

// swapNiceLimit leaves a limit that someone has chosen. A node inside a container may lack the capability for it.
func swapNiceLimit(thread int, from, to uint64) {
	var limit unix.Rlimit
	if unix.Prlimit(thread, unix.RLIMIT_NICE, nil, &limit) == nil && limit.Max == from {
		_ = unix.Prlimit(thread, unix.RLIMIT_NICE, &unix.Rlimit{Cur: to, Max: to}, nil)
	}
}
