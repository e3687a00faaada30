package topology_test

import (
	"os"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/topology"
)

// sysfs lays out files under devices/system, and returns the mount.
func sysfs(t *testing.T, files map[string]string) string {
	tree := fstest.MapFS{}
	for name, text := range files {
		tree["devices/system/"+name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	dir := t.TempDir()
	require.NoError(t, os.CopyFS(dir, tree))
	return dir
}

func TestAMachineIsNumberedByItsLowestCPUs(t *testing.T) {
	machine, err := topology.Read(sysfs(t, map[string]string{
		"cpu/online":                             "0-2,4",
		"cpu/isolated":                           "3-4",
		"cpu/cpu0/topology/thread_siblings_list": "0,2",
		"cpu/cpu0/topology/physical_package_id":  "36",
		"cpu/cpu0/cache/index0/level":            "1",
		"cpu/cpu0/cache/index3/level":            "3",
		"cpu/cpu0/cache/index3/shared_cpu_list":  "0",
		"cpu/cpu1/topology/physical_package_id":  "-1",
		"cpu/cpu1/topology/core_siblings_list":   "1,4",
		"cpu/cpu2/topology/thread_siblings_list": "0,2",
		"cpu/cpu2/topology/physical_package_id":  "36",
		"cpu/cpu4/topology/core_siblings_list":   "1,4",
		"node/online":                            "0,2-3",
		"node/node0/cpulist":                     "0,2",
		"node/node2/cpumap":                      "00000000,00000012",
		"node/node3/meminfo":                     "",
	}))
	require.NoError(t, err)
	cpus := []topology.CPU{
		{ID: 0, Core: 0, Socket: 0, Node: 0, L3: 0},
		{ID: 1, Core: 1, Socket: 1, Node: 2, L3: -1},
		{ID: 2, Core: 0, Socket: 0, Node: 0, L3: -1},
		{ID: 4, Core: 2, Socket: 1, Node: 2, L3: -1},
	}
	assert.Equal(t, cpus, machine.CPUs)
	assert.Equal(t, "4", machine.Isolated.String(), "an offline CPU is left out")
	assert.Equal(t, [][]topology.CPU{{cpus[0], cpus[2]}, {cpus[1]}, {cpus[3]}}, machine.Cores())
	assert.Equal(t, "1,4", machine.Select(func(cpu topology.CPU) bool { return cpu.Node == 2 }).String())
}

func TestAnUnreadableFileIsNamed(t *testing.T) {
	for _, name := range []string{
		"cpu/online", "cpu/isolated", "cpu/cpu0/topology/thread_siblings_list", "node/node0/cpulist", "node/node0/cpumap",
	} {
		files := map[string]string{"cpu/online": "0"}
		files[name] = "nonsense"
		_, err := topology.Read(sysfs(t, files))
		assert.ErrorContains(t, err, name)
	}
	_, err := topology.Read(sysfs(t, map[string]string{"cpu/online": ""}))
	assert.ErrorContains(t, err, "names no CPU")
}

func TestFeaturesAndNodeMemory(t *testing.T) {
	dir := sysfs(t, map[string]string{
		"cpu/smt/active":            "1",
		"cpu/intel_pstate/no_turbo": "0",
		"node/node1/meminfo":        "Node 1 MemTotal:    2048 kB\nNode 1 MemFree:    1024 kB",
	})
	assert.Equal(t, topology.Features{SMT: true, Turbo: true}, topology.ReadFeatures(dir))
	assert.Zero(t, topology.ReadFeatures(t.TempDir()))

	size, known := topology.ReadNodeMemoryBytes(dir, 1)
	assert.True(t, known)
	assert.EqualValues(t, 2<<20, size)
	_, known = topology.ReadNodeMemoryBytes(dir, 0)
	assert.False(t, known)
}
