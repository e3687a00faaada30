// Package bpf holds what the BPF programs share: pods.h, and the daemon's side of it.
package bpf

import "github.com/cilium/ebpf"

// IDs is a set of cgroup ids.
type IDs map[uint64]bool

// Units keeps one program's map of batch units up to date.
type Units struct {
	Map   *ebpf.Map
	Count *ebpf.Variable

	held IDs
}

// Set writes the difference. It keeps the set, which the caller must not change.
func (u *Units) Set(ids IDs) {
	for id := range u.held {
		if !ids[id] {
			_ = u.Map.Delete(id) // it may never have fitted
		}
	}
	for id := range ids {
		if !u.held[id] {
			_ = u.Map.Put(id, uint8(1)) // past the map's size, a unit counts as the host
		}
	}
	u.held = ids
	_ = u.Count.Set(uint32(len(ids))) // fails only for a wrong size
}
