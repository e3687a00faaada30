package policy

import (
	"cmp"
	"slices"

	"github.com/ebbd/ebbd/topology"
)

// Picker chooses batch's CPUs. It ranks the cores once and always takes from the front, so a choice is packed by
// NUMA node and L3 cache, and growing or shrinking moves no CPU that can stay.
type Picker struct {
	Online     topology.CPUSet
	Eligible   topology.CPUSet // where batch may run
	LastResort topology.CPUSet // where it runs if no CPU is eligible; empty for anywhere
	// NoPlacement is for a host without pods. Units cannot be confined to cores.
	NoPlacement bool
	cores       [][]topology.CPU
}

// NewPicker ranks the cores that have a CPU which is online, not isolated and not forbidden.
func NewPicker(machine *topology.Machine, forbidden topology.CPUSet) *Picker {
	picker := &Picker{Online: machine.Online, Eligible: machine.Online.Minus(machine.Isolated).Minus(forbidden)}
	shared := map[int]int{} // 1 for a core with a thread that belongs to someone else
	for id, threads := range machine.Cores() {
		usable := slices.DeleteFunc(slices.Clone(threads), func(cpu topology.CPU) bool { return !picker.Eligible.Has(cpu.ID) })
		if len(usable) < len(threads) {
			shared[id] = 1
		}
		if len(usable) > 0 {
			picker.cores = append(picker.cores, usable)
		}
	}
	// Highest numbers first: kubelet hands out exclusive CPUs from the lowest, and interrupts gather there.
	slices.SortFunc(picker.cores, func(first, second []topology.CPU) int {
		a, b := first[0], second[0]
		return cmp.Or(shared[a.Core]-shared[b.Core], b.Node-a.Node, b.Socket-a.Socket, b.L3-a.L3, b.Core-a.Core)
	})
	return picker
}

// Pick returns whole cores with at most count CPUs, but at least one core.
func (p *Picker) Pick(count int) topology.CPUSet {
	var ids []int
	for _, threads := range p.cores {
		if len(ids) > 0 && len(ids)+len(threads) > count {
			break
		}
		for _, cpu := range threads {
			ids = append(ids, cpu.ID)
		}
	}
	return topology.NewCPUSet(ids...)
}

// wholeCores rounds a size down to what Pick would return.
func (p *Picker) wholeCores(size Millicores) Millicores {
	return MillicoresOf(p.Pick(int(size / OneCPU)))
}

// capacity is the CPU time of the eligible CPUs.
func (p *Picker) capacity() Millicores { return MillicoresOf(p.Eligible) }

// MillicoresOf is the CPU time that whole CPUs give.
func MillicoresOf(cpus topology.CPUSet) Millicores { return Millicores(cpus.Len()) * OneCPU }

// confine returns the CPUs for batch, or none where that would be every CPU.
func (p *Picker) confine(size Millicores) topology.CPUSet {
	cpus := cmp.Or(p.Eligible, p.LastResort)
	if !p.Eligible.IsZero() && size < p.capacity() {
		cpus = p.Pick(int(size / OneCPU))
	}
	if cpus == p.Online {
		return topology.CPUSet{}
	}
	return cpus
}
