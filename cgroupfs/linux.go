package cgroupfs

import (
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/opencontainers/runc/libcontainer/cgroups"
	"golang.org/x/sys/unix"
)

// Linux is the Kernel that this process runs on.
type Linux struct{}

// Mounts implements Kernel.
func (Linux) Mounts() (Mounts, error) { return FindMounts() }

// Read implements Kernel.
func (Linux) Read(dir, file string) (string, error) {
	opened, err := cgroups.OpenFile(dir, file, os.O_RDONLY)
	if err != nil {
		return "", err
	}
	defer opened.Close()
	text, err := io.ReadAll(opened)
	return strings.TrimSpace(string(text)), err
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
	return fileGauge{opened}, nil
}

type fileGauge struct{ file *os.File }

func (g fileGauge) FirstLine() (string, error) {
	var buffer [48]byte
	size, err := unix.Pread(int(g.file.Fd()), buffer[:], 0)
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
