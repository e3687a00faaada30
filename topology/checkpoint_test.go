package topology_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/topology"
)

func readCheckpoint(t *testing.T, text string) (topology.Assignments, error) {
	path := t.TempDir() + "/cpu_manager_state"
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return topology.ReadAssignments(path)
}

func TestEachFormOfTheCheckpoint(t *testing.T) {
	const fields = `{"policyName":"static","defaultCpuSet":"0-1","entries":{"u":{"a":"2-3"}}}`
	for name, text := range map[string]string{
		"at the top":  fields,
		"under data":  fmt.Sprintf(`{"data":%q,"dataChecksum":1}`, fields),
		"data wins":   fmt.Sprintf(`{"policyName":"none","entries":{"old":{"a":"1"}},"data":%q}`, fields),
		"a pod's own": `{"policyName":"static","defaultCpuSet":"0-1","entries":{"u":{"a":"2"}},"podEntries":{"u":{"cpuSet":"2-3"}}}`,
	} {
		assigned, err := readCheckpoint(t, text)
		require.NoError(t, err, name)
		assert.Equal(t, topology.Assignments{
			Static:    true,
			Shared:    topology.NewCPUSet(0, 1),
			Exclusive: topology.NewCPUSet(2, 3),
			ByPod:     map[string]topology.CPUSet{"u": topology.NewCPUSet(2, 3)},
		}, assigned, name)
	}
}

func TestACheckpointOfAnUnknownFormIsAnError(t *testing.T) {
	for _, text := range []string{
		`{}`, `null`, `{"state":{"policyName":"static"}}`, `{"data":"{}"}`, `{"data":"e30="}`, `{"data":{"cpus":1}}`,
		`{"policyName":"dynamic","defaultCpuSet":"0"}`, `{"policyName":"static","pools":{}}`,
		`{"policyName":"static","defaultCpuSet":"0","podEntries":{"u":{"cpus":"1"}}}`,
	} {
		_, err := readCheckpoint(t, text)
		assert.ErrorContains(t, err, "cpu_manager_state", text)
	}
}
