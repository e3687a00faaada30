package koordinator

import (
	"strconv"

	"github.com/ebbd/ebbd/policy"
)

// object is a JSON object.
type object = map[string]any

func cpuQuantity(cpu policy.Millicores) string {
	if cpu%policy.OneCPU == 0 {
		return strconv.FormatInt(int64(cpu/policy.OneCPU), 10)
	}
	return cpu.String()
}

func memoryQuantity(memory policy.Bytes) string {
	return strconv.FormatInt(int64(memory>>10), 10) + "Ki"
}
