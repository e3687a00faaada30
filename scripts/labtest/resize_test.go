//go:build lab

package labtest

import (
	"fmt"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/scripts/standin"
)

// size is a container's native requests and limits, in millicores and MiB.
type size struct{ cpuRequest, memoryRequest, cpu, memory int64 }

var firstSize = size{cpuRequest: 100, memoryRequest: 64, cpu: 500, memory: 512}

func (s size) resources() object {
	amounts := func(cpu, memory int64) stringMap {
		return stringMap{"cpu": fmt.Sprintf("%dm", cpu), "memory": fmt.Sprintf("%dMi", memory)}
	}
	return object{"requests": amounts(s.cpuRequest, s.memoryRequest), "limits": amounts(s.cpu, s.memory)}
}

func resizablePod(name string) manifest {
	m := simplePod(name, nil, "pause").meta("labels", stringMap{"koordinator.sh/qosClass": "BE"})
	m.main()["resources"] = firstSize.resources()
	return m
}

func (p *pod) resize(t *testing.T, to size) {
	body := object{"spec": object{"containers": []object{{"name": "main", "resources": to.resources()}}}}
	path := podsPath + "/" + p.Metadata.Name + "/resize"
	require.NoError(t, admin.Send(background, "PATCH", path, "application/strategic-merge-patch+json", body, nil))
}

func (p *pod) hasCondition(t require.TestingT, name string) bool {
	type condition struct{ Type string }
	now := get[struct {
		Status struct{ Conditions []condition }
	}](t, podsPath+"/"+p.Metadata.Name)
	return slices.Contains(now.Status.Conditions, condition{Type: name})
}

func (p *pod) assertSize(t assert.TestingT, want size) {
	for _, group := range []standin.Cgroup{p.cgroup(), p.container("main")} {
		assert.Equal(t, want.cpu*100, group.QuotaMicros(), "%s: %s", p.Metadata.Name, group.Path)
		assert.Equal(t, want.memory*mib, group.MemoryBytes(), "%s: %s", p.Metadata.Name, group.Path)
	}
}

// withEachPodSource runs a test on a daemon that neither caps nor bounds.
func withEachPodSource(t *testing.T, test func(*testing.T)) {
	for _, source := range []kube.Source{kube.FromAPI, kube.FromKubelet} {
		t.Run(string(source), func(t *testing.T) {
			begin(t, noCap)
			if source == kube.FromKubelet {
				t.Cleanup(func() { sh(t, "systemctl restart kubelet") })
				apply(t, "/usr/share/ebbd/rbac-pods.yaml")
				sh(t, "systemctl restart kubelet") // it remembers a refusal for a while
			}
			reload(t, fmt.Sprintf("%smemory.protect = false\nkubernetes.pod_source = '%s'", noCap, source))
			eventually(t, func(c *check) { assert.EqualValues(c, source, status(c).PodSource) })
			test(t)
		})
	}
}

func TestARefusedResizeChangesNothing(t *testing.T) {
	const tooMuch = 1 << 20
	refused := map[string]size{
		"grow":    {cpuRequest: 100, memoryRequest: tooMuch, cpu: 2000, memory: tooMuch},
		"shrink":  {cpuRequest: tooMuch, memoryRequest: 64, cpu: tooMuch, memory: 96},
		"restart": {cpuRequest: 100, memoryRequest: tooMuch, cpu: 200, memory: tooMuch},
	}
	withEachPodSource(t, func(t *testing.T) {
		pods := startAll(t, resizablePod("grow"), resizablePod("shrink"), resizablePod("restart"))
		for name, p := range pods {
			p.resize(t, refused[name])
		}
		for _, p := range pods {
			eventually(t, func(c *check) { assert.True(c, p.hasCondition(c, "PodResizePending")) })
		}

		// The new container also makes ebbd ask kubelet for its pods.
		pods["restart"].container("main").Signal(syscall.SIGKILL)
		eventually(t, func(c *check) {
			restarted := pods["restart"].refreshed(c).Status.ContainerStatuses[0]
			assert.Equal(c, 1, restarted.RestartCount)
			assert.True(c, restarted.Ready)
		})
		pods["restart"] = running(t, "restart")
		for _, p := range pods {
			p.assertSize(t, firstSize)
		}

		// A new process has only the status to go by.
		sh(t, "systemctl restart ebbd")
		eventually(t, func(c *check) { assert.NotEqual(c, "none", status(c).PodSource) })
		hog := pods["shrink"].container("main").Command("workload", "hog", "1000", "150")
		require.NoError(t, hog.Start())
		eventually(t, func(c *check) { assert.Greater(c, pods["shrink"].cgroup().UsedBytes(), int64(150*mib)) })
		for _, p := range pods {
			p.assertSize(t, firstSize)
		}
		require.NoError(t, hog.Process.Signal(syscall.SIGTERM))
		require.NoError(t, hog.Wait(), "it should have lived until it was asked to end")
	})
}

func TestAnAcceptedResizeStays(t *testing.T) {
	accepted := map[string]size{
		"grow":   {cpuRequest: 200, memoryRequest: 96, cpu: 1000, memory: 768},
		"shrink": {cpuRequest: 50, memoryRequest: 32, cpu: 200, memory: 128},
	}
	withEachPodSource(t, func(t *testing.T) {
		pods := startAll(t, resizablePod("grow"), resizablePod("shrink"))
		time.Sleep(slow(3 * time.Second)) // while a pod starts, ebbd asks for the list anyway
		for name, p := range pods {
			p.resize(t, accepted[name])
		}
		// Less than the minute after which kubelet is asked in any case.
		within(t, min(slow(20*time.Second), 45*time.Second), func(c *check) {
			for name, p := range pods {
				p.assertSize(c, accepted[name])
				assert.False(c, p.hasCondition(c, "PodResizeInProgress"), name)
			}
		})
		time.Sleep(2 * time.Second)
		for name, p := range pods {
			p.assertSize(t, accepted[name])
		}
	})
}
