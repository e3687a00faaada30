//go:build lab

package labtest

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/scripts/standin"
)

// measurableCap is large enough to divide, and small enough for a loaded host to grant.
const measurableCap = 480

var measurableFloor = fmt.Sprintf("cpu.floor_millicores = %d\n", measurableCap)

func TestBusyPodsShareTheCapByRequest(t *testing.T) {
	begin(t, measurableFloor)
	sh(t, "ebbd hold")
	pods := startAll(t,
		simplePod("one", batch(1000, "64Mi"), "burn 1"),
		simplePod("two", batch(2000, "64Mi"), "burn 1").outsideBestEffort(),
		simplePod("five", batch(5000, "64Mi"), "burn 1"),
	)
	require.Equal(t, "Burstable", pods["two"].Status.QOSClass)
	eventually(t, func(c *check) {
		used := standin.Millicores(4*time.Second, pods["one"].cgroup(), pods["two"].cgroup(), pods["five"].cgroup())
		for i, eighths := range []int{1, 2, 5} {
			assert.InEpsilon(c, measurableCap*eighths/8, used[i], 0.1, "they use %v millicores", used)
		}
		assert.GreaterOrEqual(c, used[0]+used[1]+used[2], int64(measurableCap*95/100))
	})
	assertStockRoot(t)
}

func TestOneBusyPodAmongIdleOnesGetsTheCap(t *testing.T) {
	t.Run("at the floor", func(t *testing.T) {
		crowd := newCrowd(t, atFloor+measurableFloor)
		eventually(t, func(c *check) {
			p, stop := crowd.wakeOne(c)
			defer stop()
			assert.GreaterOrEqual(c, standin.Millicores(time.Second, p.Cgroup)[0], int64(measurableCap*90/100))
		})
		assert.EqualValues(t, unlimited, crowd.node.BestEffort.QuotaMicros())
	})
	// Here the pod's quota has to rise from that of a quiet pod.
	t.Run("above the floor", func(t *testing.T) {
		crowd := newCrowd(t, "cpu = { suppress = 'quota', threshold_percent = 100, floor_millicores = 100 }\n")
		eventually(t, func(c *check) {
			for _, p := range crowd.pods {
				require.EqualValues(c, 100*microsPerMillicore, p.QuotaMicros(), "a quiet pod has the floor")
			}
		})
		eventually(t, func(c *check) {
			p, stop := crowd.wakeOne(c)
			defer stop()
			total := int64(crowd.status(c).CPU.Cap)
			require.Greater(c, total, int64(200), "the host is too busy to leave batch more than its floor")
			assert.GreaterOrEqual(c, p.QuotaMicros(), total*microsPerMillicore*90/100)
		})
	})
}

// crowd is 51 idle batch pods. They are stand-ins, because kubelet takes a minute to start as many.
type crowd struct {
	node  *standin.Node
	pods  []*standin.Pod
	woken int
}

func newCrowd(t *testing.T, toml string) *crowd {
	node, _ := runOnStandIn(t, toml)
	all := &crowd{node: node}
	for i := range 51 {
		p, err := node.AddPod(fmt.Sprint("idle-", i), batch(1000*cpus, "64Mi"))
		require.NoError(t, err)
		all.pods = append(all.pods, p)
	}
	eventually(t, func(c *check) {
		assert.Equal(c, len(all.pods), all.status(c).Pods["batch"])
		assert.EqualValues(c, 64*mib, all.pods[len(all.pods)-1].Container.MemoryBytes())
	})
	return all
}

func (c *crowd) status(t require.TestingT) control.Status { return statusIn(t, c.node.Dir+"/run") }

// wakeOne makes the next pod busy, and returns a second later. Another try gets another pod, with no past.
func (c *crowd) wakeOne(t require.TestingT) (p *standin.Pod, stop func()) {
	p = c.pods[c.woken%len(c.pods)]
	c.woken++
	require.NoError(t, p.Burn(1))
	time.Sleep(slow(time.Second))
	return p, func() { p.Container.Signal(syscall.SIGKILL) }
}
