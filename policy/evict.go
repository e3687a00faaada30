package policy

import (
	"cmp"
	"fmt"
	"slices"
)

// Candidate is a pod that could be evicted, with the memory that this would free.
type Candidate struct {
	Pod  *Pod
	Held Bytes
}

func (c Candidate) String() string {
	if c.Pod.Unit {
		return fmt.Sprintf("the unit holds %v", c.Held)
	}
	return fmt.Sprintf("the pod has priority %d and holds %v against a request of %v", c.Pod.Priority, c.Held, c.Pod.Request().Memory)
}

// Evictable reports whether ebbd may evict the pod for memory or a drain. It is nil when only its cgroup is known.
func Evictable(pod *Pod, tier Tier) bool { return mayGo(pod, tier) && !pod.RefusesEviction }

// EvictableWhenStarved is Evictable for starvation. A unit has no other node to go to.
func EvictableWhenStarved(pod *Pod, tier Tier) bool {
	return mayGo(pod, tier) && !pod.RefusesCPUEviction && !pod.Unit
}

func mayGo(pod *Pod, tier Tier) bool {
	kind, _ := Classify(pod, tier)
	return kind == KindBatch && !pod.servesNode() && !pod.Finished
}

// ChooseVictims returns the fewest candidates that free the amount: lowest priority first, then most use above
// request. If all of them together free less, it returns all that hold any memory.
func ChooseVictims(candidates []Candidate, release Bytes) []Candidate {
	candidates = slices.DeleteFunc(slices.Clone(candidates), func(c Candidate) bool { return c.Held == 0 })
	excess := func(c Candidate) Bytes { return c.Held - c.Pod.Request().Memory }
	slices.SortFunc(candidates, func(a, b Candidate) int {
		return cmp.Or(cmp.Compare(a.Pod.Priority, b.Pod.Priority), cmp.Compare(excess(b), excess(a)), cmp.Compare(a.Pod.UID, b.Pod.UID))
	})
	var victims []Candidate
	for _, candidate := range candidates {
		if release > 0 {
			victims = append(victims, candidate)
			release -= candidate.Held
		}
	}
	// The last victim may be so large that earlier ones can stay. Never spare a lower priority at a higher one's cost.
	for i := len(victims) - 2; i >= 0 && victims[i].Pod.Priority == victims[len(victims)-1].Pod.Priority; i-- {
		if release+victims[i].Held <= 0 {
			release += victims[i].Held
			victims = slices.Delete(victims, i, i+1)
		}
	}
	return victims
}
