package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/renameio/v2"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/report"
)

func (r *rig) writeCheckpoint(text string) {
	path := filepath.Join(filepath.Dir(r.Kubeconfig()), "cpu_manager_state")
	require.NoError(r.t, renameio.WriteFile(path, []byte(text), 0o600))
}

func TestBatchLeavesCPUsThatKubeletHandsOut(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		web := r.service("web")
		r.start()
		r.writeCheckpoint(fmt.Sprintf(`{"policyName":"static","defaultCpuSet":"0-1","entries":{%q:{"main":"2-3"}}}`, web.UID()))
		r.wait(100 * time.Millisecond)
		assert.Equal(t, "0-1", job.Container().CPUs().String())

		r.writeCheckpoint("{")
		r.wait(5 * time.Second)
		assert.Equal(t, "0-1", job.Container().CPUs().String())
		assert.Equal(t, []health.Code{health.ReadFailing}, r.problems())
	})
}

func TestACPUGoesOffline(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.batch("job")
		r.start("report.topology = true")
		r.wait(2 * time.Second)
		require.Contains(t, r.Annotations()[report.TopologyAnnotation], `"id":3`)

		require.NoError(t, os.WriteFile(r.Sysfs()+"/devices/system/cpu/online", []byte("0-2\n"), 0o600))
		r.wait(3 * time.Second)
		assert.EqualValues(t, 3000, r.status().CPU.Node)
		assert.NotContains(t, r.Annotations()[report.TopologyAnnotation], `"id":3`)
	})
}
