package simnode

import (
	"cmp"
	"fmt"
	"maps"
	"net/netip"
	"os"
	"path"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/policy"
)

// PodSpec describes a pod with one container, named main.
type PodSpec struct {
	Name                string
	Resources           map[string]string // each is both a request and a limit
	Requests            map[string]string // requests with no limit, or below the one in Resources
	Labels, Annotations map[string]string
	Priority            int32
	DaemonSet           bool
	Refused             bool          // it has an object, but kubelet never starts it
	Unlisted            bool          // it has cgroups, but no object and no log link
	StepPause           time.Duration // AddPod sleeps this long between kubelet's steps
}

// Pod is a pod on the node.
type Pod struct {
	node                        *Node
	spec                        PodSpec
	uid, sandboxID, containerID string
	tier                        tier
	unit                        string // the cgroup of one that is no pod
	address                     netip.Addr
	requests                    map[string]string
	request, limit              policy.Amounts

	group, container *cgroup // nil before they are made, and once the pod has gone
	started, gone    bool
	terminatingSince time.Time
	exitDelay        time.Duration
	exit             *time.Timer
	demand           policy.Millicores
	kills, evictions int
}

// AddPod does what kubelet does, in its order: it lists the pod, makes its groups, links its log and sets its status.
func (n *Node) AddPod(spec PodSpec) *Pod {
	p := n.newPod(spec)
	for i, step := range []func(){p.admit, p.makeGroup, p.makeSandbox, p.makeContainer, p.start} {
		if i > 0 {
			time.Sleep(spec.StepPause)
		}
		n.lock()
		if !p.gone && (i == 0 || !spec.Refused) {
			step()
		}
		n.unlock()
	}
	return p
}

// newPod takes the mutex.
func (n *Node) newPod(spec PodSpec) *Pod {
	n.lock()
	defer n.unlock()
	id := n.newID()
	spec.Name = cmp.Or(spec.Name, fmt.Sprintf("pod-%d", id))
	p := &Pod{
		node:        n,
		spec:        spec,
		uid:         fmt.Sprintf("00000000-0000-4000-8000-%012x", id),
		sandboxID:   fmt.Sprintf("a%063x", id),
		containerID: fmt.Sprintf("c%063x", id),
		address:     netip.AddrFrom4([4]byte{10, byte(id >> 16), byte(id >> 8), byte(id)}),
		requests:    map[string]string{},
		exitDelay:   time.Second,
	}
	maps.Copy(p.requests, spec.Resources)
	maps.Copy(p.requests, spec.Requests)
	p.request = n.nativeAmounts(p.requests)
	p.limit = n.nativeAmounts(spec.Resources)
	switch {
	case p.request == policy.Amounts{}:
		p.tier = bestEffort
	case p.request == p.limit && p.limit.CPU > 0 && p.limit.Memory > 0:
		p.tier = guaranteed
	default:
		p.tier = burstable
	}
	return p
}

func (n *Node) nativeAmounts(resources map[string]string) policy.Amounts {
	cpu, err := kube.Quantity(resources["cpu"]).Milli()
	n.check(err)
	memory, err := kube.Quantity(resources["memory"]).Value()
	n.check(err)
	return policy.Amounts{CPU: policy.Millicores(cpu), Memory: policy.Bytes(memory)}
}

func (p *Pod) admit() {
	n := p.node
	if n.groups[n.PodsRoot().path] == nil || n.podNamed(p.spec.Name) != nil {
		n.t.Errorf("simnode: pod %s needs kubelet's tree and a name of its own", p.spec.Name)
		p.gone = true
		return
	}
	n.pods = append(n.pods, p)
	p.publish()
}

func (p *Pod) makeGroup() {
	p.group = p.node.create(p.Group(), kubeletValues{request: p.request.CPU, limit: p.limit})
	if p.tier == burstable {
		p.node.reweighBurstable()
	}
}

func (p *Pod) makeSandbox() {
	p.node.create(p.Sandbox(), kubeletValues{}).pid = p.node.newID()
}

func (p *Pod) makeContainer() {
	p.container = p.node.create(p.Container(), p.group.kubelet)
	p.container.pid = p.node.newID()
}

func (p *Pod) start() {
	if p.spec.Unlisted {
		return
	}
	n := p.node
	n.check(os.Symlink("0.log", p.logLink()))
	n.notify(location{mount: n.linksDir()}, cgroupfs.Created, path.Base(p.logLink()))
	p.started = true
	p.publish()
}

func (p *Pod) logLink() string {
	return fmt.Sprintf("%s/%s_%s_main-%s.log", p.node.linksDir(), p.spec.Name, Namespace, p.containerID)
}

