package cgroupfs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
)

// plainFiles is the real kernel's directories and inotify on a temporary directory, for trees that simnode does not make.
type plainFiles struct {
	cgroupfs.Linux
	top string
}

func newPlainFiles(t *testing.T, groups ...string) plainFiles {
	k := plainFiles{top: t.TempDir()}
	for _, group := range groups {
		require.NoError(t, os.MkdirAll(k.top+group, 0o700))
		for file, text := range map[string]string{"cpu.weight": "1", "cpu.max": "max 100000", "cpuset.cpus": "", "memory.max": "max"} {
			require.NoError(t, k.Write(k.top+group, file, text))
		}
	}
	return k
}

func (k plainFiles) Mounts() (cgroupfs.Mounts, error) {
	return cgroupfs.Mounts{V2: true, Dirs: [...]string{k.top, k.top, k.top, k.top, k.top}}, nil
}

func (plainFiles) Read(dir, file string) (string, error) {
	text, err := os.ReadFile(filepath.Join(dir, file))
	return string(text), err
}

func (plainFiles) Write(dir, file, value string) error {
	return os.WriteFile(filepath.Join(dir, file), []byte(value), 0o600)
}

var someID = strings.Repeat("0a", 32)

func TestLocate(t *testing.T) {
	for _, bestEffort := range []string{
		"/kubepods/besteffort",
		"/kubepods.slice/kubepods-besteffort.slice",
		"/a/b/kubepods/besteffort",
		"/kubelet.slice/kubelet-kubepods.slice/kubelet-kubepods-besteffort.slice",
	} {
		kernel := newPlainFiles(t, bestEffort, "/system.slice/docker-"+someID+".scope/kubepods/besteffort")
		layout, err := cgroupfs.Locate(kernel, "")
		require.NoError(t, err)
		assert.Equal(t, bestEffort, layout.BestEffort().String())
	}
	_, err := cgroupfs.Locate(newPlainFiles(t, "/kubepods", "/docker/"+someID+"/kubepods/besteffort"), "")
	assert.ErrorIs(t, err, cgroupfs.ErrNoTree)
}

func TestAGivenRootIsOnlyChecked(t *testing.T) {
	kernel := newPlainFiles(t, "/kubepods/besteffort", "/mine/besteffort")
	layout, err := cgroupfs.Locate(kernel, "mine")
	require.NoError(t, err)
	pods, burstable, bestEffort := layout.RootIDs()
	assert.Equal(t, kernel.Inode(kernel.top+"/mine"), pods)
	assert.Zero(t, burstable)
	assert.Equal(t, kernel.Inode(kernel.top+"/mine/besteffort"), bestEffort)

	_, err = cgroupfs.Locate(kernel, "other")
	assert.ErrorIs(t, err, cgroupfs.ErrNoTree)
}

func TestAfterAChangeOfDriverTheTreeWithTasksWins(t *testing.T) {
	const pod = "/kubepods.slice/kubepods-besteffort.slice/kubepods-besteffort-podu.slice"
	kernel := newPlainFiles(t, "/kubepods/besteffort", pod)
	require.NoError(t, kernel.Write(kernel.top+pod, "cgroup.procs", "7"))
	layout, err := cgroupfs.Locate(kernel, "")
	require.NoError(t, err)
	assert.Equal(t, "cgroup v2, systemd driver, /kubepods.slice", layout.String())
}

func TestCRIOsMonitorIsLeftAlone(t *testing.T) {
	const pod = "/kubepods/besteffort/podu"
	container := pod + "/crio-" + someID
	monitor := pod + "/crio-conmon-" + someID
	kernel := newPlainFiles(t, pod, container, monitor)
	layout, err := cgroupfs.Locate(kernel, "")
	require.NoError(t, err)
	tree, _ := cgroupfs.Open(layout, cgroupfs.Options{RunDir: t.TempDir(), Post: func(func()) {}})
	defer tree.Close()

	weighed := policy.GroupPlan{Want: policy.Limits{Shares: 1024}, Stock: policy.Limits{Shares: 2}}
	tree.SetPodPlan("u", policy.PodPlan{Kind: policy.KindBatch, Pod: weighed, Containers: map[string]policy.GroupPlan{"c": weighed}})
	tree.ContainerStarted(someID, "c")
	tree.Enforce(false)
	for group, want := range map[string]string{pod: "39", container: "39", monitor: "1"} {
		weight, err := kernel.Read(kernel.top+group, "cpu.weight")
		require.NoError(t, err)
		assert.Equal(t, want, weight, group)
	}
}
