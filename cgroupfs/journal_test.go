package cgroupfs_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func (r *rig) journal() string {
	text, err := os.ReadFile(r.journalPath())
	require.NoError(r, err)
	return string(text)
}

// writeJournal makes an undo record for this node.
func (r *rig) writeJournal(version int, lines ...string) {
	layout := r.layout()
	header := fmt.Sprintf(`{"version":%d,"layout":{"v2":%t,"dirs":["%s"],"unified":%q,"root":%q},"checkpoint":%q}`,
		version, layout.V2, strings.Join(layout.Dirs[:], `","`), layout.Unified, layout.Root, r.checkpoint())
	text := header + "\n" + strings.Join(lines, "\n") + "\n"
	require.NoError(r, os.WriteFile(r.journalPath(), []byte(text), 0o600))
}

// line is a group's line in the undo record.
func (r *rig) line(g simnode.Group, fields string) string {
	return fmt.Sprintf(`{"path":%q,"inode":%d,%s}`, g.Path(), r.kernel.Inode(g.Dir(r.weightFile())), fields)
}

func TestEveryWriteIsRecordedFirst(t *testing.T) {
	onV2(t, func(r *rig) {
		r.enforce()
		pod := r.node.AddPod(simnode.PodSpec{})
		var atWrite string
		r.node.OnWrite(func(_, _, _ string) { atWrite = r.journal() })
		r.restrict(pod, share(250))
		assert.Contains(r, atWrite, r.line(pod.Group(), `"undo":{"quota":-1}`))
	})
}

func TestAMovingShareDoesNotLengthenTheRecord(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		before := r.journal()
		r.restrict(pod, share(250))
		r.restrict(pod, share(500))
		assert.Equal(r, before, r.journal())
	})
}

func TestTheRecordIsCompacted(t *testing.T) {
	onNode(t, "v2", simnode.Options{V2: true}, func(r *rig) {
		stays := r.node.AddPod(simnode.PodSpec{})
		stock := r.stateOf(stays)
		r.enforce()
		r.plan(stays, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
		for range 60 {
			pod := r.node.AddPod(simnode.PodSpec{Unlisted: true})
			r.restrict(pod, everything())
			pod.Delete()
		}
		assert.Less(r, strings.Count(r.journal(), "\n"), 100)
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, stock, r.stateOf(stays))
	})
}

func TestALineThatACrashCutIsPassedOver(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		first := r.node.AddPod(simnode.PodSpec{})
		second := r.node.AddPod(simnode.PodSpec{})
		stock := r.stateOf(first, second)
		r.enforce()
		r.restrict(first, share(250))
		r.close()
		require.NoError(r, os.WriteFile(r.journalPath(), []byte(r.journal()+`{"path":"/kubep`), 0o600))

		r.open()
		r.restrict(first, share(250))
		r.restrict(second, share(250))
		r.tree.Enforce(false)
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, stock, r.stateOf(first, second))
	})
}

func TestARecordOfAnotherGroupAtThePathIsIgnored(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		pod := r.node.AddPod(simnode.PodSpec{})
		r.writeJournal(2, fmt.Sprintf(`{"path":%q,"inode":9999,"want":{"quota":5000},"kind":"batch"}`, pod.Group().Path()))
		r.enforce()
		assert.Empty(r, r.found[0].Adopted)
		assert.Equal(r, unlimitedCPU, pod.Group().Quota())
	})
}

func TestAValueOfZeroIsKeptAndUndone(t *testing.T) {
	const want = `"want":{"soft-memory":0}`
	onV2(t, func(r *rig) {
		pod := r.node.AddPod(simnode.PodSpec{})
		r.writeJournal(2, r.line(pod.Group(), want))
		r.enforce()
		assert.Equal(r, "0", pod.Group().Read("memory.high"))
		assert.Contains(r, r.journal(), want)

		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, unlimitedMemory, pod.Group().MemoryHigh())
	})
}

func TestAnUndoGoesBackToAResizedPodsValues(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addNativeBatch()
		resized := nativeBatchSpec()
		resized.Containers[0].Native.Request.CPU = 500
		r.plan(pod, policy.PodInput{Pod: resized, Tier: policy.Guaranteed})
		assert.True(r, pod.Group().HasShares(policy.MinShares))

		r.restore(cgroupfs.RestoreAll)
		assert.True(r, pod.Group().HasShares(512))
	})
}

func TestANewLimitIsRecordedWhileAShareHidesIt(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		r.restrict(pod, share(250))
		r.plan(pod, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort, CPURatio: 2})

		r.restore(cgroupfs.RestoreSuppression)
		assert.EqualValues(r, 500, pod.Group().Quota())
		assert.EqualValues(r, 500, pod.Container().Quota())
	})
}
