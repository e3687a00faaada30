package policy

import (
	"cmp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/scripts/corpus"
	"github.com/ebbd/ebbd/topology"
)

// Each difference from Koordinator's own results is listed in docs/koordinator.md.

type vectorAmounts struct {
	BatchCPU    Millicores `json:"batch_cpu_milli"`
	BatchMemory Bytes      `json:"batch_memory_bytes"`
	CPU         Millicores `json:"cpu_milli"`
	Memory      Bytes      `json:"memory_bytes"`
}

func (v vectorAmounts) amounts() Amounts {
	return Amounts{CPU: v.BatchCPU + v.CPU, Memory: v.BatchMemory + v.Memory}
}

func TestLimitVectors(t *testing.T) {
	type container struct{ Requests, Limits vectorAmounts }
	type input struct {
		Class      string `json:"qos_label"`
		Containers []container
		Container  *container
		Ratio      float64 `json:"cpu_normalization_ratio"`
	}
	type output struct {
		Shares Shares      `json:"cpu_shares"`
		Quota  QuotaMicros `json:"cfs_quota_us"`
		Memory Bytes       `json:"memory_limit_bytes"`
	}
	differences := map[string]output{
		"pod-no-batch-values":   {Shares: 1024, Quota: Unlimited, Memory: Unlimited},
		"pod-quota-suppression": {Shares: 512, Quota: 50000, Memory: 2 * GiB},
	}
	for _, kind := range []string{"batch_pod_limits", "batch_container_limits"} {
		corpus.Vectors(t, kind, func(t *testing.T, id string, in input, want output) {
			pod := &Pod{Class: in.Class}
			if in.Container != nil || len(in.Containers) == 0 {
				in.Containers = []container{*cmp.Or(in.Container, &container{})}
			}
			for _, c := range in.Containers {
				pod.Containers = append(pod.Containers, Container{Name: "c", Batch: Resources{Request: c.Requests.amounts(), Limit: c.Limits.amounts()}})
			}
			plan := PlanPod(PodInput{Pod: pod, Tier: BestEffort, CPURatio: in.Ratio})
			have := plan.Pod.Want
			if in.Container != nil {
				have = plan.Containers["c"].Want
			}
			assert.Equal(t, cmp.Or(differences[id], want), output{Shares: have.Shares, Quota: have.Quota, Memory: have.Memory})
		})
	}
}

func planOnce(from CPUPlan, picker *Picker, use CPUUse, settings CPUSettings) CPUPlan {
	return PlanCPU(from, CPUInput{Now: time.Minute, Elapsed: time.Second, Use: use, Picker: picker, Suppressible: true}, settings)
}

func TestBudgetVectors(t *testing.T) {
	type user struct {
		Class string     `json:"qos_label"`
		Base  string     `json:"cgroup_base"`
		Used  Millicores `json:"used_milli"`
	}
	type input struct {
		Capacity  Millicores `json:"capacity_milli"`
		Threshold int        `json:"threshold_percent"`
		Min       int        `json:"min_percent"`
		Used      Millicores `json:"node_used_milli"`
		Pods      []user
		HostApps  []user `json:"host_apps"`
	}
	corpus.Vectors(t, "suppress_budget", func(t *testing.T, _ string, in input, want map[string]Millicores) {
		var use CPUUse
		for _, each := range slices.Concat(in.Pods, in.HostApps) {
			if each.Class == "BE" || each.Base == "KubepodsBesteffort" {
				use.Batch += each.Used
			} else {
				use.Services += each.Used
			}
		}
		use.Host = max(0, in.Used-use.Batch-use.Services)
		plan := planOnce(unrestrictedCPU(), NewPicker(generate(int(in.Capacity/OneCPU), 1, 1), topology.CPUSet{}), use,
			CPUSettings{Suppress: SuppressQuota, ThresholdPercent: in.Threshold, MinPercent: in.Min, Floor: 20})
		assert.Equal(t, want["budget_milli"], plan.Cap)
	})
}

