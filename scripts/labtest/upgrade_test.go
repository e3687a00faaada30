//go:build lab

package labtest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

// downgrade restores first, because the release cannot read a newer undo record.
func downgrade(t testing.TB) {
	t.Cleanup(func() { sh(t, "test ! -e /root/downgraded || dpkg -i /root/ebbd.deb; rm -f /root/downgraded") })
	sh(t, "touch /root/downgraded; systemctl stop ebbd; ebbd restore; dpkg -i /root/released.deb; systemctl start ebbd")
}

func upgrade(t testing.TB) { sh(t, "dpkg -i /root/ebbd.deb; rm /root/downgraded") }

func undoVersion(t require.TestingT) string {
	return sh(t, "head -1 /run/ebbd/undo.jsonl | jq .version")
}

func TestUpgradeFromTheRelease(t *testing.T) {
	begin(t, "")
	downgrade(t)
	pods := startAll(t, halfCPUPod("inside", "burn 1"), halfCPUPod("outside", "pause").outsideBestEffort(), critical("proxy", "pause"))
	inside := pods["inside"]
	outside := pods["outside"]
	ownLimits := func(c *check) {
		for _, group := range []standin.Cgroup{inside.cgroup(), inside.container("main"), outside.container("main")} {
			assert.True(c, hasHalfCPU(group), group.Path)
		}
		assert.Equal(c, halfCPU.memory, outside.cgroup().MemoryBytes())
	}
	sh(t, "ebbd hold")
	eventually(t, func(c *check) {
		ownLimits(c)
		assert.Positive(c, bestEffort.QuotaMicros(), "the release's cap")
		assert.Positive(c, bestEffort.MemoryBytes(), "the release's bound")
	})
	require.Equal(t, "1", undoVersion(t))

	upgrade(t)
	assert.True(t, status(t).Orders.Hold)
	expectFloor(t, inside)
	eventually(t, func(c *check) {
		ownLimits(c)
		assert.Empty(c, restrictionsOver(pods["proxy"].container("main")))
		assert.Equal(c, "2", undoVersion(c))
		assert.Empty(c, problems(c))
	})
	assert.Less(t, standin.Millicores(2*time.Second, inside.cgroup())[0], int64(floorMillicores*120/100))
	assertAlive(t, inside, outside, pods["proxy"])

	sh(t, "systemctl stop ebbd; ebbd restore")
	for name, p := range pods {
		for _, group := range append(p.cgroup().Children(), p.cgroup()) {
			assert.Equal(t, group.WeightOf(2), group.Weight(), "%s: %s", name, group.Path)
			assert.Empty(t, restrictionsOver(group), name)
		}
	}
	assert.Equal(t, "0", bestEffort.Read("cpu.idle", "cpu.idle"))
}
