package host

import (
	"cmp"
	"strconv"
	"strings"
)

// koordletEvicts says whether a koordlet with this command line acts on the NodeSLO's memory thresholds.
func koordletEvicts(args []string) bool {
	gates := pairsOr[string](goFlagValues(args, "feature-gates"), "=", nil)
	// The gate is alpha, and off by default.
	evicts, _ := strconv.ParseBool(cmp.Or(gates["BEMemoryEvict"], gates["AllAlpha"]))
	intervals := goFlagValues(args, "memory-evict-interval-seconds")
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