func (p *Pod) publish() {
	if p.spec.Unlisted {
		return
	}
	metadata := object{"name": p.spec.Name, "namespace": Namespace, "uid": p.uid, "labels": p.spec.Labels, "annotations": p.spec.Annotations}
	if p.spec.DaemonSet {
		metadata["ownerReferences"] = []object{{"kind": "DaemonSet", "name": p.spec.Name}}
	}
	if !p.terminatingSince.IsZero() {
		metadata["deletionTimestamp"] = p.terminatingSince.UTC().Format(time.RFC3339)
	}
	status := object{"phase": "Pending"}
	if p.started {
		status = object{"phase": "Running", "containerStatuses": []object{{"name": "main", "containerID": "containerd://" + p.containerID}}}
		status["podIPs"] = []object{{"ip": p.address}}
	}
	container := object{"name": "main", "resources": object{"requests": p.requests, "limits": p.spec.Resources}}
	spec := object{"nodeName": NodeName, "priority": p.spec.Priority, "containers": []object{container}}
	p.node.put(podsPath, p.spec.Name, object{"metadata": metadata, "spec": spec, "status": status})
}

// Delete removes the pod at once.
func (p *Pod) Delete() {
	p.node.lock()
	defer p.node.unlock()
	if p.node.isClosed() {
		return // the log link may have gone with the test's directory
	}
	p.node.deletePod(p)
	p.node.findAboveHigh()
}

func (n *Node) deletePod(p *Pod) {
	if p.gone {
		return
	}
	p.gone = true
	n.pods = without(n.pods, p)
	n.staleSince = n.now
	if p.exit != nil {
		p.exit.Stop()
	}
	if p.container != nil {
		p.container.hold(Memory{})
		p.container = nil
	}
	if p.group != nil {
		n.removeGroup(p.group)
		p.group = nil
	}
	if p.tier == burstable {
		n.reweighBurstable()
	}
	if p.started {
		n.check(os.Remove(p.logLink()))
		n.notify(location{mount: n.linksDir()}, cgroupfs.Deleted, path.Base(p.logLink()))
	}
	n.remove(podsPath, p.spec.Name)
}

// terminate leaves the pod running until its exit delay is over.
func (p *Pod) terminate() {
	if !p.terminatingSince.IsZero() {
		return
	}
	p.terminatingSince = p.node.now
	p.publish()
	if p.exitDelay >= 0 && !p.node.isClosed() {
		p.exit = time.AfterFunc(p.exitDelay, p.Delete)
	}
}

func (n *Node) podNamed(name string) *Pod {
	for _, pod := range n.pods {
		if pod.spec.Name == name {
			return pod
		}
	}
	return nil
}

// oomScoreAdjustment is the oom_score_adj that kubelet gives the container.
func (p *Pod) oomScoreAdjustment() int64 {
	const nodeCritical = 2_000_001_000
	switch {
	case p.tier == guaranteed || p.spec.Priority >= nodeCritical:
		return -997
	case p.tier == bestEffort:
		return 1000
	default:
		return min(max(3, 1000-int64(1000*p.request.Memory/p.node.options.Memory)), 999)
	}
}

// Name is the pod's name in Namespace.
func (p *Pod) Name() string { return p.spec.Name }

// UID is the pod's UID.
func (p *Pod) UID() string { return p.uid }

// Address is in the pod's status once it has started.
func (p *Pod) Address() netip.Addr { return p.address }

// ContainerID is the ID of the container main.
func (p *Pod) ContainerID() string { return p.containerID }

// Group is the pod's own group.
func (p *Pod) Group() Group {
	if p.unit != "" {
		return Group{node: p.node, path: p.unit}
	}
	return p.node.tierGroup(p.tier).child("pod" + p.uid)
}

// Container is the group of the container main.
func (p *Pod) Container() Group { return p.Group().container(p.containerID) }

// Sandbox is the group of the pod's sandbox, which uses nothing.
func (p *Pod) Sandbox() Group { return p.Group().container(p.sandboxID) }

// SetExitDelay sets how long the pod takes to go after a later eviction: 1 s by default, and for ever if negative.
func (p *Pod) SetExitDelay(delay time.Duration) {
	p.node.lock()
	defer p.node.unlock()
	p.exitDelay = delay
}

// Kills counts how often the OOM killer chose the pod.
func (p *Pod) Kills() int {
	p.node.lock()
	defer p.node.unlock()
	return p.kills
}

// Evictions counts the requests to evict the pod, the refused ones too.
func (p *Pod) Evictions() int {
	p.node.lock()
	defer p.node.unlock()
	return p.evictions
}
