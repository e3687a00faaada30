package simnode

import (
	"path"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// tier is a pod's QoS class, as it is spelt in the name of its parent group.
type tier string

const (
	guaranteed tier = ""
	burstable  tier = "burstable"
	bestEffort tier = "besteffort"
)

// kubeletValues are what kubelet gives a group. A limit of zero is none.
type kubeletValues struct {
	request policy.Millicores
	limit   policy.Amounts
}

// PodsRoot is the group that holds every pod.
func (n *Node) PodsRoot() Group { return n.tierGroup(guaranteed) }

// Burstable is the Burstable root.
func (n *Node) Burstable() Group { return n.tierGroup(burstable) }

// BestEffort is the BestEffort root.
func (n *Node) BestEffort() Group { return n.tierGroup(bestEffort) }

// SystemSlice holds the host's services.
func (n *Node) SystemSlice() Group { return Group{node: n, path: n.system.path} }

// Root is the machine's root cgroup.
func (n *Node) Root() Group { return Group{node: n, path: "/"} }

func (n *Node) tierGroup(t tier) Group {
	root := n.Root().child("kubepods")
	if t == guaranteed {
		return root
	}
	return root.child(string(t))
}

// child names a group of kubelet's. A slice repeats its parent's name, with a dash between them.
func (g Group) child(name string) Group {
	if g.node.options.Systemd {
		name = strings.ReplaceAll(name, "-", "_") + ".slice"
		if g.path != "/" {
			name = strings.TrimSuffix(path.Base(g.path), ".slice") + "-" + name
		}
	}
	return Group{node: g.node, path: path.Join(g.path, name)}
}

func (g Group) container(id string) Group {
	if g.node.options.Systemd {
		id = "cri-containerd-" + id + ".scope"
	}
	return Group{node: g.node, path: path.Join(g.path, id)}
}

// MakeTree makes the pods root and the two below it, unless they are there.
func (n *Node) MakeTree() {
	n.lock()
	defer n.unlock()
	if n.groups[n.PodsRoot().path] != nil {
		return
	}
	allCPUs := policy.Millicores(n.options.CPUs) * policy.OneCPU
	n.create(n.PodsRoot(), kubeletValues{request: allCPUs, limit: policy.Amounts{Memory: n.options.PodsLimit}})
	n.create(n.Burstable(), kubeletValues{})
	n.create(n.BestEffort(), kubeletValues{})
}

// RemoveTree deletes every pod, and then kubelet's groups.
func (n *Node) RemoveTree() {
	n.lock()
	defer n.unlock()
	for len(n.pods) > 0 {
		n.deletePod(n.pods[0])
	}
	if root := n.groups[n.PodsRoot().path]; root != nil {
		n.removeGroup(root)
	}
	n.findAboveHigh()
}

// ResetByKubelet writes kubelet's values to every group again, as systemd does when it reloads. Cpusets stay.
func (n *Node) ResetByKubelet() {
	n.lock()
	defer n.unlock()
	if root := n.groups[n.PodsRoot().path]; root != nil {
		root.walk(n.writeKubeletValues)
	}
}

func (n *Node) create(at Group, values kubeletValues) *cgroup {
	g := n.makeGroup(at.path)
	g.kubelet = values
	n.writeKubeletValues(g)
	return g
}

// writeKubeletValues passes over what the kernel refuses, as systemd does.
func (n *Node) writeKubeletValues(g *cgroup) {
	quota := int64(policy.Unlimited)
	if cpu := g.kubelet.limit.CPU; cpu > 0 {
		quota = int64(cpu.Quota())
	}
	memory := int64(policy.Unlimited)
	if g.kubelet.limit.Memory > 0 {
		memory = int64(g.kubelet.limit.Memory)
	}
	if n.options.V2 && n.options.Systemd {
		_ = n.write(g, "cpu.idle", "0")
	}
	n.writeKubeletWeight(g)
	if !n.options.V2 {
		_ = n.write(g, "cpu.cfs_period_us", decimal(int64(policy.QuotaPeriodMicros)))
		_ = n.write(g, "cpu.cfs_quota_us", n.limitText(quota))
		_ = n.write(g, "memory.limit_in_bytes", n.limitText(memory))
		return
	}
	_ = n.write(g, "cpu.max", n.limitText(quota)+" "+decimal(int64(policy.QuotaPeriodMicros)))
	_ = n.write(g, "io.weight", decimal(int64(defaultWeight)))
	_ = n.write(g, "memory.high", "max")
	_ = n.write(g, "memory.max", n.limitText(memory))
}

func (n *Node) writeKubeletWeight(g *cgroup) {
	file := "cpu.shares"
	if n.options.V2 {
		file = "cpu.weight"
	}
	_ = n.write(g, file, decimal(n.weightOf(g.kubelet.request.Shares()))) // refused while the group is idle
}

// reweighBurstable gives the Burstable root the sum of its pods' requests.
func (n *Node) reweighBurstable() {
	root := n.groups[n.Burstable().path]
	root.kubelet.request = 0
	for _, pod := range root.children {
		root.kubelet.request += pod.kubelet.request
	}
	n.writeKubeletWeight(root)
}
