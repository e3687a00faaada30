package host

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

func newProc(t *testing.T) (procfs.FS, string) {
	dir := t.TempDir()
	proc, err := procfs.NewFS(dir)
	require.NoError(t, err)
	return proc, dir
}

// writeProcess makes a system service of root's in a directory of /proc.
func writeProcess(t *testing.T, dir, name string) {
	write(t, dir+"/comm", name+"\n")
	write(t, dir+"/cmdline", name+"\x00--v=2\x00")
	write(t, dir+"/status", status(0, "1", "1ffffffffff"))
	write(t, dir+"/cgroup", "0::/system.slice/a.service\n")
}

func status(uid int, pids, capabilities string) string {
	return fmt.Sprintf("Uid:\t%d\t0\t0\t0\nNSpid:\t%s\nCapEff:\t%s\n", uid, pids, capabilities)
}

func TestACensusFindsKubeletAndKoordletEveryTime(t *testing.T) {
	proc, dir := newProc(t)
	writeProcess(t, dir+"/10", "kubelet")
	writeProcess(t, dir+"/20", "koordlet")
	census := NewCensus(proc)
	for range 2 * looksPerProcess {
		assert.Equal(t, Neighbours{KoordletPID: 20, KubeletPID: 10, KubeletArgs: []string{"kubelet", "--v=2"}}, census.Take())
	}
	require.NoError(t, os.RemoveAll(dir+"/20"))
	assert.Zero(t, census.Take().KoordletPID)
}

func TestACensusPassesOverNamesakes(t *testing.T) {
	for name, test := range map[string]struct{ file, text string }{
		"a user's":        {file: "status", text: status(1000, "1", "1ffffffffff")},
		"in a pod":        {file: "status", text: status(0, "20\t1", "1ffffffffff")},
		"unprivileged":    {file: "status", text: status(0, "1", "a80425fb")},
		"in root's login": {file: "cgroup", text: "0::/user.slice/user-0.slice\n"},
	} {
		proc, dir := newProc(t)
		writeProcess(t, dir+"/20", "koordlet")
		write(t, dir+"/20/"+test.file, test.text)
		assert.Zero(t, NewCensus(proc).Take(), name)
	}
}

func TestACensusSeesOnlyAnEarlyChangeOfName(t *testing.T) {
	for looks, want := range map[int]int{looksPerProcess - 1: 20, looksPerProcess: 0, 300: 0} {
		proc, dir := newProc(t)
		writeProcess(t, dir+"/20", "runc")
		census := NewCensus(proc)
		for range looks {
			census.Take()
		}
		write(t, dir+"/20/comm", "koordlet\n")
		assert.Equal(t, want, census.Take().KoordletPID, "after %d looks", looks)
	}
}

func TestBusyWhereverTheBufferEnds(t *testing.T) {
	path := t.TempDir() + "/stat"
	write(t, path, "")
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	clock := &CPUClock{fd: int(file.Fd())}

	var perCPU string
	for id := range 64 {
		perCPU += fmt.Sprintf("cpu%d %d 0 0 900 900 0 0 900 900 900\n", id, id)
	}
	// The padding moves the end of the buffer across a whole line.
	for padding := range 50 {
		write(t, path, "cpu  "+strings.Repeat("0", padding)+"1 2 4 900 900 8 16 900 900 900\n"+perCPU)
		all, onSome, err := clock.Busy(topology.NewCPUSet(1, 2))
		require.NoError(t, err)
		assert.Equal(t, 310*time.Millisecond, all, "padding %d", padding)
		assert.Equal(t, 30*time.Millisecond, onSome)
	}

	clock.Close()
	_, _, err = clock.Busy(topology.CPUSet{})
	assert.ErrorContains(t, err, "read /proc/stat")
}

func TestMemory(t *testing.T) {
	proc, dir := newProc(t)
	_, err := Memory(proc)
	require.ErrorIs(t, err, os.ErrNotExist)

	write(t, dir+"/meminfo", "MemTotal: 2048 kB\n")
	_, err = Memory(proc)
	require.ErrorContains(t, err, "MemAvailable")

	write(t, dir+"/meminfo", "MemTotal: 2048 kB\nMemAvailable: 1024 kB\n")
	memory, err := Memory(proc)
	require.NoError(t, err)
	assert.Equal(t, policy.MachineMemory{Total: 2 * policy.MiB, Available: policy.MiB}, memory)
}
