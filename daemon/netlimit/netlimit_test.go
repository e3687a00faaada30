package netlimit

import (
	"errors"
	"io/fs"
	"net/netip"
	"os"
	"testing"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
)

// What the programs do to packets is left to the lab.

func TestTheObjectFileMatchesItsBindings(t *testing.T) {
	spec, err := loadBpf()
	require.NoError(t, err)
	assert.NoError(t, spec.Assign(&bpfSpecs{}))
}

func start(t *testing.T) *Limiter {
	limiter, err := Start()
	_, refusedByVerifier := errors.AsType[*ebpf.VerifierError](err)
	if !refusedByVerifier && (errors.Is(err, os.ErrPermission) || errors.Is(err, ebpf.ErrNotSupported)) {
		t.Skipf("needs CAP_BPF and CAP_PERFMON: %v", err)
	}
	require.NoError(t, err)
	t.Cleanup(limiter.Close)
	return limiter
}

func TestCountsAndLimitsPassThroughTheMap(t *testing.T) {
	limiter := start(t)
	limiter.attached["job"] = &attachment{slot: 3}
	var workload bpfWorkload
	workload.Flows[policy.Outbound][policy.Datagrams] = bpfFlow{Bytes: 1500, DroppedPackets: 2}
	require.NoError(t, limiter.objects.Workloads.Put(uint32(3), workload))
	flow := policy.Flow{UID: "job", Transport: policy.Datagrams}
	assert.Equal(t, []Count{{Flow: flow, Direction: policy.Outbound, Bytes: 1500, DroppedPackets: 2}}, limiter.Take())
	assert.Empty(t, limiter.Take())

	priceUnder := func(plan policy.NetworkPlan) uint64 {
		require.NoError(t, limiter.Limit(&plan))
		require.NoError(t, limiter.objects.Workloads.Lookup(uint32(3), &workload))
		return workload.Flows[policy.Inbound][policy.TCP].PicosecondsPerByte
	}
	assert.EqualValues(t, 1_600_000, priceUnder(policy.PlanNetwork(policy.UnlimitedNetwork(), policy.NetworkInput{Held: true})))
	assert.Zero(t, priceUnder(policy.UnlimitedNetwork()))
}

func TestAFailedAttachmentHoldsNothing(t *testing.T) {
	limiter := start(t)
	require.ErrorIs(t, limiter.Attach("job", t.TempDir()+"/gone"), fs.ErrNotExist)
	require.ErrorContains(t, limiter.Attach("job", t.TempDir()), "attach to")
	assert.Empty(t, limiter.attached)
	assert.Empty(t, limiter.taken)
}

func TestAnAddressThatHasLeftIsNotLocal(t *testing.T) {
	limiter := start(t)
	gone, kept := netip.MustParseAddr("192.0.2.1"), netip.MustParseAddr("2001:db8::1")
	limiter.SetLocal([]netip.Addr{gone, kept})
	limiter.SetLocal([]netip.Addr{kept})
	require.NoError(t, limiter.objects.Local.Lookup(kept.As16(), new(uint8)))
	assert.ErrorIs(t, limiter.objects.Local.Lookup(gone.As16(), new(uint8)), ebpf.ErrKeyNotExist)
}
