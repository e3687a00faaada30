package daemon_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/runqueue"
)

func TestOnlySuppressedPodsThreadsAreIdle(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		job := r.busyBatch("job")
		r.start()
		shell, cni, web := r.bestEffort("shell"), r.critical("cni"), r.service("web")
		idle := func() []bool {
			r.wait(6 * time.Second)
			return []bool{job.Container().Idle(), shell.Container().Idle(), cni.Container().Idle(), web.Container().Idle()}
		}
		on, off := []bool{true, true, false, false}, make([]bool, 4)
		assert.Equal(t, on, idle())
		job.Container().Exec()
		assert.Equal(t, on, idle())

		for _, setting := range []string{"cpu.idle = 'never'", "mode = 'observe'", "cpu.suppress = 'off'"} {
			r.reload(setting)
			assert.Equal(t, off, idle(), setting)
			r.reload()
			assert.Equal(t, on, idle(), setting)
		}
		r.stop()
		assert.Equal(t, off, idle())
	})
}

func TestTheHostHasWeightOnlyUntilOthersWaitBehindIt(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.busyBatch("job")
		r.start()
		r.wait(settling + 10*time.Millisecond)
		file := r.file("cpu.shares", "cpu.weight")
		usual, raised := r.file("1024", "100"), r.file("4097", "401")
		probe := r.probes.newest()
		probe.add(runqueue.Totals{Late: 50 * time.Millisecond, HostLate: 50 * time.Millisecond})
		r.wait(20 * time.Millisecond)
		assert.Equal(t, raised, r.SystemSlice().Read(file))
		assert.Contains(t, r.explain(""), "4 times its weight")

		require.NoError(t, r.SystemSlice().Write(file, usual)) // as systemd does at a reload
		r.wait(time.Second)
		assert.Equal(t, raised, r.SystemSlice().Read(file))

		probe.add(runqueue.Totals{BehindHost: 15 * time.Millisecond})
		r.wait(20 * time.Millisecond)
		assert.Equal(t, usual, r.SystemSlice().Read(file))
	})
}
