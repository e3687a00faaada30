package policy

// Kind is how ebbd treats a pod.
type Kind string

// The kinds.
const (
	KindService    Kind = "service"
	KindBatch      Kind = "batch"
	KindBestEffort Kind = "best-effort"
	KindCritical   Kind = "critical" // a node's agent that is under the BestEffort root only because it requests nothing
)

// Suppressed reports whether pods of this kind give way with their CPU.
func (k Kind) Suppressed() bool { return k == KindBatch || k == KindBestEffort }

// systemCriticalPriority is the priority of system-cluster-critical.
const systemCriticalPriority = 2_000_000_000

// Classify decides a pod's kind. The pod is nil when only its cgroup is known.
func Classify(pod *Pod, tier Tier) (kind Kind, reason string) {
	switch {
	case pod == nil && tier == BestEffort:
		return KindBestEffort, "it is under the BestEffort cgroup and not in the pod list"
	case pod == nil:
		return KindService, "it is outside the BestEffort cgroup and not in the pod list"
	case pod.Unit:
		return KindBatch, "it is in batch.slice, or the settings name it"
	case pod.Labelled:
		return KindBatch, "it has the label ebbd/batch=true"
	case pod.Class == "BE":
		return KindBatch, "it has the label koordinator.sh/qosClass=BE"
	case pod.Class == "" && pod.Marker == MarkedBatch:
		return KindBatch, "it has a configured batch marker"
	case pod.Class == "" && pod.Marker == Unmarked && pod.hasBatchValues():
		return KindBatch, "it asks for batch resources"
	case tier != BestEffort:
		return KindService, "it is " + string(tier) + " and not marked as batch"
	case pod.servesNode():
		return KindCritical, "it is a static, system-critical or DaemonSet pod that requests nothing"
	default:
		return KindBestEffort, "it requests no native resources and is not marked as batch"
	}
}

// servesNode adds DaemonSets to the pods that kubelet calls critical.
func (p *Pod) servesNode() bool {
	return p.Static || p.DaemonSet || p.Priority >= systemCriticalPriority
}
