package control

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/runqueue"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Status is the node at a glance. In observe mode its plans are what ebbd would have done.
type Status struct {
	Version    string              `json:"version"`
	Mode       string              `json:"mode"`
	Healthy    bool                `json:"healthy"` // no problem is an error
	Problems   []health.Problem    `json:"problems"`
	Started    time.Time           `json:"started"`
	Ticked     time.Time           `json:"ticked"`
	Cgroups    string              `json:"cgroups"`
	PodSource  string              `json:"pod_source"` // "kubelet", "api" or "none"
	Pods       map[policy.Kind]int `json:"pods"`
	Units      int                 `json:"units"`      // all are batch
	Kubernetes bool                `json:"kubernetes"` // there is some sign of a kubelet
	Orders     Orders              `json:"orders"`
	CPU        CPU                 `json:"cpu"`
	Wait       Wait                `json:"wait"`
	Memory     Memory              `json:"memory"`
	Disks      Disks               `json:"disks"`
	Network    Network             `json:"network"`
	Capacity   Capacity            `json:"capacity"`
	Counters   cgroupfs.Counters   `json:"counters"`
	Evictions  Evictions           `json:"evictions"`
	Savings    Savings             `json:"savings"`
	History    []Moment            `json:"history,omitempty"` // a point a second, oldest first
}

// CPU is the node's plan for CPU.
type CPU struct {
	Starved    bool               `json:"starved"` // batch pods get a small part of their request
	Suppress   policy.Suppression `json:"suppress"`
	Node       policy.Millicores  `json:"node_millicores"`
	Use        policy.CPUUse      `json:"use"`
	Budget     policy.Millicores  `json:"budget_millicores"`
	Floor      policy.Millicores  `json:"floor_millicores"`
	Bound      policy.Bound       `json:"bound"`
	Cap        policy.Millicores  `json:"cap_millicores"` // for all suppressed pods together
	CPUs       topology.CPUSet    `json:"cpus"`           // where batch may run
	Exclusive  topology.CPUSet    `json:"exclusive_cpus"`
	Idle       bool               `json:"idle"`
	IdleWhy    string             `json:"idle_reason"`
	HostFactor int                `json:"host_weight_factor"` // of system.slice's weight
	Machine    *topology.Machine  `json:"machine,omitempty"`
}

// Wait is how long services have waited behind batch.
type Wait struct {
	Source    string             `json:"source"` // "bpf", "pressure" or "none"
	Tolerated time.Duration      `json:"tolerated_ns"`
	Histogram runqueue.Histogram `json:"histogram"`
}

// Memory is the node's plan for memory.
type Memory struct {
	Headroom policy.Bytes     `json:"headroom_bytes"`
	Reserve  policy.Bytes     `json:"reserve_bytes"`
	Room     policy.Bytes     `json:"room_bytes"`   // what batch may still take; unlimited while it is not bounded
	Bounded  int              `json:"bounded_pods"` // those near enough to their bound to have it written
	Batch    policy.MemoryUse `json:"batch"`
	Evicting bool             `json:"eviction_enabled"`
}

// Disks is the node's plan for its disks.
type Disks struct {
	Protect   bool          `json:"protect"`
	Source    string        `json:"source"` // "bpf", "pressure" or "none"
	Tolerated time.Duration `json:"tolerated_ns"`
	Lacks     string        `json:"lacks,omitempty"` // what cannot be done on this node
	Devices   []Disk        `json:"devices"`         // those that have been used lately
}

// Disk is the plan for one disk.
type Disk struct {
	Name     string           `json:"name"`
	Device   policy.Device    `json:"device"`
	Bound    policy.Bound     `json:"bound"` // "nothing", "wait" or "hold"
	Cap      DiskRate         `json:"cap"`   // for all suppressed pods together
	Batch    DiskRate         `json:"batch"`
	Services policy.DiskWaits `json:"services"` // in all, while there has been a pod to hold back
}

// DiskRate is for each second. In a cap, -1 is no limit.
type DiskRate struct {
	Bytes      int64 `json:"bytes_per_second"`
	Operations int64 `json:"operations_per_second"`
}

// DiskRateOf names the figures.
func DiskRateOf(rate policy.DiskRate) DiskRate {
	if rate == policy.NoDiskCap() {
		return DiskRate{Bytes: -1, Operations: -1}
	}
	return DiskRate{Bytes: rate[policy.BytesPerSecond], Operations: rate[policy.OperationsPerSecond]}
}

func (r DiskRate) String() string {
	return policy.DiskRate{policy.BytesPerSecond: r.Bytes, policy.OperationsPerSecond: r.Operations}.String()
}

// Network is the node's plan for its link.
type Network struct {
	Protect   bool           `json:"protect"`
	Measured  bool           `json:"measured"`
	Lacks     string         `json:"lacks,omitempty"` // what cannot be done on this node
	Devices   []string       `json:"devices"`
	Bandwidth policy.BitRate `json:"bandwidth_bits_per_second"` // 0 if it is not known
	Inbound   Direction      `json:"inbound"`
	Outbound  Direction      `json:"outbound"`
}

// Directions is in the order of policy.DirectionNames.
func (n Network) Directions() [2]Direction {
	return [2]Direction{policy.Inbound: n.Inbound, policy.Outbound: n.Outbound}
}

