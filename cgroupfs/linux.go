package cgroupfs

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/opencontainers/runc/libcontainer/cgroups"
	"golang.org/x/sys/unix"
)

// Linux is the Kernel that this process runs on.
type Linux struct{}

// Mounts implements Kernel.
func (Linux) Mounts() (Mounts, error) { return FindMounts() }

// Read implements Kernel. It does without os.File, which would hand the file to Go's poller and so wake another thread.
func (Linux) Read(dir, file string) (string, error) {
	path := dir + "/" + file
	fd, err := unix.Open(path, unix.O_RDONLY|unix.O_CLOEXEC|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", &fs.PathError{Op: "open", Path: path, Err: err}
	}
	defer unix.Close(fd)
	var text strings.Builder
	var buffer [4096]byte
	for {
		switch size, err := unix.Read(fd, buffer[:]); {
		case errors.Is(err, unix.EINTR):
		case err != nil:
			return "", &fs.PathError{Op: "read", Path: path, Err: err}
		case size == 0:
			return strings.TrimSpace(text.String()), nil
		default:
			text.Write(buffer[:size])
		}
	}
}

// Write implements Kernel.
func (Linux) Write(dir, file, value string) error {
	opened, err := cgroups.OpenFile(dir, file, os.O_WRONLY)
	if err != nil {
		return err
	}
	defer opened.Close()
	// Without the newline, an empty value would be no write at all.
	if _, err := opened.WriteString(value + "\n"); err != nil {
		return fmt.Errorf("set %q: %w", value, err)
	}
	return nil
}

// Open implements Kernel.
func (Linux) Open(dir, file string) (Gauge, error) {
	opened, err := cgroups.OpenFile(dir, file, os.O_RDONLY)
	if err != nil {
		return nil, err
	}
	return fileGauge{file: opened, fd: int(opened.Fd())}, nil
}

type fileGauge struct {
	file *os.File
	fd   int // each call of Fd is a system call
}

func (g fileGauge) FirstLine() (string, error) {
	var buffer [48]byte
	size, err := unix.Pread(g.fd, buffer[:], 0)
	if err != nil {
		return "", fmt.Errorf("read %s: %w", g.file.Name(), err)
	}
	line, _, _ := strings.Cut(string(buffer[:size]), "\n")
	return line, nil
}

func (g fileGauge) Close() { g.file.Close() }

// Subgroups implements Kernel.
func (Linux) Subgroups(dir string) []string {
	entries, _ := os.ReadDir(dir) // a group that has gone has no children
	var names []string
	for _, entry := range entries {
		if entry.IsDir() {
			names = append(names, entry.Name())
		}
	}
	return names
}

// Inode implements Kernel.
func (Linux) Inode(dir string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(dir, &stat) != nil {
		return 0
	}
	return stat.Ino
}

// PossibleCPUs implements Kernel.
func (Linux) PossibleCPUs() string {
	list, _ := os.ReadFile("/sys/devices/system/cpu/possible") // without it, the cpuset's write fails
	return strings.TrimSpace(string(list))
}
