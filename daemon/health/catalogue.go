package health

import "time"

// Code names a problem. Codes are stable: scripts, metrics and alerts use them.
type Code string

// The problems, worst first.
const (
	NoCgroups        Code = "no-cgroups"
	Rival            Code = "rival-agent"
	WriteFailing     Code = "write-failing"
	ReadFailing      Code = "read-failing"
	KubeletConfig    Code = "kubelet-config"
	NoPodList        Code = "no-pod-list"
	NodeMetricStale  Code = "nodemetric-stale"
	KoordinatorAPI   Code = "koordinator-access"
	ReloadRejected   Code = "reload-rejected"
	NoNode           Code = "no-node"
	ReportFailing    Code = "report-failing"
	OrderIneffective Code = "order-ineffective"
	EvictionBlocked  Code = "eviction-blocked"
	EvictionStuck    Code = "eviction-stuck"
	MemoryShort      Code = "memory-short"
	OverLimit        Code = "over-limit"
	NoCPUs           Code = "no-cpus"
	CapacityOwned    Code = "capacity-owned"
	BadAnnotation    Code = "bad-annotation"
	StateUnsaved     Code = "state-unsaved"
	MetricsFailing   Code = "metrics-failing"
	Unwatched        Code = "unwatched"
	IdleFailing      Code = "idle-failing"
	NoBPF            Code = "no-bpf"
	NetworkFailing   Code = "network-failing"
	KoordinatorExtra Code = "koordinator-unsupported"
)

// Severity says whether ebbd still does its job.
type Severity string

// The severities.
const (
	Error   Severity = "error"   // something that was asked for is not being done
	Warning Severity = "warning" // it is done, but less well
)

// Kind describes one problem.
type Kind struct {
	Code     Code     `json:"code"`
	Severity Severity `json:"severity"`
	Title    string   `json:"title"`
	Remedy   string   `json:"remedy"`

	grace time.Duration // how long it must last before it shows
}

