// Package bpf holds what the BPF programs share: pods.h, and the daemon's side of it.
package bpf

import "github.com/cilium/ebpf"

// IDs is a set of cgroup ids.
type IDs map[uint64]bool

// Units keeps one program's map of batch units up to date. Past the map's size, a unit counts as the host.
type Units struct {
	ids   Set[uint64]
	count *ebpf.Variable
}

// NewUnits takes what pods.h declares.
func NewUnits(ids *ebpf.Map, count *ebpf.Variable) Units {
	return Units{ids: Set[uint64]{Map: ids}, count: count}
}

// Set keeps the ids, which the caller must not change.
func (u *Units) Set(ids IDs) {
	u.ids.Replace(ids)
	_ = u.count.Set(uint32(len(ids))) // fails only for a wrong size
}
