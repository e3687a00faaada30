package runqueue

import (
	"errors"
	"math"
	"os"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestQuantiles(t *testing.T) {
	waits := Histogram{Buckets: []uint64{50, 0, 49, 1}}
	assert.EqualValues(t, 100, waits.Count())
	assert.Equal(t, 64*time.Microsecond, waits.Quantile(0.5))
	assert.Equal(t, 256*time.Microsecond, waits.Quantile(0.51))
	assert.Equal(t, 512*time.Microsecond, waits.Quantile(1))
	assert.Zero(t, Histogram{}.Quantile(0.5))
}

func TestTheObjectFileMatchesItsBindings(t *testing.T) {
	spec, err := loadBpf()
	require.NoError(t, err)
	assert.NoError(t, spec.Assign(&bpfSpecs{}))
}

// start names roots that no cgroup has, so the program counts nothing and the maps hold what the test puts there.
func start(t *testing.T) *Probe {
	probe, err := Start(math.MaxUint64, math.MaxUint64-1, math.MaxUint64-2, math.MaxUint64-3)
	_, refusedByVerifier := errors.AsType[*ebpf.VerifierError](err)
	if !refusedByVerifier && (errors.Is(err, os.ErrPermission) || errors.Is(err, ebpf.ErrNotSupported)) {
		t.Skipf("needs CAP_BPF, CAP_PERFMON and a kernel with BTF: %v", err)
	}
	require.NoError(t, err)
	t.Cleanup(probe.Close)
	return probe
}

func TestAPodKeepsItsCountersUntilItIsForgotten(t *testing.T) {
	probe := start(t)
	const id = uint64(7)
	require.NoError(t, probe.objects.Pods.Put(id, bpfPod{WaitedNs: 3, CausedNs: 5}))
	var pod bpfPod
	for _, batch := range []bool{true, false} {
		probe.Track(id, batch)
		require.NoError(t, probe.objects.Pods.Lookup(id, &pod))
		assert.Equal(t, batch, pod.Batch == 1)
	}
	waited, caused := probe.Pod(id)
	assert.EqualValues(t, 3, waited)
	assert.EqualValues(t, 5, caused)

	probe.Forget(id)
	waited, caused = probe.Pod(id)
	assert.Zero(t, waited+caused)
}

func TestArmAndTotalsShareMemoryWithTheProgram(t *testing.T) {
	probe := start(t)
	probe.Arm(Terms{Tolerated: 1, ToleratedWithIndirect: 4, LateAlarm: 2, BehindHostAlarm: 3})
	objects := &probe.objects
	for i, variable := range []*ebpf.Variable{objects.ToleratedNs, objects.LateAlarmNs, objects.BehindHostAlarmNs, objects.ToleratedWithIndirectNs} {
		var nanos uint64
		require.NoError(t, variable.Get(&nanos))
		assert.EqualValues(t, i+1, nanos)
	}

	require.NoError(t, errors.Join(objects.LateNs.Set(uint64(4)), objects.HostLateNs.Set(uint64(5)), objects.BehindHostNs.Set(uint64(6))))
	assert.Equal(t, Totals{Late: 4, HostLate: 5, BehindHost: 6}, probe.Totals())
	assert.Empty(t, probe.Alarms())
}

func TestAttachingKeepsTheCountsAndDropsAnOpenRun(t *testing.T) {
	probe := start(t)
	cpus := make([]bpfCpu, ebpf.MustPossibleCPU())
	for number, cpu := range cpus {
		cpu.Batch.From = 1
		cpu.WaitedNs = 100
		cpu.Buckets[1] = 2
		require.NoError(t, probe.objects.Cpus.Put(uint32(number), cpu))
	}

	for _, running := range []bool{true, true, false, false} {
		require.NoError(t, probe.SetRunning(running))
		assert.Equal(t, running, probe.hook != nil)
	}

	waits, err := probe.Histogram()
	require.NoError(t, err)
	assert.EqualValues(t, 100*len(cpus), waits.Total)
	assert.EqualValues(t, 2*len(cpus), waits.Buckets[1])
	cpus, err = probe.readCPUs()
	require.NoError(t, err)
	for _, cpu := range cpus {
		assert.Zero(t, cpu.Batch.From)
		assert.Zero(t, cpu.Batch.LastRun, "the program closed a run that was not batch's")
	}
}
