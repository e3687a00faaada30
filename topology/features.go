package topology

import (
	"fmt"
	"path/filepath"
	"strconv"
	"strings"
)

// Features are what the processors have turned on. One that sysfs does not show counts as off.
type Features struct {
	SMT    bool
	Turbo  bool
	L3Mask string // the cache ways that resctrl can hand out, in hexadecimal
}

// ReadFeatures reads them from a sysfs mount.
func ReadFeatures(sysfs string) Features {
	return Features{
		SMT:    readWord(filepath.Join(sysfs, "devices/system/cpu/smt/active")) == "1",
		Turbo:  readWord(filepath.Join(sysfs, "devices/system/cpu/intel_pstate/no_turbo")) == "0",
		L3Mask: readWord(filepath.Join(sysfs, "fs/resctrl/info/L3/cbm_mask")),
	}
}

// ReadNodeMemoryBytes reads the size of a NUMA node. A kernel without NUMA does not know it.
func ReadNodeMemoryBytes(sysfs string, node int) (size int64, known bool) {
	meminfo := readWord(filepath.Join(sysfs, "devices/system/node", "node"+strconv.Itoa(node), "meminfo"))
	_, line, _ := strings.Cut(meminfo, "MemTotal:")
	_, err := fmt.Sscan(line, &size)
	return size << 10, err == nil
}
