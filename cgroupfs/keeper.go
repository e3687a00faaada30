package cgroupfs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/opencontainers/runc/libcontainer/cgroups"
	"golang.org/x/sys/unix"
)

const (
	afterSystemd = 3 * time.Second        // kubelet's own write follows systemd's, unless that was a reload
	afterKubelet = 250 * time.Millisecond // pods that start together make one update after another
	afterOpen    = 5 * time.Second        // close events can merge, so one may never come

	// A frozen gate would hang PID 1, and with it systemd's watchdog. The kernel kills the process instead.
	killAfter = 3 * time.Second
)

// idleKeeper alone writes the root's flag and weight, through descriptors opened before the mark: opening the weight
// file itself would wait for its own answer.
type idleKeeper struct {
	gated                bool
	flag, weight, notify *os.File
	minWeight            string
	killTimer            int32     // -1 without the gate
	due                  time.Time // when to set the flag; zero while it is set
	opens                int       // of the weight file, that have not been closed yet
	stopping             atomic.Bool
	failure              atomic.Pointer[error]
	done                 chan struct{}
}

func startIdleKeeper(root Dir, gated bool) (*idleKeeper, error) {
	k := &idleKeeper{gated: gated, minWeight: root.layout.minWeight(), killTimer: -1, done: make(chan struct{})}
	if err := k.open(root); err != nil {
		k.close()
		return nil, fmt.Errorf("keep cpu.idle: %w", err)
	}
	go func() {
		defer close(k.done)
		defer k.close()
		if err := errors.Join(k.run(), k.clear()); err != nil {
			k.failure.Store(&err)
		}
	}()
	return k, nil
}

// stop returns why the keeper had failed, if it had.
func (k *idleKeeper) stop() error {
	k.stopping.Store(true)
	_ = k.notify.SetReadDeadline(time.Now()) // fails only if the keeper has ended already
	<-k.done
	if failure := k.failure.Load(); failure != nil {
		return *failure
	}
	return nil
}

func (k *idleKeeper) open(root Dir) (err error) {
	k.flag, err = cgroups.OpenFile(root.in(cpuController), idleFile, os.O_RDWR)
	if err != nil {
		return err
	}
	k.weight, err = cgroups.OpenFile(root.in(cpuController), root.layout.file(weightKnob), os.O_WRONLY)
	if err != nil {
		return err
	}
	if !k.gated {
		return k.mark(unix.FAN_CLASS_NOTIF, unix.FAN_MODIFY, k.flag, k.weight)
	}
	if err := errors.Join(k.createKillTimer(), k.postponeKill()); err != nil {
		return err
	}
	return k.mark(unix.FAN_CLASS_CONTENT, unix.FAN_OPEN_PERM|unix.FAN_CLOSE, k.weight)
}

func (k *idleKeeper) mark(class uint, mask uint64, marked ...*os.File) error {
	fd, err := unix.FanotifyInit(class|unix.FAN_CLOEXEC|unix.FAN_NONBLOCK, unix.O_RDONLY|unix.O_CLOEXEC)
	if err != nil {
		return fmt.Errorf("start fanotify: %w", err)
	}
	k.notify = os.NewFile(uintptr(fd), "fanotify")
	for _, file := range marked {
		if err := unix.FanotifyMark(fd, unix.FAN_MARK_ADD, mask, int(file.Fd()), ""); err != nil {
			return fmt.Errorf("mark %s: %w", file.Name(), err)
		}
	}
	return nil
}

// close ends the mark before the timer that guards it.
func (k *idleKeeper) close() {
	k.notify.Close()
	k.flag.Close()
	k.weight.Close()
	if k.killTimer >= 0 {
		_, _, _ = unix.Syscall(unix.SYS_TIMER_DELETE, uintptr(k.killTimer), 0, 0) // fails only for an unknown timer
	}
}

func (k *idleKeeper) run() error {
	// A write that is under way already has not been seen to begin.
	k.due = time.Now().Add(afterKubelet)
	buffer := make([]byte, 4096)
	for {
		deadline := k.due
		if k.gated && (k.due.IsZero() || time.Until(k.due) > killAfter/3) {
			deadline = time.Now().Add(killAfter / 3)
		}
		if err := errors.Join(k.postponeKill(), k.notify.SetReadDeadline(deadline)); err != nil || k.stopping.Load() {
			return err
		}
		size, err := k.notify.Read(buffer)
		if err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			return err
		}
		for offset := 0; offset < size; offset += unix.FAN_EVENT_METADATA_LEN {
			event := (*unix.FanotifyEventMetadata)(unsafe.Pointer(&buffer[offset]))
			if err := k.handle(event); err != nil {
				return err
			}
		}
		if !k.due.IsZero() && !time.Now().Before(k.due) {
			if _, err := k.flag.WriteAt([]byte("1"), 0); err != nil {
				return err
			}
			k.due = time.Time{}
			k.opens = 0
		}
	}
}

// handle decides when the flag should be set next.
func (k *idleKeeper) handle(event *unix.FanotifyEventMetadata) error {
	defer unix.Close(int(event.Fd))
	switch {
	case event.Mask&unix.FAN_OPEN_PERM != 0:
		k.opens++
		k.due = time.Now().Add(afterOpen)
		err := k.clear()
		allow := unix.FanotifyResponse{Fd: event.Fd, Response: unix.FAN_ALLOW}
		return errors.Join(err, binary.Write(k.notify, binary.NativeEndian, allow))
	case k.gated:
		k.opens = max(0, k.opens-1)
		if k.opens == 0 {
			k.due = time.Now()
		}
	case int(event.Pid) == os.Getpid():
	case event.Pid == 1:
		k.due = time.Now().Add(afterSystemd)
		// The flag may have been set in the instant after systemd cleared it.
		return k.clear()
	default:
		k.due = time.Now().Add(afterKubelet)
	}
	return nil
}

// clear also restores kubelet's weight, because clearing the flag resets it to the default.
func (k *idleKeeper) clear() error {
	flag := make([]byte, 1)
	if _, err := k.flag.ReadAt(flag, 0); err != nil || flag[0] == '0' {
		return err
	}
	_, err1 := k.flag.WriteAt([]byte("0"), 0)
	_, err2 := k.weight.WriteAt([]byte(k.minWeight), 0)
	return errors.Join(err1, err2)
}

func (k *idleKeeper) createKillTimer() error {
	var sigevent struct {
		value          uintptr
		signal, notify int32 // notify is SIGEV_SIGNAL, which is 0
		_              [48]byte
	}
	sigevent.signal = int32(unix.SIGKILL)
	if _, _, errno := unix.Syscall(unix.SYS_TIMER_CREATE, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&sigevent)), uintptr(unsafe.Pointer(&k.killTimer))); errno != 0 {
		return fmt.Errorf("create the kill timer: %w", errno)
	}
	return nil
}

func (k *idleKeeper) postponeKill() error {
	if !k.gated {
		return nil
	}
	expiry := unix.ItimerSpec{Value: unix.NsecToTimespec(int64(killAfter))}
	if _, _, errno := unix.Syscall6(unix.SYS_TIMER_SETTIME, uintptr(k.killTimer), 0, uintptr(unsafe.Pointer(&expiry)), 0, 0, 0); errno != 0 {
		return fmt.Errorf("set the kill timer: %w", errno)
	}
	return nil
}
