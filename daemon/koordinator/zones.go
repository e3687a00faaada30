package koordinator

import (
	"fmt"
	"maps"
	"slices"

	"github.com/ebbd/ebbd/daemon/kube"
)

// mergeZones keeps others' zones, fields and resources, and their spelling of an equal quantity.
func mergeZones(current, wanted []object) []object {
	return mergeByName(current, wanted, mergeZone)
}

func mergeZone(zone, want object) {
	zone["resources"] = mergeByName(objects(zone["resources"]), objects(want["resources"]), mergeResource)
}

func mergeResource(resource, want object) {
	for _, field := range []string{"capacity", "allocatable", "available"} {
		if resource[field] == nil || milli(resource[field]) != milli(want[field]) {
			resource[field] = want[field]
		}
	}
}

// mergeByName leaves current as it is.
func mergeByName(current, wanted []object, merge func(into, want object)) []object {
	merged := slices.Clone(current)
	for _, want := range wanted {
		i := slices.IndexFunc(merged, func(has object) bool { return has["name"] == want["name"] })
		if i < 0 {
			merged = append(merged, want)
			continue
		}
		merged[i] = maps.Clone(merged[i])
		merge(merged[i], want)
	}
	return merged
}

func objects(list any) []object {
	var found []object
	items, _ := list.([]any)
	for _, item := range items {
		if item, isObject := item.(object); isObject {
			found = append(found, item)
		}
	}
	return found
}

func milli(quantity any) int64 {
	value, _ := kube.Quantity(fmt.Sprint(quantity)).Milli() // an unreadable one differs, and is replaced
	return value
}
