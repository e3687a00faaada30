package topology

// CPU places one online CPU. Cores, sockets and L3 caches are numbered machine-wide in the order of their lowest
// CPU, as lscpu does; the kernel's own ids repeat across sockets.
type CPU struct {
	ID     int `json:"cpu"`
	Core   int `json:"core"`
	Socket int `json:"socket"`
	Node   int `json:"node"` // the kernel's NUMA id, or 0 where it gives none
	L3     int `json:"l3"`   // -1 where sysfs shows no L3 cache
}

// Machine is the layout of the online CPUs.
type Machine struct {
	CPUs     []CPU  `json:"cpus"`
	Online   CPUSet `json:"online"`
	Isolated CPUSet `json:"isolated"`
}

// Select returns the CPUs that pass the test.
func (m *Machine) Select(test func(CPU) bool) CPUSet {
	var ids []int
	for _, cpu := range m.CPUs {
		if test(cpu) {
			ids = append(ids, cpu.ID)
		}
	}
	return NewCPUSet(ids...)
}

// Cores groups the CPUs by core, indexed by the core's number.
func (m *Machine) Cores() [][]CPU {
	var cores [][]CPU
	for _, cpu := range m.CPUs {
		for len(cores) <= cpu.Core {
			cores = append(cores, nil)
		}
		cores[cpu.Core] = append(cores[cpu.Core], cpu)
	}
	return cores
}
