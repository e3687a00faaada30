package standin

import (
	"errors"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
)

// Cgroup reads and writes a group's files by itself, so that a test does not check ebbd with ebbd's own code.
type Cgroup struct {
	Mounts cgroupfs.Mounts
	Path   string
}

// Unlimited is what the readers return for no limit.
const Unlimited = -1

// Child is a group inside this one.
func (c Cgroup) Child(name string) Cgroup {
	return Cgroup{Mounts: c.Mounts, Path: path.Join(c.Path, name)}
}

// Children lists the groups inside this one.
func (c Cgroup) Children() (children []Cgroup) {
	entries, _ := os.ReadDir(c.Mounts.Dirs[0] + c.Path)
	for _, entry := range entries {
		if entry.IsDir() {
			children = append(children, c.Child(entry.Name()))
		}
	}
	return children
}

// File returns the path of a control file, given its names on v1 and on v2.
func (c Cgroup) File(v1, v2 string) string {
	if c.Mounts.V2 {
		return filepath.Join(c.Mounts.Unified, c.Path, v2)
	}
	controller, _, _ := strings.Cut(v1, ".")
	hierarchy := slices.Index([]string{"cpu", "memory", "cpuset", "cpuacct", "blkio"}, controller)
	return filepath.Join(c.Mounts.Dirs[hierarchy], c.Path, v1)
}

// Read returns "" if the file is not there.
func (c Cgroup) Read(v1, v2 string) string {
	text, _ := os.ReadFile(c.File(v1, v2))
	return strings.TrimSpace(string(text))
}

// Write writes a control file.
func (c Cgroup) Write(v1, v2, value string) error {
	return os.WriteFile(c.File(v1, v2), []byte(value), 0)
}

// number returns 0 if the file is not there.
func (c Cgroup) number(v1, v2 string) int64 {
	word, _, _ := strings.Cut(strings.TrimPrefix(c.Read(v1, v2), "usage_usec "), "\n")
	word, _, _ = strings.Cut(word, " ")
	value, _ := strconv.ParseInt(word, 10, 64)
	if word == "max" || value > 1<<62 {
		return Unlimited
	}
	return value
}

// QuotaMicros is the CPU quota.
func (c Cgroup) QuotaMicros() int64 { return c.number("cpu.cfs_quota_us", "cpu.max") }

// MemoryBytes is the memory limit.
func (c Cgroup) MemoryBytes() int64 { return c.number("memory.limit_in_bytes", "memory.max") }

// SoftMemoryBytes is the limit above which the group is the first to lose memory.
func (c Cgroup) SoftMemoryBytes() int64 { return c.number("memory.soft_limit_in_bytes", "memory.high") }

// PeakBytes is the most memory that was ever in use.
func (c Cgroup) PeakBytes() int64 { return c.number("memory.max_usage_in_bytes", "memory.peak") }

// UsedBytes is the memory in use, page cache included.
func (c Cgroup) UsedBytes() int64 { return c.number("memory.usage_in_bytes", "memory.current") }

// Weight is the CPU weight, on the version's own scale.
func (c Cgroup) Weight() int64 { return c.number("cpu.shares", "cpu.weight") }

// WeightOf converts shares to that scale.
func (c Cgroup) WeightOf(shares int64) int64 {
	if c.Mounts.V2 {
		return 1 + (shares-2)*9999/262142
	}
	return shares
}

// CPUs is where the group's tasks can run.
func (c Cgroup) CPUs() string { return c.Read("cpuset.effective_cpus", "cpuset.cpus.effective") }

// CPUTime is the CPU time used so far.
func (c Cgroup) CPUTime() time.Duration {
	if c.Mounts.V2 {
		return time.Duration(c.number("", "cpu.stat")) * time.Microsecond
	}
	return time.Duration(c.number("cpuacct.usage", ""))
}

// Millicores measures the CPU use of groups over the same stretch of time.
func Millicores(over time.Duration, groups ...Cgroup) []int64 {
	used := make([]int64, len(groups))
	began := time.Now()
	for i, group := range groups {
		used[i] = int64(group.CPUTime())
	}
	time.Sleep(over)
	for i, group := range groups {
		used[i] = (int64(group.CPUTime()) - used[i]) * 1000 / int64(time.Since(began))
	}
	return used
}

func (c Cgroup) dirs() (dirs []string) {
	for _, mount := range c.Mounts.Dirs {
		if mount != "" && !slices.Contains(dirs, mount+c.Path) {
			dirs = append(dirs, mount+c.Path)
		}
	}
	return dirs
}

// leaf is where a container's processes are: crun keeps them one level down.
func (c Cgroup) leaf() Cgroup {
	if inner := c.Child("container"); inner.Weight() != 0 {
		return inner
	}
	return c
}

// Command returns a command that will run inside the group, and end with this process at the latest.
func (c Cgroup) Command(args ...string) *exec.Cmd {
	command := exec.Command("sh", append([]string{"-c", `for dir in $DIRS; do echo $$ >"$dir/cgroup.procs" || exit; done; exec "$@"`, "sh"}, args...)...)
	command.Env = append(os.Environ(), "DIRS="+strings.Join(c.leaf().dirs(), " "))
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

// Create makes the group. One that is to hold further groups and no tasks is a branch.
func (c Cgroup) Create(branch bool) error {
	var errs []error
	for _, dir := range c.dirs() {
		errs = append(errs, os.Mkdir(dir, 0o755))
	}
	if !c.Mounts.V2 {
		// ebbd may have narrowed a new container already, which runc would not undo either.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if c.Read(file, "") == "" {
				errs = append(errs, c.Write(file, "", c.Child("..").Read(file, "")))
			}
		}
	} else if branch {
		errs = append(errs, c.Write("", "cgroup.subtree_control", c.controllers()))
	}
	return errors.Join(errs...)
}

func (c Cgroup) controllers() string {
	wanted := "+cpu +memory"
	for _, optional := range []string{"cpuset", "io"} {
		if slices.Contains(strings.Fields(c.Read("", "cgroup.controllers")), optional) {
			wanted += " +" + optional
		}
	}
	return wanted
}

// Processes lists the group's own processes.
func (c Cgroup) Processes() (pids []int) {
	text, _ := os.ReadFile(c.leaf().dirs()[0] + "/cgroup.procs")
	for field := range strings.FieldsSeq(string(text)) {
		if pid, _ := strconv.Atoi(field); pid > 0 {
			pids = append(pids, pid)
		}
	}
	return pids
}

// Signal signals the group's processes.
func (c Cgroup) Signal(signal syscall.Signal) {
	for _, pid := range c.Processes() {
		_ = syscall.Kill(pid, signal) // it may have ended
	}
}

// remove ends the processes and removes the group with all inside it.
func (c Cgroup) remove() error {
	var errs []error
	for _, child := range c.Children() {
		errs = append(errs, child.remove())
	}
	for _, dir := range c.dirs() {
		err := os.Remove(dir)
		deadline := time.Now().Add(10 * time.Second)
		for errors.Is(err, syscall.EBUSY) && time.Now().Before(deadline) {
			c.Signal(syscall.SIGKILL)
			time.Sleep(5 * time.Millisecond)
			err = os.Remove(dir)
		}
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}
