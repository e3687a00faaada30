package cgroupfs_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestAContainersWeightKeepsToTheRuntimesScale(t *testing.T) {
	// For one native CPU, and for 500 millicores of batch.
	for scale, weights := range map[string]struct{ runtimes, ebbds string }{
		"line":  {runtimes: "39", ebbds: "20"},
		"curve": {runtimes: "100", ebbds: "59"},
	} {
		onNode(t, scale, simnode.Options{V2: true, Systemd: true}, func(r *rig) {
			r.enforce()
			pod := r.node.AddPod(simnode.PodSpec{Resources: nativeResources})
			r.write(pod.Container(), "cpu.weight", weights.runtimes)
			spec := nativeBatchSpec()
			spec.Containers[0].Batch.Request.CPU = 500
			r.plan(pod, policy.PodInput{Pod: spec, Tier: policy.Guaranteed})
			assert.Equal(r, weights.ebbds, pod.Container().Read("cpu.weight"))

			r.restore(cgroupfs.RestoreAll)
			assert.Equal(r, weights.runtimes, pod.Container().Read("cpu.weight"))
			assert.Equal(r, "39", pod.Group().Read("cpu.weight"), "kubelet's scale is always the line")
		})
	}
}