// Direction is the plan for one direction of the link.
type Direction struct {
	Bound    policy.Bound   `json:"bound"`               // "nothing", "demand" or "hold"
	Cap      policy.BitRate `json:"cap_bits_per_second"` // for all suppressed pods together
	Batch    policy.BitRate `json:"batch_bits_per_second"`
	Services policy.BitRate `json:"services_bits_per_second"` // with the host

	BatchBytes     policy.Bytes `json:"batch_bytes"` // in all, as is the next
	DroppedPackets int64        `json:"dropped_packets"`
}

// Capacity is the room for batch.
type Capacity struct {
	Advertising bool            `json:"advertising"` // it is for ebbd to offer the Node's room
	Idle        *policy.Amounts `json:"idle"`        // nil until it has been measured
	Advertised  *policy.Amounts `json:"advertised"`  // what the Node offers now
	MayBeOpen   bool            `json:"may_be_open"` // it offers room, or has not been read yet
	Claimed     policy.Amounts  `json:"claimed"`
	Closed      string          `json:"closed,omitempty"` // why no room is to be offered
}

// Evictions counts, since the start, the requests and the kernel's kills at a limit or bound of ebbd's.
type Evictions struct {
	Accepted uint64 `json:"accepted"`
	Refused  uint64 `json:"refused"`

	// These add up to Accepted.
	ForMemory     uint64 `json:"for_memory"`
	ForStarvation uint64 `json:"for_starvation"`
	ForDrain      uint64 `json:"for_drain"`

	KilledAtBound uint64 `json:"killed_at_bound"`
	KilledAtLimit uint64 `json:"killed_at_limit"`
}

// Savings are totals since the start.
type Savings struct {
	Batch      Usage            `json:"batch"`
	Namespaces map[string]Usage `json:"namespaces"` // the parts of that, for those that have had batch lately
	Idle       Usage            `json:"idle"`       // the room for batch, used or not
	HeldBack   []HeldBack       `json:"held_back"`
}

// Usage is CPU and memory over time.
type Usage struct {
	CPUSeconds        float64 `json:"cpu_seconds"`
	MemoryByteSeconds float64 `json:"memory_byte_seconds"`
}

// Plus adds.
func (u Usage) Plus(other Usage) Usage {
	return Usage{CPUSeconds: u.CPUSeconds + other.CPUSeconds, MemoryByteSeconds: u.MemoryByteSeconds + other.MemoryByteSeconds}
}

// HeldBack is for how long some workload has pressed against a restraint.
type HeldBack struct {
	policy.Restraint
	Time time.Duration `json:"time_ns"`
}

// Moment is one second of the past.
type Moment struct {
	Services policy.Millicores `json:"services_millicores"` // with the host
	Batch    policy.Millicores `json:"batch_millicores"`
	Budget   policy.Millicores `json:"budget_millicores"`
	Late     policy.Millicores `json:"late_millicores"`
}

// Orders are what the operator has asked for in an incident.
type Orders struct {
	Hold      bool      `json:"hold"`
	HoldUntil time.Time `json:"hold_until,omitzero"`
	Drain     bool      `json:"drain"`
	Evict     bool      `json:"evict"`
	// Annotation is the order on the Node, which the fields above include.
	Annotation string `json:"annotation,omitempty"`
	// Unsaved is only in the answer to an order. It says why that is in force but not yet on disk.
	Unsaved string `json:"unsaved,omitempty"`
}

// Pod is one pod's cgroup.
type Pod struct {
	Namespace string            `json:"namespace"` // empty for a unit, and while a pod is not in the pod list
	Name      string            `json:"name"`
	UID       string            `json:"uid"`
	Kind      policy.Kind       `json:"kind"`
	Tier      policy.Tier       `json:"tier"`
	Cgroup    string            `json:"cgroup"`
	Asked     *policy.Resources `json:"asked,omitempty"` // nil while it is not in the pod list
	Wanted    policy.Limits     `json:"wanted"`
	Actual    policy.Limits     `json:"actual"`
	// Restraints are why it may use less than it asked for.
	Restraints []policy.Restraint `json:"restraints,omitempty"`
	Used       policy.Amounts     `json:"used"`      // CPU over the last survey, and memory without page cache
	Waited     time.Duration      `json:"waited_ns"` // behind batch
	Caused     time.Duration      `json:"caused_ns"` // services' waits behind this pod
	Fault      string             `json:"fault,omitempty"`
}

// Container is one container's cgroup.
type Container struct {
	Name   string        `json:"name"`
	ID     string        `json:"id"`
	Wanted policy.Limits `json:"wanted"`
	Actual policy.Limits `json:"actual"`
}

// Explanation gives the reasons for the node's plans, or for one pod's.
type Explanation struct {
	Pod        *Pod           `json:"pod,omitempty"`
	Containers []Container    `json:"containers,omitempty"`
	Findings   policy.Reasons `json:"findings"` // what slows the pod down, or what it costs others
	Hints      policy.Reasons `json:"hints"`    // likely mistakes in its spec
	Reasons    policy.Reasons `json:"reasons"`
	Decisions  []Decision     `json:"decisions"` // oldest first
}

// Decision is something that ebbd did.
type Decision struct {
	At   time.Time `json:"at"`
	Pod  string    `json:"pod,omitempty"` // namespace/name
	Text string    `json:"text"`
	// Repeats is how often the same was decided just before.
	Repeats int `json:"repeats,omitempty"`
}