func TestQuotaVectors(t *testing.T) {
	type input struct {
		CPUs    int         `json:"capacity_cpus"`
		Budget  Millicores  `json:"budget_milli"`
		Current QuotaMicros `json:"current_quota_us"`
	}
	corpus.Vectors(t, "suppress_quota", func(t *testing.T, _ string, in input, want map[string]QuotaMicros) {
		last := unrestrictedCPU()
		last.cap.value = in.Current.Millicores()
		plan := planOnce(last, NewPicker(generate(in.CPUs, 1, 1), topology.CPUSet{}),
			CPUUse{Services: Millicores(in.CPUs)*OneCPU - in.Budget}, CPUSettings{Suppress: SuppressQuota, ThresholdPercent: 100, Floor: 20})
		assert.Equal(t, want["quota_us"], plan.Cap.Quota())
	})
}

// The picks differ on purpose: whole cores, packed from the highest numbers, and never on an LSR pod's CPUs.
func TestCPUSetVectors(t *testing.T) {
	type input struct {
		Topology  string
		Count     int
		Budget    int   `json:"budget_milli"`
		LSR       []int `json:"lsr_cpus"`
		LSE       []int `json:"lse_cpus"`
		Reserved  []int `json:"reserved_cpus"`
		System    []int `json:"system_qos_cpus"`
		Exclusive bool  `json:"system_qos_exclusive"`
	}
	ours := map[string]string{
		"pick-split-siblings": "3,7", "pick-adjacent-siblings": "6-7", "pick-across-sockets": "12-15", "cpuset-shrink": "4-5", "cpuset-grow": "4-5",
		"cpuset-reserved": "2,4-5", "cpuset-too-few": "", "cpuset-system-exclusive": "2-4", "cpuset-system-shared": "4-5",
	}
	for _, kind := range []string{"suppress_cpuset_pick", "suppress_cpuset_choice"} {
		corpus.Vectors(t, kind, func(t *testing.T, id string, in input, _ any) {
			machine := &topology.Machine{}
			corpus.Decode(t, &machine.CPUs, "topologies", in.Topology)
			machine.Online = machine.Select(func(topology.CPU) bool { return true })
			forbidden := slices.Concat(in.LSR, in.LSE, in.Reserved)
			if in.Exclusive {
				forbidden = append(forbidden, in.System...)
			}
			assert.Equal(t, ours[id], NewPicker(machine, topology.NewCPUSet(forbidden...)).Pick(in.Count+in.Budget/1000).String())
		})
	}
}

func TestEvictionVectors(t *testing.T) {
	type input struct {
		Capacity Bytes `json:"capacity_bytes"`
		Used     Bytes `json:"node_used_bytes"`
		Above    int   `json:"threshold_percent"`
		To       int   `json:"lower_percent"`
		Pods     []struct {
			Name     string
			Class    string `json:"qos_label"`
			Priority int32
			Used     Bytes `json:"used_bytes"`
		}
	}
	corpus.Vectors(t, "eviction_memory", func(t *testing.T, _ string, in input, want struct{ Evicted []string }) {
		reading := MemoryInput{
			Machine:   MachineMemory{Total: in.Capacity, Available: in.Capacity - in.Used},
			PodsLimit: Unlimited,
			Batch:     []Holding{{UID: "batch"}},
		}
		plan := PlanMemory(MemoryPlan{}, reading, MemorySettings{EvictAbovePercent: in.Above, EvictToPercent: cmp.Or(in.To, in.Above-2)})
		var candidates []Candidate
		for _, each := range in.Pods {
			pod := &Pod{Name: each.Name, Class: each.Class, Priority: each.Priority}
			if Evictable(pod, BestEffort) {
				candidates = append(candidates, Candidate{Pod: pod, Held: each.Used})
			}
		}
		assert.Equal(t, strings.Join(want.Evicted, " "), names(ChooseVictims(candidates, plan.Release)))
	})
}

