// Package cgroupfs finds, watches, reads and writes the cgroups of pods and batch units. It alone knows v1 from v2, and systemd's
// names from those of the cgroupfs driver.
//
// Start at tree.go. mirror.go follows what comes and goes, want.go says what each file should hold, sync.go writes the
// difference, and journal.go keeps the way back. knobs.go lists the files, stock.go has kubelet's values for them,
// runtime.go waits for the container runtime, and units.go has the workloads that are no pods.
package cgroupfs

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// ErrNoTree means that kubelet has not made its cgroups yet.
var ErrNoTree = errors.New("no kubepods cgroup with a besteffort group in it")

// Layout locates kubelet's tree.
type Layout struct {
	Mounts
	Root   string `json:"root"`             // the pods root, below each mount
	NoPods bool   `json:"no_pods,omitzero"` // there is none, and Root is only where it would be

	kernel Kernel
}

// searchDepth reaches a kubelet whose cgroupRoot has three parts.
const searchDepth = 4

// Locate finds the pods root, or checks the given one. With ErrNoTree it returns a layout for units alone.
func Locate(kernel Kernel, root string) (*Layout, error) {
	mounts, err := kernel.Mounts()
	if err != nil {
		return nil, err
	}
	top := &Layout{Mounts: mounts, Root: path.Join("/", root), kernel: kernel}
	var found []*Layout
	switch {
	case root == "":
		found = top.search(searchDepth)
	case top.BestEffort().inode() != 0:
		return top, nil
	}
	if len(found) == 0 {
		withoutPods := &Layout{Mounts: mounts, Root: "/kubepods", NoPods: true, kernel: kernel}
		return withoutPods, fmt.Errorf("%w under %s", ErrNoTree, path.Join(mounts.Dirs[cpuController], root))
	}
	// After a change of driver the old tree stays until the next boot, but nothing runs in it.
	for _, layout := range found {
		if layout.Pods().hasTasks() {
			return layout, nil
		}
	}
	return found[0], nil
}

// search returns the pods roots at or below this one.
func (l *Layout) search(depth int) []*Layout {
	if isPodsRoot(path.Base(l.Root)) && l.BestEffort().inode() != 0 {
		return []*Layout{l}
	}
	if depth == 0 {
		return nil
	}
	var found []*Layout
	for _, name := range l.Pods().subgroups(cpuController) {
		// Trees inside containers and services belong to some other node, such as kind's.
		if strings.HasSuffix(name, ".scope") || strings.HasSuffix(name, ".service") || containerID(name) != "" {
			continue
		}
		below := &Layout{Mounts: l.Mounts, Root: path.Join(l.Root, name), kernel: l.kernel}
		found = append(found, below.search(depth-1)...)
	}
	return found
}

// Systemd reports whether kubelet uses the systemd driver.
func (l *Layout) Systemd() bool { return strings.HasSuffix(l.Root, ".slice") }

func (l *Layout) String() string {
	if l.NoPods {
		return fmt.Sprintf("cgroup %s, no pods", l.byVersion("v1", "v2"))
	}
	driver := "cgroupfs"
	if l.Systemd() {
		driver = "systemd"
	}
	return fmt.Sprintf("cgroup %s, %s driver, %s", l.byVersion("v1", "v2"), driver, l.Root)
}

// Pods is the pods root.
func (l *Layout) Pods() Dir { return Dir{layout: l, path: l.Root} }

// BestEffort is the BestEffort root.
func (l *Layout) BestEffort() Dir { return l.tier(policy.BestEffort) }

// tier is the group that kubelet makes the pods of a QoS class in.
func (l *Layout) tier(tier policy.Tier) Dir {
	if tier == policy.Guaranteed {
		return l.Pods()
	}
	name := strings.ToLower(string(tier))
	if l.Systemd() {
		name = strings.TrimSuffix(path.Base(l.Root), ".slice") + "-" + name + ".slice"
	}
	return l.Pods().child(name)
}

// belowPod reports whether the path lies inside some pod's group.
func (l *Layout) belowPod(dir string) bool {
	above := strings.Split(strings.TrimPrefix(path.Dir(dir), l.Root), "/")
	return slices.ContainsFunc(above, func(name string) bool { return podUID(name) != "" })
}

// RootIDs returns the ids by which BPF knows the pods root, the Burstable root and the BestEffort root.
func (l *Layout) RootIDs() (pods, burstable, bestEffort uint64) {
	return l.Pods().inode(), l.tier(policy.Burstable).inode(), l.BestEffort().inode()
}
