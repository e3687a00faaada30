package bpf

import "github.com/cilium/ebpf"

// Set is a hash map of which only the keys matter.
type Set[K comparable] struct {
	Map *ebpf.Map

	held map[K]bool
}

// Replace writes the difference. It keeps the keys, which the caller must not change.
func (s *Set[K]) Replace(keys map[K]bool) {
	for key := range s.held {
		if !keys[key] {
			_ = s.Map.Delete(key) // it may never have fitted
		}
	}
	for key := range keys {
		if !s.held[key] {
			_ = s.Map.Put(key, uint8(1)) // keys past the map's size are left out
		}
	}
	s.held = keys
}
