package cgroupfs_test

import (
	"cmp"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// churn plays a daemon that meets one surprise after another.
type churn struct {
	*rig
	random       *rand.Rand
	pods         []*simnode.Pod
	inputs       []policy.PodInput
	restrictions []policy.Restriction
}

func (c *churn) add(spec simnode.PodSpec, in policy.PodInput) {
	c.pods = append(c.pods, c.node.AddPod(spec))
	c.inputs = append(c.inputs, in)
	c.restrictions = append(c.restrictions, policy.Unrestricted())
}

func (c *churn) tell(i int) {
	pod := c.pods[i]
	c.tree.SetPodPlan(pod.UID(), policy.PlanPod(c.inputs[i]))
	c.tree.Restrict(pod.UID(), c.restrictions[i])
	c.tree.ContainerStarted(pod.ContainerID(), "main")
}

func (c *churn) tellAll() {
	for i := range c.pods {
		c.tell(i)
	}
	c.tree.Enforce(false)
}

func (c *churn) surprise() {
	i := c.random.IntN(len(c.pods))
	switch c.random.IntN(10) {
	case 0:
		c.open()
		c.tellAll()
	case 1:
		c.node.ResetByKubelet()
	case 2:
		_ = c.tree.Release() // a worker may be writing
		c.tellAll()
	case 3:
		c.inputs[i].Victim = !c.inputs[i].Victim
		c.tell(i)
	default:
		choices := []policy.Restriction{policy.Unrestricted(), everything(), share(700), share(1500), placedOn(0, 1), boundAt(700 * policy.MiB)}
		c.restrictions[i] = choices[c.random.IntN(len(choices))]
		c.tell(i)
	}
}

func TestRestrictionsHoldAndAreUndoneThroughChurn(t *testing.T) {
	onEveryNode(t, func(r *rig) {
		c := &churn{rig: r, random: rand.New(rand.NewPCG(1, 2))}
		c.add(simnode.PodSpec{}, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
		c.add(simnode.PodSpec{Resources: nativeResources}, policy.PodInput{Pod: nativeBatchSpec(), Tier: policy.Guaranteed})
		c.add(simnode.PodSpec{Unlisted: true}, policy.PodInput{Tier: policy.BestEffort})
		stock := r.stateOf(c.pods...)
		r.open()
		c.tellAll()

		for round := range 40 {
			for range 3 {
				c.surprise()
				r.settle()
			}
			r.pass(time.Second)
			for i, pod := range c.pods {
				plan := policy.PlanPod(c.inputs[i])
				want := c.restrictions[i]
				require.Equal(r, min(want.Share, plan.Entitlement.Limit), min(pod.Group().Quota(), pod.Container().Quota()), "round %d, pod %d", round, i)
				require.Equal(r, min(want.Bound.Hard, plan.MemoryLimit()), pod.Group().MemoryLimit(), "round %d, pod %d", round, i)
				require.Equal(r, cmp.Or(want.CPUs.String(), allCPUs), pod.Container().CPUs().String(), "round %d, pod %d", round, i)
			}
			require.Empty(r, r.tree.Failures())
		}
		r.restore(cgroupfs.RestoreAll)
		assert.Equal(r, stock, r.stateOf(c.pods...))
	})
}
