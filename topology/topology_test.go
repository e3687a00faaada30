package topology_test

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/corpus"
	"github.com/ebbd/ebbd/topology"
)

func TestRealMachines(t *testing.T) {
	for _, dir := range corpus.Machines(t) {
		t.Run(filepath.Base(dir), func(t *testing.T) {
			machine, err := topology.Read(dir + "/sys")
			require.NoError(t, err)
			text, err := os.ReadFile(dir + "/expected.csv")
			require.NoError(t, err)
			rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
			require.NoError(t, err)
			require.Len(t, machine.CPUs, len(rows)-1)
			for column, name := range rows[0] {
				// The ids must group the CPUs alike, so each of ours stands for exactly one of theirs.
				ours, theirs := map[string]int{}, map[int]string{}
				for i, cpu := range machine.CPUs {
					ids := []int{cpu.ID, cpu.Core, cpu.Socket, cpu.Node, cpu.L3}
					have := ids[column]
					want := rows[i+1][column]
					if _, seen := ours[want]; !seen {
						require.NotContains(t, theirs, have, "%s of CPU %d", name, cpu.ID)
						ours[want] = have
						theirs[have] = want
					}
					require.Equal(t, ours[want], have, "%s of CPU %d", name, cpu.ID)
					if want != "" && (name == "cpu" || name == "node") {
						require.Equal(t, want, strconv.Itoa(have))
					}
				}
			}
		})
	}
}

func TestCPULists(t *testing.T) {
	for list, want := range map[string]string{"": "", "3,1,2\n": "1-3", "0-1, 4-5\x00": "0-1,4-5", "7-7,8191": "7,8191"} {
		set, err := topology.ParseCPUSet(list)
		require.NoError(t, err)
		assert.Equal(t, want, set.String())
	}
	for _, list := range []string{"3-1", "8192", "-1", "1,,2", "a", "0-4294967297", strings.Repeat("0-8191,", 9) + "0"} {
		_, err := topology.ParseCPUSet(list)
		assert.Error(t, err, list)
	}
}

func FuzzCPUSets(f *testing.F) {
	f.Add("0-3,9", "2-17")
	f.Add("", "8191")
	f.Fuzz(func(t *testing.T, first, second string) {
		a, err1 := topology.ParseCPUSet(first)
		b, err2 := topology.ParseCPUSet(second)
		if err1 != nil || err2 != nil {
			return
		}
		again, err := topology.ParseCPUSet(a.String())
		require.NoError(t, err)
		assert.Equal(t, a, again)
		assert.Equal(t, a, topology.NewCPUSet(slices.Collect(a.All())...))
		assert.Equal(t, a, a.Minus(b).Union(a.Intersect(b)))
		assert.Equal(t, a.Len()+b.Len(), a.Union(b).Len()+a.Intersect(b).Len())
	})
}

func TestAssignments(t *testing.T) {
	path := t.TempDir() + "/cpu_manager_state"
	absent, err := topology.ReadAssignments(path)
	require.NoError(t, err)
	assert.False(t, absent.Static)

	require.NoError(t, os.WriteFile(path, []byte(`{"policyName":"static","defaultCpuSet":"0-2,5","entries":{"u":{"a":"2-3","b":"4"}},"new":1}`), 0o600))
	assigned, err := topology.ReadAssignments(path)
	require.NoError(t, err)
	assert.Equal(t, "0-1,5", assigned.Shared.String())
	assert.Equal(t, "2-4", assigned.Exclusive.String())
	assert.Equal(t, "2-4", assigned.ByPod["u"].String())

	require.NoError(t, os.WriteFile(path, []byte(`{"policyName":"sta`), 0o600))
	_, err = topology.ReadAssignments(path)
	assert.ErrorContains(t, err, path)
}
