//go:build lab

package labtest

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/scripts/standin"
)

func burstingPod(name string) manifest {
	m := simplePod(name, nil, "pause").meta("annotations", stringMap{"koordinator.sh/cpuBurst": `{"policy":"auto"}`})
	m.main()["resources"] = firstSize.resources()
	return m
}

// assertBurst also looks at the group that crun makes inside a container's.
func (p *pod) assertBurst(t assert.TestingT, micros int64) {
	container := p.container("main")
	for _, group := range append([]standin.Cgroup{p.cgroup(), container}, container.Children()...) {
		assert.Equal(t, fmt.Sprint(micros), group.Read("cpu.cfs_burst_us", "cpu.max.burst"), group.Path)
	}
}

func TestABurstBreaksNoResizeAndNoRestart(t *testing.T) {
	// Only its limit falls, to a figure that systemd rounds up.
	smaller := firstSize
	smaller.cpu = 255
	larger := size{cpuRequest: 200, memoryRequest: 64, cpu: 1000, memory: 512}
	withEachPodSource(t, func(t *testing.T) {
		web := start(t, burstingPod("web"))
		eventually(t, func(c *check) { web.assertBurst(c, 50_000) })
		time.Sleep(slow(3 * time.Second)) // while a pod starts, ebbd asks for the list anyway
		for _, to := range []size{smaller, larger} {
			began := time.Now()
			web.resize(t, to)
			within(t, slow(20*time.Second), func(c *check) {
				assert.InDelta(c, to.cpu*100, web.container("main").QuotaMicros(), 500)
				assert.False(c, web.hasCondition(c, "PodResizeInProgress"))
				web.assertBurst(c, to.cpu*100)
			})
			t.Logf("the resize to %d millicores took %v", to.cpu, time.Since(began))
		}

		web.container("main").Signal(syscall.SIGKILL)
		eventually(t, func(c *check) { assert.Equal(c, 1, web.refreshed(c).Status.ContainerStatuses[0].RestartCount) })
		web = running(t, "web")
		eventually(t, func(c *check) { web.assertBurst(c, 100_000) })
		assert.Empty(t, problems(t))

		// With nobody to lower it, a burst would block the next resize.
		sh(t, "systemctl kill --kill-who=main -s KILL ebbd; systemctl stop ebbd")
		web.assertBurst(t, 0)
		sh(t, "ebbd restore")
		web.assertSize(t, larger)
	})
}
