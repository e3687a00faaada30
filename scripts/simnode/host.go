package simnode

import (
	"time"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Host stands in for /proc/stat and /proc/meminfo.
type Host struct{ node *Node }

// Host returns the machine's totals.
func (n *Node) Host() Host { return Host{node: n} }

// Busy returns the CPU time used so far on the whole machine, and on some of its CPUs.
func (h Host) Busy(some topology.CPUSet) (all, onSome time.Duration, err error) {
	n := h.node
	n.lock()
	defer n.unlock()
	for id, cpu := range n.perCPU {
		if some.Has(id) {
			onSome += n.cpuTime(cpu)
		}
	}
	return n.cpuTime(n.root.used), onSome, nil
}

// Memory counts all page cache as available.
func (h Host) Memory() (policy.MachineMemory, error) {
	n := h.node
	n.lock()
	defer n.unlock()
	held := n.root.held
	return policy.MachineMemory{Total: n.options.Memory, Available: max(0, n.options.Memory-held.total()+held.cache())}, nil
}

func (n *Node) cpuTime(m meter) time.Duration { return time.Duration(n.count(m, float64(time.Second))) }