func TestStarvationVectors(t *testing.T) {
	type supply struct {
		Request Millicores `json:"request_milli"`
		Limit   Millicores `json:"real_limit_milli"`
		Used    Millicores `json:"used_milli"`
	}
	type input struct {
		Lower           int `json:"lower_percent"`
		Upper           int `json:"upper_percent"`
		Busy            int `json:"usage_threshold_percent"`
		Policy          string
		Allocatable     Millicores `json:"allocatable_batch_cpu_milli"`
		Average, Latest supply
	}
	type result struct {
		Release Millicores `json:"release_milli"`
	}
	corpus.Vectors(t, "eviction_cpu_release", func(t *testing.T, _ string, in input, want result) {
		if in.Policy == "evictByAllocatable" {
			in.Average.Limit = max(1, in.Allocatable)
			in.Latest.Limit = in.Average.Limit
		}
		settings := StarvationSettings{BelowPercent: in.Lower, ToPercent: in.Upper, BusyPercent: cmp.Or(in.Busy, 90)}
		assert.Equal(t, want.Release, StarvedRelease(Supply(in.Average), Supply(in.Latest), settings))
	})
}

func TestStarvedOrderVectors(t *testing.T) {
	type input struct {
		Pods []struct {
			Name     string
			Class    string `json:"qos_label"`
			Priority int32
			Request  Millicores `json:"request_milli"`
			Used     Millicores `json:"used_milli"`
		}
	}
	corpus.Vectors(t, "eviction_cpu_order", func(t *testing.T, _ string, in input, want struct{ Order []string }) {
		var candidates []Starving
		for _, each := range in.Pods {
			pod := &Pod{Name: each.Name, Class: each.Class, Priority: each.Priority}
			pod.Containers = []Container{{Batch: Resources{Request: Amounts{CPU: each.Request}}}}
			if EvictableWhenStarved(pod, BestEffort) {
				candidates = append(candidates, Starving{Pod: pod, Used: each.Used})
			}
		}
		var order []string
		for _, victim := range ChooseStarving(candidates, Unlimited) {
			order = append(order, victim.Pod.Name)
		}
		assert.Equal(t, want.Order, order)
	})
}

func TestCapacityVectors(t *testing.T) {
	type user struct {
		Class   string `json:"effective_priority_class"`
		QoS     string `json:"effective_qos"`
		Phase   string
		Request vectorAmounts
		Usage   *vectorAmounts
	}
	type input struct {
		Capacity, Allocatable vectorAmounts
		Reserved              vectorAmounts `json:"annotation_reserved"`
		CPUPercent            int           `json:"cpu_reclaim_percent"`
		MemoryPercent         int           `json:"memory_reclaim_percent"`
		MemoryPolicy          string        `json:"memory_policy"`
		System                vectorAmounts `json:"system_usage"`
		Pods                  []user
		Unlisted              []user `json:"usage_of_unlisted_pods"`
		HostApps              []user `json:"host_apps"`
	}
	// ebbd measures every pod itself, so it never has to put a request in the place of use.
	differences := map[string]Amounts{
		"allocatable-unreported-and-gone": {CPU: 45000, Memory: 53e9},
		"allocatable-lse":                 {CPU: 25000, Memory: 33e9},
	}
	corpus.Vectors(t, "batch_allocatable", func(t *testing.T, id string, in input, want vectorAmounts) {
		if in.MemoryPolicy != "usage" {
			t.Skip("ebbd has only the usage policy")
		}
		demand := Demand{Host: in.System.amounts()}
		for _, each := range slices.Concat(in.Pods, in.Unlisted) {
			if each.Usage != nil && each.Class != "koord-batch" {
				demand.Services = demand.Services.Plus(each.Usage.amounts())
			}
		}
		for _, app := range in.HostApps {
			demand.Host = demand.Host.Plus(app.Usage.amounts())
		}
		node := in.Capacity.amounts()
		plan := PlanCapacity(CapacityInput{Node: node, Reserved: node.Minus(in.Allocatable.amounts()).Max(in.Reserved.amounts()), Peak: demand},
			CapacitySettings{CPUPercent: in.CPUPercent, MemoryPercent: in.MemoryPercent})
		assert.Equal(t, cmp.Or(differences[id], want.amounts()), *plan.Offer)
	})
}
