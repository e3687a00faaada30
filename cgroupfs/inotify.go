package cgroupfs

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

var errWatchShare = errors.New("ebbd holds half of fs.inotify.max_user_watches, and leaves the rest to kubelet")

// inotify is the real Watcher.
type inotify struct {
	fd          int
	file        *os.File
	held, limit int
}

// Watch implements Kernel.
func (Linux) Watch(deliver func([]Notice)) (Watcher, error) {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("start inotify: %w", err)
	}
	text, _ := os.ReadFile("/proc/sys/fs/inotify/max_user_watches")
	limit, _ := strconv.Atoi(strings.TrimSpace(string(text)))
	w := &inotify{fd: fd, file: os.NewFile(uintptr(fd), "inotify"), limit: max(limit, 8192) / 2}
	go w.read(deliver)
	return w, nil
}

func (w *inotify) read(deliver func([]Notice)) {
	buffer := make([]byte, 32<<10)
	for {
		size, err := w.file.Read(buffer)
		if err != nil {
			return
		}
		var notices []Notice
		for rest := buffer[:size]; len(rest) > 0; {
			end := unix.SizeofInotifyEvent + int(binary.NativeEndian.Uint32(rest[12:]))
			notices = append(notices, Notice{
				Watch: int32(binary.NativeEndian.Uint32(rest)),
				Op:    opOf(binary.NativeEndian.Uint32(rest[4:])),
				Name:  unix.ByteSliceToString(rest[unix.SizeofInotifyEvent:end]),
			})
			rest = rest[end:]
		}
		deliver(notices)
	}
}

func opOf(mask uint32) Op {
	switch {
	case mask&unix.IN_Q_OVERFLOW != 0:
		return Overflowed
	case mask&unix.IN_CREATE != 0:
		return Created
	case mask&unix.IN_DELETE != 0:
		return Deleted
	case mask&unix.IN_MODIFY != 0:
		return Modified
	default:
		return Unwatched
	}
}

func (w *inotify) Add(dir string) (int32, error) {
	if w.held >= w.limit {
		return 0, errWatchShare
	}
	watch, err := unix.InotifyAddWatch(w.fd, dir, unix.IN_CREATE|unix.IN_DELETE|unix.IN_MODIFY|unix.IN_ONLYDIR)
	if err != nil {
		return 0, fmt.Errorf("watch %s: %w", dir, err)
	}
	w.held++
	return int32(watch), nil
}

func (w *inotify) Remove(watch int32) {
	_, _ = unix.InotifyRmWatch(w.fd, uint32(watch)) // fails if the kernel has dropped it
	w.held--
}

func (w *inotify) Close() { w.file.Close() }

// CheckWatches reports whether root has an inotify instance and a watch to spare.
func CheckWatches() error {
	watcher, err := Linux{}.Watch(func([]Notice) {})
	if err != nil {
		return err
	}
	defer watcher.Close()
	_, err = watcher.Add("/")
	return err
}
