package cgroupfs_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestARecordThatCannotBeWrittenHoldsNothingUp(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.runDir = filepath.Join(r.runDir, "missing")
		r.enforce()
		pod := r.addBatch()
		r.assertOwnLimits(pod)
		require.ErrorContains(r, r.tree.RecordFailure(), "undo record")
		r.restrict(pod, everything())
		assert.EqualValues(r, 250, pod.Group().Quota())
		require.NoError(r, r.tree.Release())
		r.assertOwnLimits(pod)

		require.NoError(r, os.Mkdir(r.runDir, 0o700))
		r.pass(2 * time.Second)
		require.NoError(r, r.tree.RecordFailure())
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, unlimitedMemory, pod.Container().MemoryLimit())
	})
}

func TestALostRecordIsRebuilt(t *testing.T) {
	rewrite := func(edit func(string) string) func(*rig) error {
		return func(r *rig) error { return os.WriteFile(r.journalPath(), []byte(edit(r.journal())), 0o600) }
	}
	for name, lose := range map[string]func(*rig) error{
		"empty":   rewrite(func(string) string { return "" }),
		"newer":   rewrite(func(text string) string { return strings.Replace(text, `"version":2`, `"version":3`, 1) }),
		"garbled": rewrite(func(text string) string { return strings.ReplaceAll(text, `"undo":`, "\x00") }),
		"removed": func(r *rig) error { return os.Remove(r.journalPath()) },
		"behind": func(r *rig) error {
			r.writeJournal(2)
			return os.WriteFile(filepath.Join(r.runDir, "undo.incomplete"), nil, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			onEveryNode(t, func(r *rig) { loseAndRebuild(r, lose) })
		})
	}
}

func loseAndRebuild(r *rig, lose func(*rig) error) {
	inside := r.node.AddPod(simnode.PodSpec{})
	outside := r.node.AddPod(simnode.PodSpec{Resources: nativeResources})
	plain := r.node.AddPod(simnode.PodSpec{})
	pods := []*simnode.Pod{inside, outside, plain}
	planAll := func() {
		r.plan(inside, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
		r.plan(outside, policy.PodInput{Pod: nativeBatchSpec(), Tier: policy.Guaranteed})
		r.plan(plain, policy.PodInput{Pod: &policy.Pod{}, Tier: policy.BestEffort})
	}
	stock := r.stateOf(pods...)
	r.enforce()
	planAll()
	own := r.stateOf(pods...)
	for _, pod := range pods {
		r.restrict(pod, everything())
	}
	r.close()
	require.NoError(r, lose(r))

	// The first process does not get as far as a pod list.
	r.open()
	r.tree.Enforce(false)
	assert.Equal(r, 512*policy.MiB, inside.Group().MemoryLimit(), "it may be the pod's own")
	r.open()
	require.NoError(r, r.tree.RecordDamage())
	require.True(r, r.tree.Unchecked())
	r.tree.Enforce(false)
	planAll()
	r.tree.Check()
	r.settle()
	assert.Equal(r, own, r.stateOf(pods...))

	r.restore(cgroupfs.RestoreAll)
	assert.Equal(r, stock, r.stateOf(pods...))
	assert.NoFileExists(r, r.journalPath())
}

func TestRestoreWithNoRecordAndNoListClearsBestEffort(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		pod := r.node.AddPod(simnode.PodSpec{})
		stock := r.stateOf(pod)
		r.enforce()
		r.plan(pod, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
		r.restrict(pod, everything())
		r.write(r.node.BestEffort(), "cpu.idle", "1")
		r.close()
		require.NoError(r, os.WriteFile(r.journalPath(), nil, 0o600))

		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, stock, r.stateOf(pod))
		r.open()
		assert.True(r, r.tree.Unchecked(), "the other pods are still to be looked at")
	})
}

func TestWithAWholeRecordKubeletsLimitOnTheRootStays(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		require.NoError(r, r.tree.Release())
		r.write(r.node.BestEffort(), r.memoryFile(), "1073741824") // as qosReserved does
		r.enforce()
		assert.Equal(r, policy.GiB, r.node.BestEffort().MemoryLimit())
	})
}

func TestOnlyAQuotaThatABurstRaisedIsPutBack(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.open()
		for found, want := range map[string]policy.Millicores{
			"300000":                 1000,
			"100500":                 1005, // as systemd rounds
			"50000":                  500,
			r.byVersion("-1", "max"): unlimitedCPU,
		} {
			pod := r.node.AddPod(simnode.PodSpec{Requests: nativeResources})
			r.write(pod.Group(), r.quotaFile(), found)
			r.write(pod.Container(), r.quotaFile(), found)
			r.settle()
			quotas := policy.KubeletQuotas{Pod: 100_000, Containers: map[string]policy.QuotaMicros{pod.ContainerID(): 100_000}}
			require.NoError(r, r.tree.EndBurst(pod.UID(), quotas))
			assert.Equal(r, want, pod.Group().Quota(), found)
			assert.Equal(r, want, pod.Container().Quota(), found)
		}
	})
}
