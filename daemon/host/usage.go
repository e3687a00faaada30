// Package host reads what the machine says outside its cgroups: totals, processes, kubelet's settings and the
// runtime's files.
package host

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// CPUClock reads /proc/stat ten times a second. Keeping the file open, and parsing only the lines that are needed,
// takes a quarter off the daemon's own CPU use.
type CPUClock struct {
	fd     int
	buffer []byte
}

// OpenCPUClock opens /proc/stat.
func OpenCPUClock() (*CPUClock, error) {
	fd, err := unix.Open("/proc/stat", unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /proc/stat: %w", err)
	}
	return &CPUClock{fd: fd}, nil
}

// Close closes it.
func (c *CPUClock) Close() { unix.Close(c.fd) }

const (
	statLineBytes = 256
	statTick      = 10 * time.Millisecond // USER_HZ is 100 on every architecture that Go has
)

// Busy reads the CPU time used so far on the whole machine, and on some of its CPUs.
func (c *CPUClock) Busy(some topology.CPUSet) (all, onSome time.Duration, err error) {
	size := statLineBytes
	for id := range some.All() {
		size = (id + 2) * statLineBytes
	}
	c.buffer = slices.Grow(c.buffer[:0], size)[:size]
	size, err = unix.Pread(c.fd, c.buffer, 0)
	if err != nil {
		return 0, 0, fmt.Errorf("read /proc/stat: %w", err)
	}
	for line := range bytes.Lines(c.buffer[:size]) {
		// The buffer can end anywhere, and "cpu7" cut to "cpu" would pass for the total.
		if !bytes.HasSuffix(line, []byte("\n")) {
			break
		}
		name, _, _ := bytes.Cut(line, []byte(" "))
		if string(name) == "cpu" {
			all = busy(line)
			continue
		}
		id, err := strconv.Atoi(string(bytes.TrimPrefix(name, []byte("cpu"))))
		if err == nil && some.Has(id) {
			onSome += busy(line)
		}
	}
	return all, onSome, nil
}

// The columns of a CPU's line, after its name.
const (
	columnUser    = 1 // includes guest time already
	columnNice    = 2
	columnSystem  = 3
	columnIRQ     = 6
	columnSoftIRQ = 7
)

func busy(line []byte) time.Duration {
	var sum time.Duration
	for column, field := range bytes.Fields(line) {
		switch column {
		case columnUser, columnNice, columnSystem, columnIRQ, columnSoftIRQ:
			ticks, _ := strconv.ParseInt(string(field), 10, 64) // the kernel writes only numbers here
			sum += time.Duration(ticks) * statTick
		}
	}
	return sum
}

// Memory reads /proc/meminfo.
func Memory(proc procfs.FS) (policy.MachineMemory, error) {
	info, err := proc.Meminfo()
	if err != nil {
		return policy.MachineMemory{}, fmt.Errorf("read /proc/meminfo: %w", err)
	}
	if info.MemTotalBytes == nil || info.MemAvailableBytes == nil {
		return policy.MachineMemory{}, errors.New("/proc/meminfo lacks MemTotal or MemAvailable")
	}
	return policy.MachineMemory{
		Total:     policy.Bytes(*info.MemTotalBytes),
		Available: policy.Bytes(*info.MemAvailableBytes),
	}, nil
}