// Catalogue lists every problem, worst first.
var Catalogue = []Kind{
	{
		Code:     NoCgroups,
		Severity: Error,
		Title:    "kubelet's cgroups were not found",
		Remedy:   "Start kubelet with cgroupsPerQOS on, or name its kubepods group in node.pods_cgroup.",
	},
	{
		Code:     Rival,
		Severity: Error,
		Title:    "koordlet is running, so ebbd only observes",
		Remedy:   "Take koordlet off this node. ebbd then takes over by itself.",
	},
	{
		Code:     WriteFailing,
		Severity: Error,
		Title:    "a cgroup file does not hold its planned value",
		Remedy:   "Look for another program that writes it. ebbd keeps trying.",
	},
	{
		Code:     ReadFailing,
		Severity: Error,
		Title:    "the node's state cannot be read, so the last limits stay",
		Remedy:   "Check that the file named here is readable inside ebbd.service.",
		grace:    3 * time.Second,
	},
	{
		Code:     KubeletConfig,
		Severity: Error,
		Title:    "kubelet's configuration cannot be read, so ebbd goes by its last good reading, or else by kubelet's defaults",
		Remedy:   "Correct the file named here, and check that it is readable inside ebbd.service. ebbd reads it again by itself.",
	},
	{
		Code:     NoPodList,
		Severity: Error,
		Title:    "there is no current pod list, so new batch pods get suppression but no limits",
		Remedy:   "Check kubelet and the API server. Set kubernetes.kubeconfig if kubelet's was not found; /usr/share/ebbd/rbac-pods.yaml opens kubelet's /pods.",
		grace:    15 * time.Second,
	},
	{
		Code:     NodeMetricStale,
		Severity: Error,
		Title:    "the NodeMetric is going stale; at 180 s koord-scheduler may stop using this node",
		Remedy:   "Restore access to the API server, leave observe mode, or put koordlet back.",
	},
	{
		Code:     KoordinatorAPI,
		Severity: Error,
		Title:    "Koordinator's objects cannot be read or written",
		Remedy:   "Install Koordinator's CRDs and apply /usr/share/ebbd/rbac-koordinator.yaml. ebbd picks them up by itself.",
		grace:    5 * time.Second,
	},
	{
		Code:     ReloadRejected,
		Severity: Error,
		Title:    "the configuration was rejected, and the last good one is in force",
		Remedy:   "Correct it, check it with `ebbd check`, and reload.",
	},
	{
		Code:     NoNode,
		Severity: Warning,
		Title:    "the Node cannot be read from the API server",
		Remedy:   "Check the API server, kubernetes.kubeconfig and kubernetes.node_name. Suppression and the memory bound go on.",
		grace:    30 * time.Second,
	},
	{
		Code:     ReportFailing,
		Severity: Warning,
		Title:    "the Node cannot be updated",
		Remedy:   "Check the API server, and that the identity may patch its Node and nodes/status.",
		grace:    15 * time.Second,
	},
	{
		Code:     OrderIneffective,
		Severity: Warning,
		Title:    "an order stands that cannot take effect",
		Remedy:   "Remove the cause, or end the order.",
	},
	{
		Code:     EvictionBlocked,
		Severity: Warning,
		Title:    "a batch pod or unit could not be ended",
		Remedy:   "Loosen a pod's PodDisruptionBudget, or restore access to the API server. A unit stays while another has BindsTo= on it.",
	},
	{
		Code:     EvictionStuck,
		Severity: Warning,
		Title:    "an evicted pod has not exited, so others go in its place",
		Remedy:   "Look for a frozen or unkillable process in it, or a volume that cannot be unmounted, and check kubelet.",
	},
	{
		Code:     MemoryShort,
		Severity: Warning,
		Title:    "memory is short, and ebbd has no pod or unit that it may end",
		Remedy:   "Remove batch pods, or set memory.evict = \"always\". The memory bound still holds.",
		grace:    10 * time.Second,
	},
	{
		Code:     OverLimit,
		Severity: Warning,
		Title:    "a batch pod is above its memory limit or bound, which is put off until it fits",
		Remedy:   "Restart the pod or raise its batch-memory.",
	},
	{
		Code:     NoCPUs,
		Severity: Warning,
		Title:    "every CPU is exclusive, reserved or isolated, so batch is held at its floor unless suppression is off",
		Remedy:   "Leave at least one CPU shared.",
	},
	{
		Code:     CapacityOwned,
		Severity: Warning,
		Title:    "another program offers this node's idle room, so ebbd does not",
		Remedy:   "Turn off report.batch_capacity. If koord-manager is gone, remove the Node's kubernetes.io/batch-* resources and its annotation node.koordinator.sh/originExtendedAllocatable.",
	},
	{
		Code:     BadAnnotation,
		Severity: Warning,
		Title:    "an annotation on the Node cannot be read, and is passed over",
		Remedy:   "Correct or remove it.",
	},
	{
		Code:     StateUnsaved,
		Severity: Warning,
		Title:    "one of ebbd's own files cannot be written, so a restart may lose what it holds",
		Remedy:   "Check the file named here, and the space on its file system. Limits are still set and lifted, and ebbd keeps trying.",
	},
	{
		Code:     MetricsFailing,
		Severity: Warning,
		Title:    "metrics are not being served",
		Remedy:   "Free the port or change metrics.address.",
	},
	{
		Code:     Unwatched,
		Severity: Warning,
		Title:    "some cgroups are not watched, and are scanned instead",
		Remedy:   "Raise the sysctls fs.inotify.max_user_watches and max_user_instances.",
	},
	{
		Code:     IdleFailing,
		Severity: Warning,
		Title:    "a priority cannot be set",
		Remedy:   "The unit needs CAP_SYS_NICE. Set cpu.idle = \"never\" to do without.",
	},
	{
		Code:     NoBPF,
		Severity: Warning,
		Title:    "waits for CPUs or disks are not measured with BPF, so ebbd goes by pressure and usage",
		Remedy:   "BPF needs Linux 5.14 with BTF, CAP_BPF and CAP_PERFMON. Set cpu.bpf = false to do without.",
	},
	{
		Code:     NetworkFailing,
		Severity: Warning,
		Title:    "batch's use of the network is not limited, or not all of it",
		Remedy:   "Check network.devices. Limits need Linux 5.14, CAP_BPF and CAP_NET_ADMIN. Set network.protect = false to do without.",
		grace:    3 * time.Second,
	},
	{
		Code:     KoordinatorExtra,
		Severity: Warning,
		Title:    "the NodeSLO turns on features that ebbd does not act on",
		Remedy:   "Turn them off for this node, or keep koordlet here. For memoryQOS use kubelet's own MemoryQoS, which is on from Kubernetes 1.37.",
	},
}
