package host

import (
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/daemon/config"
)

// Census finds the processes that matter to ebbd.
type Census struct {
	proc  procfs.FS
	looks map[int]uint8 // how often each uninteresting process has been looked at
}

// Neighbours are the results of a census.
type Neighbours struct {
	KoordletPID    int             // 0 if none runs
	KoordletEvicts config.Evictors // by its flags

	KubeletPID  int
	KubeletArgs []string // nil if none runs, or if it is part of another program, as in k3s
}

// A process can still change its name soon after it starts. Later it is passed over, so that a census costs little.
const looksPerProcess = 3

// NewCensus does no I/O.
func NewCensus(proc procfs.FS) *Census { return &Census{proc: proc} }

// Take looks through the processes.
func (c *Census) Take() Neighbours {
	var found Neighbours
	processes, _ := c.proc.AllProcs() // without /proc the daemon would not have started
	looks := make(map[int]uint8, len(processes))
	for _, process := range processes {
		looked := c.looks[process.PID]
		looks[process.PID] = min(looked+1, looksPerProcess)
		if looked == looksPerProcess {
			continue
		}
		name, _ := process.Comm() // it may have ended
		if (name != "koordlet" && name != "kubelet") || !ownsHost(process) {
			continue
		}
		delete(looks, process.PID)
		args := commandLine(process)
		switch {
		case len(args) == 0:
			continue // it is starting, exiting or a zombie
		case name == "koordlet":
			found.KoordletPID = process.PID
			found.KoordletEvicts = koordletEvicts(args)
		case found.KubeletPID == 0 && !slices.ContainsFunc(args, onlyPrints):
			found.KubeletPID = process.PID
			found.KubeletArgs = args
		}
	}
	c.looks = looks
	return found
}

// commandLine reads twice, because a process that exits during a read leaves it cut short, with no error.
func commandLine(process procfs.Proc) []string {
	first, _ := process.CmdLine() // it may have ended
	second, _ := process.CmdLine()
	if !slices.Equal(first, second) {
		return nil
	}
	return first
}

// onlyPrints knows the flags with which kubelet's program is not the node's kubelet.
func onlyPrints(arg string) bool {
	return slices.Contains([]string{"--version", "--version=true", "--version=raw", "--help", "-h"}, arg)
}

// ownsHost passes over a process that a pod or a user has merely given the name.
func ownsHost(process procfs.Proc) bool {
	status, err := process.NewStatus()
	if err != nil {
		return false
	}
	isRoot := status.UIDs[0] == 0 && status.CapEff&(1<<unix.CAP_SYS_ADMIN) != 0
	inHostNamespace := len(status.NSpids) <= 1
	groups, _ := process.Cgroups() // it may have ended
	inUserSession := slices.ContainsFunc(groups, func(group procfs.Cgroup) bool {
		return strings.HasPrefix(group.Path, "/user.slice")
	})
	return isRoot && inHostNamespace && !inUserSession
}
