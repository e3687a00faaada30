package cgroupfs

import (
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestMounts(t *testing.T) {
	v1 := func(root, at string, controllers ...string) *procfs.MountInfo {
		mount := &procfs.MountInfo{FSType: "cgroup", Root: root, MountPoint: at, SuperOptions: map[string]string{}}
		for _, name := range controllers {
			mount.SuperOptions[name] = ""
		}
		return mount
	}
	v2 := &procfs.MountInfo{FSType: "cgroup2", Root: "/", MountPoint: "/sys/fs/cgroup/unified"}
	hybrid, err := mountsIn([]*procfs.MountInfo{
		v1("/part", "/bind", "cpu"),
		v2,
		v1("/", "/c", "cpu", "cpuacct"),
		v1("/", "/m", "memory"),
		v1("/", "/s", "cpuset"),
	})
	require.NoError(t, err)
	assert.Equal(t, Mounts{Dirs: [...]string{"/c", "/m", "/s", "/c", ""}, Unified: v2.MountPoint}, hybrid)

	unified, err := mountsIn([]*procfs.MountInfo{{FSType: "cgroup2", Root: "/", MountPoint: "/run/cilium/cgroupv2"}, v2})
	require.NoError(t, err)
	assert.True(t, unified.V2)
	assert.Equal(t, v2.MountPoint, unified.Dirs[cpuController])

	_, err = mountsIn([]*procfs.MountInfo{v1("/", "/c", "cpu")})
	assert.Error(t, err)
}
