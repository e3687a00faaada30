package cgroupfs

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
)

type controller int

const (
	cpuController controller = iota
	memoryController
	cpusetController
	cpuacctController
	ioController
	controllerCount

	// Nothing is written to cpuacct, and nothing resets v1's disk caps, so only the hierarchies before those are watched.
	watchedControllers = cpuacctController
)

var controllerNames = [controllerCount]string{"cpu", "memory", "cpuset", "cpuacct", "blkio"}

// Mounts says where the controllers are. On v2 all are in one place.
type Mounts struct {
	V2      bool                    `json:"v2"`
	Dirs    [controllerCount]string `json:"dirs"`    // cpu, memory, cpuset, cpuacct, and blkio if it is mounted
	Unified string                  `json:"unified"` // the v2 mount, which a hybrid host has too
}

// FindMounts reads this process's mount table.
func FindMounts() (Mounts, error) {
	table, err := procfs.GetMounts()
	if err != nil {
		return Mounts{}, fmt.Errorf("read the mount table: %w", err)
	}
	return mountsIn(table)
}

func mountsIn(table []*procfs.MountInfo) (Mounts, error) {
	// A bind mount of a subtree would hide kubelet's groups, so the widest mount comes first, then the usual place.
	slices.SortStableFunc(table, func(a, b *procfs.MountInfo) int { return mountRank(a) - mountRank(b) })
	var mounts Mounts
	for _, mount := range table {
		if mount.FSType == "cgroup2" && mounts.Unified == "" {
			mounts.Unified = mount.MountPoint
		}
		for c, name := range controllerNames {
			_, has := mount.SuperOptions[name]
			if has && mount.FSType == "cgroup" && mounts.Dirs[c] == "" {
				mounts.Dirs[c] = mount.MountPoint
			}
		}
	}
	if mounts.Dirs[cpuController] == "" && mounts.Unified != "" {
		return unifiedMounts(mounts.Unified), nil
	}
	if slices.Contains(mounts.Dirs[:ioController], "") {
		return mounts, errors.New("the cpu, cpuacct, cpuset and memory cgroup controllers are not all mounted")
	}
	return mounts, nil
}

func unifiedMounts(dir string) Mounts {
	return Mounts{V2: true, Dirs: [...]string{dir, dir, dir, dir, dir}, Unified: dir}
}

func mountRank(mount *procfs.MountInfo) int {
	rank := 2 * len(mount.Root)
	if !strings.HasPrefix(mount.MountPoint, "/sys/fs/cgroup") {
		rank++
	}
	return rank
}

// hierarchy returns the first controller that shares a mount with c, so that each directory is watched once.
func (m *Mounts) hierarchy(c controller) controller {
	return controller(slices.Index(m.Dirs[:], m.Dirs[c]))
}

// heardThrough returns the controller whose hierarchy brings news of a group's files in this one.
func (c controller) heardThrough() controller {
	if c >= watchedControllers {
		return cpuController
	}
	return c
}

// byVersion chooses between what cgroup v1 and v2 call a thing.
func (m *Mounts) byVersion(v1, v2 string) string {
	if m.V2 {
		return v2
	}
	return v1
}
