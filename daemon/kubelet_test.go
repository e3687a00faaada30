package daemon_test

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// afterACensus is far less than the minute after which kubelet's files are read in any case.
const afterACensus = 7 * time.Second

func (r *rig) kubeletConfig() string {
	return filepath.Join(filepath.Dir(r.Kubeconfig()), "config.yaml")
}

func (r *rig) writeKubeletConfig(text string) {
	require.NoError(r.t, os.WriteFile(r.kubeletConfig(), []byte(text), 0o600))
}

// restartKubelet gives kubelet a new process and configuration, and the same command line each time.
func (r *rig) restartKubelet(config string) {
	r.writeKubeletConfig(config)
	r.setKubelet(r.neighbours().KubeletPID+1, "kubelet", "--config="+r.kubeletConfig())
}

func TestBatchKeepsOffReservedCPUs(t *testing.T) {
	checkpoints := map[string]string{
		"none":   `{"policyName":"none","defaultCpuSet":""}`,
		"static": `{"policyName":"static","defaultCpuSet":"0-3"}`,
	}
	for manager, checkpoint := range checkpoints {
		t.Run(manager, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, r *rig) {
				r.writeCheckpoint(checkpoint)
				r.restartKubelet("reservedSystemCPUs: '3'")
				job := r.busyBatch("job")
				web := r.service("web")
				r.start()
				for _, standIn := range []string{"", koordinator} {
					for _, mode := range []string{"adaptive", "cpuset", "quota", "off"} {
						r.reload(standIn, "cpu.suppress = '"+mode+"'")
						r.wait(2 * time.Second)
						assert.False(t, job.Container().CPUs().Has(3), "%s %s", mode, standIn)
						assert.Equal(t, "0-3", web.Container().CPUs().String())
					}
				}
				r.stop()
				assert.Equal(t, "0-3", job.Container().CPUs().String())
			})
		})
	}
}

func TestReservedCPUsCountAsClosedToBatch(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.restartKubelet("reservedSystemCPUs: 0-1")
		r.busyBatch("job")
		r.start()
		assert.Equal(t, "0-1", r.status().CPU.Exclusive.String())
	})
}

func TestWithEveryCPUReservedBatchKeepsItsFloor(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.restartKubelet("reservedSystemCPUs: 0-3")
		job := r.busyBatch("job")
		r.start()
		r.wait(settling)
		assert.InDelta(t, float64(floor), r.rate(job), 5)
		assert.Equal(t, []health.Code{health.NoCPUs}, r.problems())

		r.reload("cpu.suppress = 'off'")
		r.wait(time.Second)
		assert.InDelta(t, float64(flatOut), r.rate(job), 1)
		assert.Equal(t, 4*policy.OneCPU, r.status().CPU.Budget)
	})
}

func TestBatchTakesReservedCPUsRatherThanAPodsOwn(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.guard.allowPins()
		r.restartKubelet("reservedSystemCPUs: '0'")
		job := r.busyBatch("job")
		r.start(koordinator)
		r.add(policy.KindService, simnode.PodSpec{
			Name:        "pinned",
			Resources:   map[string]string{"cpu": "3", "memory": "1Gi"},
			Labels:      map[string]string{"koordinator.sh/qosClass": "LSR"},
			Annotations: map[string]string{"scheduling.koordinator.sh/resource-status": `{"cpuset":"1-3"}`},
		})
		r.wait(settling)
		assert.Equal(t, "0", job.Container().CPUs().String())
		assert.InDelta(t, float64(floor), r.rate(job), 5)
	})
}

func TestANewKubeletsConfigurationIsRead(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.restartKubelet("reservedSystemCPUs: '0'")
		job := r.busyBatch("job")
		r.start()
		r.wait(afterACensus)
		r.restartKubelet("reservedSystemCPUs: '3'")
		r.wait(afterACensus)
		assert.Equal(t, "0-2", job.Container().CPUs().String())

		r.setKubelet(0)
		r.wait(2 * time.Minute)
		assert.Equal(t, "0-2", job.Container().CPUs().String(), "while kubelet is down")
	})
}

func TestABadKubeletConfigurationLeavesTheLastGoodOne(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.restartKubelet("reservedSystemCPUs: '0'")
		job := r.busyBatch("job")
		r.start()
		r.restartKubelet("reservedSystemCPUs: [")
		r.wait(afterACensus)
		assert.Equal(t, []health.Code{health.KubeletConfig}, r.problems())
		assert.Equal(t, "1-3", job.Container().CPUs().String())

		r.writeKubeletConfig("reservedSystemCPUs: '3'")
		r.wait(afterACensus)
		assert.Empty(t, r.problems())
		assert.Equal(t, "0-2", job.Container().CPUs().String())
	})
}
