package host

import (
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func writeCommandLine(t *testing.T, dir, line string) {
	write(t, dir+"/cmdline", strings.ReplaceAll(line, " ", "\x00")+"\x00")
}

// The kernel gives no command line for a process that is starting, exiting or a zombie.
func TestACensusPassesOverAProcessWithNoCommandLine(t *testing.T) {
	proc, dir := newProc(t)
	writeProcess(t, dir+"/10", "kubelet")
	writeProcess(t, dir+"/20", "koordlet")
	write(t, dir+"/10/cmdline", "")
	write(t, dir+"/20/cmdline", "")
	census := NewCensus(proc)
	for range 2 * looksPerProcess {
		assert.Zero(t, census.Take())
	}

	writeProcess(t, dir+"/11", "kubelet")
	writeProcess(t, dir+"/20", "koordlet")
	assert.Equal(t, Neighbours{KoordletPID: 20, KubeletPID: 11, KubeletArgs: []string{"kubelet", "--v=2"}}, census.Take())
}

func TestACensusPassesOverACommandLineThatWasCutShort(t *testing.T) {
	proc, dir := newProc(t)
	writeProcess(t, dir+"/10", "kubelet")
	path := dir + "/10/cmdline"
	require.NoError(t, os.Remove(path))
	require.NoError(t, syscall.Mkfifo(path, 0o600))
	write(t, dir+"/10/empty", "")
	go func() {
		pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
		assert.NoError(t, err)
		defer pipe.Close()
		_, err = pipe.WriteString("kubelet\x00--kubec")
		assert.NoError(t, err)
		assert.NoError(t, os.Rename(dir+"/10/empty", path)) // the process exits
	}()
	assert.Zero(t, NewCensus(proc).Take())
}

func TestACensusPassesOverAKubeletThatOnlyPrints(t *testing.T) {
	for _, line := range []string{"kubelet --version", "kubelet --version=raw", "kubelet --help", "kubelet -h"} {
		proc, dir := newProc(t)
		writeProcess(t, dir+"/10", "kubelet")
		writeCommandLine(t, dir+"/10", line)
		assert.Zero(t, NewCensus(proc).Take(), line)
	}
}

func TestACensusReadsKoordletsGates(t *testing.T) {
	for flags, want := range map[string]bool{
		"--v=4":                             false,
		"-feature-gates":                    false,
		"-feature-gates=BEMemoryEvict=true": true,
		"--feature-gates BECPUEvict=true,BEMemoryEvict=1":                    true,
		"-feature-gates=AllAlpha=true,AllBeta=true":                          true,
		"-feature-gates=AllBeta=true,MemoryEvict=true":                       false,
		"-feature-gates=BEMemoryEvict=false,AllAlpha=true":                   false,
		"-feature-gates=BEMemoryEvict=true -feature-gates=AllAlpha=false":    true,
		"-feature-gates=BEMemoryEvict=true -feature-gates=BEMemoryEvict=f":   false,
		"-feature-gates=BEMemoryEvict=true -memory-evict-interval-seconds=0": false,
		"-feature-gates=BEMemoryEvict=true -memory-evict-interval-seconds 5": true,
	} {
		proc, dir := newProc(t)
		writeProcess(t, dir+"/20", "koordlet")
		writeCommandLine(t, dir+"/20", "/koordlet "+flags)
		assert.Equal(t, want, NewCensus(proc).Take().KoordletEvicts.Memory, flags)
	}
}
