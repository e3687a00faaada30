package sense

import (
	"cmp"
	"io/fs"
	"os"

	"github.com/ebbd/ebbd/daemon/koordinator"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// RefreshMachine reads the topology again if a CPU has come or gone. Otherwise it returns the machine it was given.
func RefreshMachine(sysfs string, machine *topology.Machine) (*topology.Machine, error) {
	online, err := topology.ReadOnline(sysfs)
	if err != nil || online == machine.Online {
		return machine, err
	}
	fresh, err := topology.Read(sysfs)
	if err != nil {
		return machine, err
	}
	return fresh, nil
}

// Checkpoint follows what kubelet's CPU manager has handed out.
type Checkpoint struct {
	Path     string
	Assigned topology.Assignments

	version fs.FileInfo // of the file that Assigned came from; nil if there was none
}

// Refresh reads the file again if it has been replaced.
func (c *Checkpoint) Refresh() (changed bool, err error) {
	version, _ := os.Stat(c.Path) // absent under some distributions' default policy
	if sameVersion(version, c.version) {
		return false, nil
	}
	assigned, err := topology.ReadAssignments(c.Path)
	if err != nil {
		return false, err
	}
	c.Assigned = assigned
	c.version = version
	return true, nil
}

func sameVersion(a, b fs.FileInfo) bool {
	if a == nil || b == nil {
		return a == b
	}
	return os.SameFile(a, b) && a.ModTime().Equal(b.ModTime())
}

// Layout is who holds which CPUs. It changes rarely.
type Layout struct {
	Picker    *policy.Picker
	Exclusive topology.CPUSet // pods' own CPUs, and the reserved ones
	Reserved  policy.Amounts
	Confined  bool // nothing but ebbd keeps batch off some CPUs
}

// LayoutInput is all that the layout depends on.
type LayoutInput struct {
	Machine  *topology.Machine
	Assigned topology.Assignments
	Reserved policy.Amounts  // by kubelet
	PodsCPUs topology.CPUSet // the pods root's; empty if unknown

	ReservedCPUs topology.CPUSet // kubelet's reservedSystemCPUs

	Pinning  bool
	Division *koordinator.Division // nil until the API server has sent what it takes
	LastCPUs topology.CPUSet       // where batch was last allowed; empty for anywhere
}

// NewLayout works out where batch may run.
func NewLayout(in LayoutInput) Layout {
	layout := Layout{Exclusive: in.Assigned.Exclusive, Reserved: in.Reserved, Confined: in.Pinning || !in.ReservedCPUs.IsZero()}
	online := in.Machine.Online
	// Kubelet can keep CPUs from every pod, and on v1 a CPU that was offline does not come back to the pods root.
	reachable := cmp.Or(in.Assigned.Shared, online).Intersect(cmp.Or(in.PodsCPUs, online))
	switch {
	case in.Division != nil:
		layout.Exclusive = in.Division.Forbidden
		layout.Reserved = in.Reserved.Max(in.Division.Reserved)
	case in.Pinning:
		// Until Koordinator's pins are known, batch stays where it was.
		reachable = reachable.Intersect(cmp.Or(in.LastCPUs, online))
	}
	// With no other CPU left, batch at its floor does less harm on the system's CPUs than on a pod's own.
	lastResort := in.ReservedCPUs.Intersect(reachable).Minus(layout.Exclusive).Minus(in.Machine.Isolated)
	layout.Exclusive = layout.Exclusive.Union(in.ReservedCPUs.Intersect(online))
	layout.Picker = policy.NewPicker(in.Machine, layout.Exclusive.Union(online.Minus(reachable)))
	layout.Picker.LastResort = lastResort
	return layout
}
