package blockio

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
)

func TestTheObjectFileMatchesItsBindings(t *testing.T) {
	spec, err := loadBpf()
	require.NoError(t, err)
	assert.NoError(t, spec.Assign(&bpfSpecs{}))
}

func TestTheProgramsLoadAndAttach(t *testing.T) {
	probe, err := Start("/sys")
	_, refusedByVerifier := errors.AsType[*ebpf.VerifierError](err)
	if !refusedByVerifier && (errors.Is(err, os.ErrPermission) || errors.Is(err, ebpf.ErrNotSupported)) {
		t.Skipf("needs CAP_BPF, CAP_PERFMON and a kernel with BTF: %v", err)
	}
	require.NoError(t, err)
	defer probe.Close()
	require.NoError(t, probe.SetRunning(true))
	require.NoError(t, probe.SetRunning(false))

	// No cgroup has the id 0, so what the machine itself did meanwhile is the host's.
	require.NoError(t, probe.objects.Counts.Put(bpfUser{Pod: 7, Major: 8, Minor: 16}, bpfCount{Requests: 2, LateNs: 5}))
	terms := Terms{ToleratedWait: time.Millisecond}
	counts, err := probe.Take(terms)
	require.NoError(t, err)
	assert.Contains(t, counts, Count{CgroupID: 7, Device: "8:16", Waits: policy.DiskWaits{Requests: 2, Late: 5}})
	counts, err = probe.Take(terms)
	require.NoError(t, err)
	assert.Empty(t, counts)
}

func TestAnNVMePathIsBookedToItsNamespace(t *testing.T) {
	sysfs := t.TempDir()
	require.NoError(t, os.MkdirAll(filepath.Join(sysfs, "block/nvme10n2"), 0o700))
	require.NoError(t, os.WriteFile(filepath.Join(sysfs, "block/nvme10n2/dev"), []byte("259:7\n"), 0o600))
	for name, want := range map[string]Count{
		"nvme10c3n2": {Name: "nvme10n2", Device: "259:7"},
		"nvme10n1":   {Name: "nvme10n1", Device: "259:1"},
		"nvme4c4n1":  {Name: "nvme4c4n1", Device: "259:1"}, // it has gone
	} {
		count := Count{Name: name, Device: "259:1"}
		count.leavePath(sysfs)
		assert.Equal(t, want, count)
	}
}
