package policy

import (
	"cmp"
	"net/netip"
	"slices"

	"github.com/ebbd/ebbd/topology"
)

// Pod is the little that ebbd keeps of a pod. Its native resources are those that kubelet has allocated.
type Pod struct {
	UID       string // as in the cgroup's name; for a static pod, its configuration's hash
	Namespace string
	Name      string

	Unit          bool   // it is no pod: see UnitSpec
	Labelled      bool   // with ebbd/batch=true
	Class         string // Koordinator's QoS label if it holds a known class
	Marker        Marker
	Priority      int32
	PriorityClass string // Koordinator's label

	Static, Mirror, DaemonSet      bool
	Running, Finished, Terminating bool
	ReadBack                       bool // its status has resources for the pod as a whole, which kubelet reads from its cgroup
	RefusesEviction                bool // for memory, or for a drain
	RefusesCPUEviction             bool

	Containers   []Container // init containers first, in the order of the spec
	Overhead     Amounts
	PodLevel     Resources  // overrides the containers' native totals: spec.resources, or else the totals with DRA's share
	SpecCPULimit Millicores // for the pod as a whole, as a container has it
	BatchLimit   Amounts    // for the pod as a whole, in place of its containers' total

	// What the scheduler counts against ebbd's batch resources on the Node, and against Koordinator's.
	Claim, KoordinatorClaim Amounts

	Burst BurstAsk // by its annotation

	Pin       topology.CPUSet // from koord-scheduler
	NUMANodes []int

	Addresses []netip.Addr

	Waiting string // why kubelet has not started one of its containers, if so
	Fault   string // what could not be read, if anything
}

// Container is one container's share of the spec.
type Container struct {
	Name   string
	ID     string // empty until the pod's status has it
	Role   Role
	Batch  Resources
	Native Resources
	// SpecCPULimit differs from the native one while a resize is under way.
	SpecCPULimit Millicores
}

// Resources is a request and a limit.
type Resources struct {
	Request Amounts `json:"request"`
	Limit   Amounts `json:"limit"`
}

// Role says when a container runs.
type Role uint8

// The roles.
const (
	App Role = iota
	Init
	Sidecar
)

// Marker is what a pod says under the keys of the configured batch markers.
type Marker uint8

// The markers. Another value under a marker's key names another class, which wins over a batch resource.
const (
	Unmarked Marker = iota
	MarkedOther
	MarkedBatch
)

// Tier is kubelet's QoS class, as the cgroup's path shows it.
type Tier string

// The tiers.
const (
	Guaranteed Tier = "Guaranteed"
	Burstable  Tier = "Burstable"
	BestEffort Tier = "BestEffort"
	Host       Tier = "Host" // outside the pods root
)

// FullName is namespace/name, or a unit's name.
func (p *Pod) FullName() string {
	if p.Unit {
		return p.Name
	}
	return p.Namespace + "/" + p.Name
}

func (p *Pod) hasBatchValues() bool {
	return slices.ContainsFunc(p.Containers, func(c Container) bool { return c.Batch != Resources{} })
}

// Total applies Kubernetes' rule: the larger of what runs together at the end, and of each init container with the
// sidecars started before it, plus the overhead.
func (p *Pod) Total(of func(Container) Amounts) Amounts {
	var running, initPeak Amounts
	for _, c := range p.Containers {
		if c.Role == Init {
			initPeak = initPeak.Max(running.Plus(of(c)))
		} else {
			running = running.Plus(of(c))
		}
	}
	return running.Max(initPeak).Plus(p.Overhead)
}

// Fold replaces the containers by a single one with the same totals, whose name no real container has.
func (p *Pod) Fold() {
	bare := Pod{Containers: p.Containers}
	whole := Container{Name: "(all)", Native: Resources{Request: bare.NativeRequest(), Limit: bare.nativeLimit()}}
	if p.hasBatchValues() {
		whole.Batch = Resources{Request: bare.Request(), Limit: bare.Total(Container.limit)}
	}
	p.Containers = []Container{whole}
}

// Request totals each container's batch request, or else its native one.
func (p *Pod) Request() Amounts { return p.Total(Container.request) }

func (p *Pod) limit() Amounts {
	return OrElse(p.BatchLimit, p.Total(Container.limit)).Min(p.nativeLimit())
}

// Asked is the request and the limit of the pod as a whole.
func (p *Pod) Asked() Resources {
	switch {
	case p.Unit:
		return p.PodLevel
	case p.hasBatchValues():
		return Resources{Request: p.Request(), Limit: p.limit()}
	default:
		return Resources{Request: p.NativeRequest(), Limit: p.limit()}
	}
}

// NativeRequest is the request that kubelet works from.
func (p *Pod) NativeRequest() Amounts {
	return p.overridden(p.PodLevel.Request, p.Total(func(c Container) Amounts { return c.Native.Request }))
}

func (p *Pod) nativeLimit() Amounts {
	return p.overridden(p.PodLevel.Limit, p.Total(Container.nativeLimit))
}

func (p *Pod) overridden(podLevel, total Amounts) Amounts {
	if podLevel.CPU > 0 {
		total.CPU = add(podLevel.CPU, p.Overhead.CPU)
	}
	if podLevel.Memory > 0 {
		total.Memory = add(podLevel.Memory, p.Overhead.Memory)
	}
	return total
}

func (c Container) request() Amounts { return OrElse(c.Batch.Request, c.Native.Request) }

// limit never exceeds a native limit: ebbd only tightens what kubelet set.
func (c Container) limit() Amounts {
	return OrElse(c.Batch.Limit, c.nativeLimit()).Min(c.nativeLimit())
}

func (c Container) nativeLimit() Amounts {
	return OrElse(c.Native.Limit, Amounts{CPU: Unlimited, Memory: Unlimited})
}

// OrElse takes each amount that is given, and the other where it is zero.
func OrElse(given, otherwise Amounts) Amounts {
	return Amounts{CPU: cmp.Or(given.CPU, otherwise.CPU), Memory: cmp.Or(given.Memory, otherwise.Memory)}
}
