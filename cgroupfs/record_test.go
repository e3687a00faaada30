package cgroupfs

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// The files in testdata are as each version wrote them, and must go on opening in every later release.

func TestUndoRecordOfVersion1(t *testing.T) {
	j := loadJournal("testdata/v1")
	require.NoError(t, j.damage)
	assert.Equal(t, "cgroup v1, systemd driver, /kubepods.slice", j.header.Layout.String())
	assert.Equal(t, "/sys/fs/cgroup/memory", j.header.Layout.Dirs[memoryController])
	assert.Equal(t, "/sys/fs/cgroup/unified", j.header.Layout.Unified)
	assert.Equal(t, "/var/lib/kubelet/cpu_manager_state", j.header.Checkpoint)
	assert.Len(t, j.found, 2, "the last line is cut short")

	root := record{
		Undo: values{
			{knob: quotaKnob}:     {number: policy.Unlimited},
			{knob: cpusKnob}:      {},
			{knob: memoryKnob}:    {number: policy.Unlimited},
			{knob: softKnob}:      {number: policy.Unlimited},
			{knob: ioWeightKnob}:  {number: 100},
			{knob: bfqWeightKnob}: {number: 100},
		},
		Suppressed: true,
		Idle:       true,
		CPUs:       topology.NewCPUSet(1),
	}
	assert.Equal(t, entry{Path: "/be", Inode: 5, record: root}, j.found["/be"])

	// "follows" has no successor, since every suppressed pod now does.
	pod := record{
		Want:         valuesOf(policy.Limits{Shares: 2, Quota: 70_000, Memory: policy.GiB}),
		Undo:         valuesOf(policy.Limits{Shares: 204, Quota: policy.Unlimited, Memory: policy.Unlimited}),
		Kind:         policy.KindBatch,
		RuntimeQuota: 20_000,
	}
	pod.Stock = pod.Undo
	assert.Equal(t, entry{Path: "/pod", Inode: 7, record: pod}, j.found["/pod"])
}

func TestUndoRecordOfVersion2(t *testing.T) {
	j := loadJournal("testdata/v2")
	require.NoError(t, j.damage)
	assert.Equal(t, "cgroup v2, systemd driver, /kubepods.slice", j.header.Layout.String())
	assert.Equal(t, "/var/lib/kubelet/cpu_manager_state", j.header.Checkpoint)
	assert.Len(t, j.found, 3, "the last line is cut short")

	root := record{Suppressed: true, Idle: true, CPUs: topology.NewCPUSet(1)}
	pod := record{
		Want: valuesOf(policy.Limits{Shares: 2, Quota: 70_000, Memory: policy.GiB}),
		Undo: values{
			{knob: weightKnob}:    {number: 204},
			{knob: quotaKnob}:     {number: policy.Unlimited},
			{knob: cpusKnob}:      {},
			{knob: memoryKnob}:    {number: policy.Unlimited},
			{knob: softKnob}:      {number: policy.Unlimited},
			{knob: ioWeightKnob}:  {number: 100},
			{knob: bfqWeightKnob}: {number: 100},
		},
		Kind:         policy.KindBatch,
		RuntimeQuota: 20_000,
	}
	container := record{
		Want: values{
			{knob: cpusKnob}:                       {cpus: topology.NewCPUSet(2, 3)},
			{knob: softKnob}:                       {},
			{knob: writeBytesKnob, device: "8:16"}: {number: 50},
		},
	}
	text, err := os.ReadFile("testdata/v2/undo.jsonl")
	require.NoError(t, err)
	for _, want := range []entry{
		{Path: "/be", Inode: 5, record: root},
		{Path: "/pod", Inode: 7, record: pod},
		{Path: "/pod/container", Inode: 8, record: container},
	} {
		assert.Equal(t, want, j.found[want.Path])
		line, err := json.Marshal(want)
		require.NoError(t, err)
		assert.Contains(t, string(text), string(line)+"\n", "a new format needs a new version")
	}
}
