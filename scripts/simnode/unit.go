package simnode

import (
	"context"
	"fmt"
	"path"
	"slices"

	"github.com/ebbd/ebbd/policy"
)

// AddUnit starts a unit with limits of its own, of which zero is none. It is a pod with one group and no object.
func (n *Node) AddUnit(cgroup string, limits policy.Amounts) *Pod {
	p := n.newPod(PodSpec{Name: path.Base(cgroup), Unlisted: true})
	p.unit = cgroup
	n.lock()
	defer n.unlock()
	if slice := path.Dir(cgroup); n.groups[slice] == nil {
		n.makeGroup(slice)
	}
	n.pods = append(n.pods, p)
	p.group = n.create(p.Group(), kubeletValues{request: policy.OneCPU, limit: limits})
	p.container = p.group
	p.container.pid = n.newID()
	return p
}

// Systemd ends units. A stop counts as an eviction.
type Systemd struct{ node *Node }

// Systemd returns the machine's.
func (n *Node) Systemd() Systemd { return Systemd{node: n} }

// Stop leaves the unit running until its exit delay is over.
func (s Systemd) Stop(_ context.Context, unit string) error {
	return s.with(unit, func(p *Pod) {
		p.evictions++
		p.terminate()
	})
}

// Kill ends the unit at once.
func (s Systemd) Kill(_ context.Context, unit string) error { return s.with(unit, s.node.deletePod) }

func (s Systemd) with(unit string, act func(*Pod)) error {
	s.node.lock()
	defer s.node.unlock()
	index := slices.IndexFunc(s.node.pods, func(p *Pod) bool { return p.unit != "" && p.spec.Name == unit })
	if index < 0 {
		return fmt.Errorf("unit %s is not loaded", unit)
	}
	act(s.node.pods[index])
	return nil
}
