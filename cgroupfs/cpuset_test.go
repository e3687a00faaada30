package cgroupfs_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
	"github.com/ebbd/ebbd/topology"
)

func TestV1NarrowsContainersAndV2ThePod(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addBatch()
		for _, restriction := range []policy.Restriction{placedOn(2, 3), placedOn(0)} {
			r.restrict(pod, restriction)
			list := restriction.CPUs.String()
			assert.Equal(r, r.byVersion(allCPUs, list), pod.Group().Read("cpuset.cpus"))
			assert.Equal(r, r.byVersion(list, ""), pod.Container().Read("cpuset.cpus"))
			assert.Equal(r, list, pod.Sandbox().CPUs().String())
		}
	})
}

func TestAPodWithExclusiveCPUsStaysOnThem(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		r.enforce()
		pod := r.addNativeBatch()
		r.write(pod.Container(), "cpuset.cpus", "1")
		r.tree.SetAssignments(topology.Assignments{Static: true, ByPod: map[string]topology.CPUSet{pod.UID(): topology.NewCPUSet(1)}})
		r.restrict(pod, placedOn(3))
		assert.Equal(r, "1", pod.Container().CPUs().String())
	})
}

func TestAPinIsUndoneToWhatKubeletHasAssigned(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		shared := r.node.AddPod(simnode.PodSpec{Resources: nativeResources})
		exclusive := r.node.AddPod(simnode.PodSpec{Resources: nativeResources})
		machine, err := topology.Read(r.node.Sysfs())
		require.NoError(r, err)
		spec := nativeBatchSpec()
		spec.Class = "LSR"
		spec.Pin = topology.NewCPUSet(2)

		r.enforce()
		for _, pod := range []*simnode.Pod{shared, exclusive} {
			r.plan(pod, policy.PodInput{Pod: spec, Tier: policy.Guaranteed, Pools: &policy.Pools{Machine: machine}})
			assert.Equal(r, "2", pod.Container().CPUs().String())
			assert.Equal(r, "2", pod.Sandbox().CPUs().String())
			assert.Equal(r, unlimitedCPU, pod.Container().Quota())
		}

		checkpoint := fmt.Sprintf(`{"policyName":"static","defaultCpuSet":"1-3","entries":{%q:{"main":"0"}}}`, exclusive.UID())
		require.NoError(r, os.WriteFile(r.checkpoint(), []byte(checkpoint), 0o600))
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, "1-3", shared.Container().CPUs().String())
		assert.Equal(r, "0", exclusive.Container().CPUs().String())
		assert.Equal(r, policy.OneCPU, shared.Group().Quota())
		assert.Equal(r, policy.OneCPU, shared.Container().Quota())
	})
}
