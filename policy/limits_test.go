package policy

import (
	"flag"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may name another
	m.Run()
}

func both(cpu Millicores, memory Bytes) Resources {
	amounts := Amounts{CPU: cpu, Memory: memory}
	return Resources{Request: amounts, Limit: amounts}
}

func TestPodTotalsFollowKubernetes(t *testing.T) {
	pod := &Pod{Overhead: Amounts{CPU: 10, Memory: 10 * MiB}, Containers: []Container{
		{Name: "early", Role: Init, Batch: both(900, 100*MiB)},
		{Name: "proxy", Role: Sidecar, Native: both(200, 50*MiB)},
		{Name: "late", Role: Init, Batch: both(800, 60*MiB)},
		{Name: "main", Batch: both(300, 200*MiB)},
	}}
	plan := PlanPod(PodInput{Pod: pod, Tier: Burstable})
	assert.Equal(t, Limits{Shares: MinShares, Quota: 101_000, Memory: 260 * MiB}, plan.Pod.Want)
	assert.Equal(t, Limits{Shares: 215, Quota: Unlimited, Memory: Unlimited}, plan.Pod.Stock)
	assert.EqualValues(t, 20_000, plan.RuntimeQuota)
	assert.Zero(t, plan.Containers["proxy"].Want)
	assert.EqualValues(t, 20_000, plan.Containers["proxy"].Stock.Quota)

	folded := *pod
	folded.Fold()
	assert.Equal(t, plan.Pod, PlanPod(PodInput{Pod: &folded, Tier: Burstable}).Pod)

	pod.Containers = append(pod.Containers, Container{Name: "free"})
	plan = PlanPod(PodInput{Pod: pod, Tier: Burstable})
	assert.Equal(t, Limits{Shares: MinShares, Quota: Unlimited, Memory: Unlimited}, plan.Pod.Want)
	assert.Equal(t, Limits{Shares: 307, Quota: 30_000, Memory: 200 * MiB}, plan.Containers["main"].Want)
}

func TestTinyLimitsAreEasedWhileStarting(t *testing.T) {
	in := PodInput{Pod: &Pod{Containers: []Container{{Name: "c", Batch: both(2, 2*MiB)}}}, Tier: BestEffort, Starting: true}
	assert.Equal(t, Limits{Shares: 102, Quota: 10_000, Memory: 32 * MiB}, PlanPod(in).Containers["c"].Want)
	assert.Equal(t, startCPU, PlanPod(in).Entitlement.Least)
	in.Starting = false
	assert.Equal(t, Limits{Shares: 2, Quota: 1000, Memory: 2 * MiB}, PlanPod(in).Containers["c"].Want)
	assert.Contains(t, strings.Join(Hints(in.Pod, BestEffort), " "), "2 and 2000m both mean that; for 2 CPUs write 2000")
	in.Victim = true
	assert.EqualValues(t, Unlimited, PlanPod(in).Pod.Want.Quota)
	assert.Equal(t, Entitlement{Request: 2, Limit: Unlimited, Least: OneCPU}, PlanPod(in).Entitlement)
}

func TestPodsThatRequestNothingOutweighBatch(t *testing.T) {
	assert.Equal(t, Limits{Shares: 1024}, PlanPod(PodInput{Tier: BestEffort}).Pod.Want)
	assert.Equal(t, Limits{Shares: MaxShares}, PlanPod(PodInput{Pod: &Pod{Static: true}, Tier: BestEffort}).Pod.Want)
	assert.Zero(t, PlanPod(PodInput{Pod: &Pod{}, Tier: Burstable}).Pod)
}

func TestAnAdoptedPodKeepsItsLimits(t *testing.T) {
	own := Limits{Shares: 512, Quota: 50_000, Memory: GiB}
	plan := AdoptPod(PodInput{Tier: BestEffort}, KindBatch, own)
	assert.Equal(t, own, plan.Pod.Want)
	assert.EqualValues(t, 500, plan.Entitlement.Limit)
	assert.Equal(t, GiB, plan.MemoryLimit())

	plan = AdoptPod(PodInput{Tier: BestEffort}, KindBestEffort, Limits{Shares: 1024})
	assert.EqualValues(t, Unlimited, plan.Entitlement.Limit)
	assert.EqualValues(t, Unlimited, plan.MemoryLimit())
}

func TestOnlyABatchLimitTightensMemory(t *testing.T) {
	tightens := func(containers ...Container) bool {
		plan := PlanPod(PodInput{Pod: &Pod{Class: "BE", Containers: containers}, Tier: Burstable})
		return plan.TightensMemory()
	}
	assert.False(t, tightens(Container{Name: "native", Native: both(100, GiB)}))
	assert.True(t, tightens(Container{Name: "batch", Batch: both(100, GiB)}, Container{Name: "free"}))
}

func TestNoSpecLoosensWhatKubeletSet(t *testing.T) {
	amount := rapid.OneOf(rapid.Just[int64](0), rapid.Int64Range(1, 8000), rapid.Int64Range(1, Unlimited))
	resources := rapid.Custom(func(t *rapid.T) Resources {
		draw := func() Amounts {
			return Amounts{CPU: Millicores(amount.Draw(t, "cpu")), Memory: Bytes(amount.Draw(t, "memory"))}
		}
		return Resources{Request: draw(), Limit: draw()}
	})
	rapid.Check(t, func(t *rapid.T) {
		pod := &Pod{Class: "BE", PodLevel: resources.Draw(t, "pod"), Overhead: resources.Draw(t, "overhead").Request}
		for i := range rapid.IntRange(1, 5).Draw(t, "count") {
			pod.Containers = append(pod.Containers, Container{
				Name:   fmt.Sprint(i),
				Role:   Role(rapid.IntRange(0, 2).Draw(t, "role")),
				Batch:  resources.Draw(t, "batch"),
				Native: resources.Draw(t, "native"),
			})
		}
		plan := PlanPod(PodInput{Pod: pod, Tier: Burstable, Starting: rapid.Bool().Draw(t, "starting"), Victim: rapid.Bool().Draw(t, "victim")})
		require.LessOrEqual(t, plan.Pod.Want.Shares, plan.Pod.Stock.Shares)
		plan.Containers["the pod"] = plan.Pod
		for _, group := range plan.Containers {
			if group.Want == (Limits{}) {
				continue // a container with no batch values
			}
			require.True(t, MinQuota <= group.Want.Quota && group.Want.Quota <= group.Stock.Quota, group)
			require.True(t, 0 < group.Want.Memory && group.Want.Memory <= group.Stock.Memory, group)
			require.True(t, MinShares <= group.Want.Shares && group.Want.Shares <= MaxShares, group)
		}
	})
}
