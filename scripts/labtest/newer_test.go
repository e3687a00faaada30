//go:build lab

package labtest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

// No kubelet after 1.34 runs on the lab, so the stand-in plays its part.
func TestBatchTakesNoCPURequestFromServices(t *testing.T) {
	for _, minor := range []int{34, 36, 37, 38} {
		t.Run(fmt.Sprint("1.", minor), func(t *testing.T) {
			node, _ := runOnStandInOf(t, minor, "")
			var pods []*standin.Pod
			for name, resources := range map[string]stringMap{"job": batch(4000, "64Mi"), "plain": nil} {
				p, err := node.AddPod(name, resources)
				require.NoError(t, err)
				if resources != nil {
					eventually(t, func(c *check) { assert.Equal(c, p.WeightOf(4096), p.Container.Weight()) })
					assert.Equal(t, minor < 36, p.Weight() == p.WeightOf(4096), "the pod's own weight")
				}
				pods = append(pods, p)
			}
			for range 2 {
				time.Sleep(slow(200 * time.Millisecond))
				for _, p := range pods {
					counted, err := node.SyncPod(p)
					require.NoError(t, err)
					assert.Zero(t, counted)
				}
			}
		})
	}
}

func TestTheBoundLivesBesideMemoryQoS(t *testing.T) {
	if !podsRoot.Mounts.V2 {
		t.Skip("MemoryQoS needs cgroup v2")
	}
	begin(t, noCap)
	reconfigureKubelet(t, `s/^featureGates:/&\n  MemoryQoS: true/`)
	shrinkPodsRoot(t)
	burstable := simplePod("burstable", nil, "pause").meta("labels", stringMap{"ebbd/batch": "true"})
	burstable.main()["resources"] = object{"requests": stringMap{"memory": "64Mi"}, "limits": stringMap{"memory": "8Gi"}}
	pods := startAll(t, burstable, simplePod("inside", stringMap{"kubernetes.io/batch-cpu": "500"}, "pause"))
	describeKubelets := func() (values []string) {
		for _, p := range []*pod{pods["burstable"], pods["inside"]} {
			values = append(values, p.container("main").Read("", "memory.high"), p.cgroup().Read("", "memory.min"))
		}
		return values
	}
	require.Positive(t, pods["burstable"].container("main").SoftMemoryBytes(), "kubelet's own soft limit")
	kubelets := describeKubelets()
	for _, p := range pods {
		eventually(t, func(c *check) { assert.InDelta(c, podsMiB*mib/2, p.cgroup().SoftMemoryBytes(), podsMiB*mib/2) })
	}

	// Later releases give a pod a soft limit too, by this call.
	group := pods["burstable"].cgroup()
	setSoftLimit := func(limitMiB int64) {
		sh(t, "systemctl set-property --runtime $(basename %s) MemoryHigh=%dM", group.Path, limitMiB)
	}
	setSoftLimit(200)
	sh(t, "systemctl daemon-reload; systemctl restart ebbd")
	time.Sleep(3 * time.Second)
	assert.EqualValues(t, 200*mib, group.SoftMemoryBytes(), "a lower one stays")
	setSoftLimit(7000)
	eventually(t, func(c *check) { assert.Less(c, group.SoftMemoryBytes(), int64(podsMiB*mib), "a higher one gives way") })
	assert.Empty(t, problems(t))

	sh(t, "systemctl stop ebbd")
	assert.EqualValues(t, 7000*mib, group.SoftMemoryBytes())
	assert.EqualValues(t, unlimited, pods["inside"].cgroup().SoftMemoryBytes())
	assert.Equal(t, kubelets, describeKubelets())
}
