package cgroupfs

import (
	"encoding/binary"
	"fmt"
	"os"
	"time"

	"github.com/opencontainers/runc/libcontainer/cgroups"
	"golang.org/x/sys/unix"
)

// subscribe returns a descriptor on which cgroup v1 counts the events of one of a memory cgroup's files.
func (l Linux) subscribe(dir, file, argument string) (fd int, err error) {
	subject, err := cgroups.OpenFile(dir, file, os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer subject.Close()
	fd, err = unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return 0, fmt.Errorf("make an eventfd: %w", err)
	}
	if err := l.Write(dir, "cgroup.event_control", fmt.Sprintf("%d %d %s", fd, subject.Fd(), argument)); err != nil {
		unix.Close(fd)
		return 0, err
	}
	return fd, nil
}

// CountOOMs implements Kernel.
func (l Linux) CountOOMs(dir string) (Counter, error) {
	fd, err := l.subscribe(dir, "memory.oom_control", "")
	if err != nil {
		return nil, err
	}
	return &eventCounter{fd: fd}, nil
}

type eventCounter struct {
	fd    int
	total int64
}

func (c *eventCounter) Total() int64 {
	var count [8]byte
	// The read fails while nothing new has happened.
	if _, err := unix.Read(c.fd, count[:]); err == nil {
		c.total += int64(binary.NativeEndian.Uint64(count[:]))
	}
	return c.total
}

func (c *eventCounter) Close() { unix.Close(c.fd) }

// reclaimGap bounds the wake-ups, which the kernel would cause for every few hundred pages.
const reclaimGap = 50 * time.Millisecond

// OnReclaim implements Kernel.
func (l Linux) OnReclaim(dir string, notify func()) (stop func(), err error) {
	fd, err := l.subscribe(dir, "memory.pressure_level", "low,local")
	if err != nil {
		return nil, err
	}
	events := os.NewFile(uintptr(fd), "memory pressure")
	go func() {
		count := make([]byte, 8)
		for {
			if _, err := events.Read(count); err != nil {
				return
			}
			notify()
			time.Sleep(reclaimGap)
		}
	}()
	return func() { events.Close() }, nil
}
