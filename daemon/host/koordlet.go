package host

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/ebbd/ebbd/daemon/config"
)

// koordletEvicts says which of the NodeSLO's thresholds a koordlet with this command line acts on.
func koordletEvicts(args []string) config.Evictors {
	return config.Evictors{
		Memory:  evictorIsOn(args, "BEMemoryEvict", "memory-evict-interval-seconds"),
		Starved: evictorIsOn(args, "BECPUEvict", "cpu-evict-interval-seconds"),
	}
}

func evictorIsOn(args []string, gate, intervalFlag string) bool {
	gates := pairsOr[string](goFlagValues(args, "feature-gates"), "=", nil)
	// The gates are alpha, and off by default.
	evicts, _ := strconv.ParseBool(cmp.Or(gates[gate], gates["AllAlpha"]))
	intervals := goFlagValues(args, intervalFlag)
	if len(intervals) == 0 {
		return evicts
	}
	seconds, _ := strconv.Atoi(intervals[len(intervals)-1]) // koordlet has checked it
	return evicts && seconds > 0
}

// goFlagValues returns each value of a flag in the syntax of Go's flag package, which cannot pass over unknown ones.
func goFlagValues(args []string, name string) []string {
	var values []string
	for i, arg := range args {
		flag, value, hasValue := strings.Cut(arg, "=")
		if flag != "-"+name && flag != "--"+name {
			continue
		}
		if !hasValue && i+1 < len(args) {
			value = args[i+1]
		}
		values = append(values, value)
	}
	return values
}
