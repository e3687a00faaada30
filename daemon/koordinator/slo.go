package koordinator

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/policy"
)

type nodeSLO struct {
	kube.Object
	Spec struct {
		Threshold struct {
			Enable                      bool
			CPUSuppressThresholdPercent *int
			CPUSuppressMinPercent       int
			CPUSuppressPolicy           string
			MemoryEvictThresholdPercent *int
			MemoryEvictLowerPercent     int

			CPUEvictBESatisfactionLowerPercent     int
			CPUEvictThresholdPercent               int
			CPUAllocatableEvictThresholdPercent    int
			MemoryAllocatableEvictThresholdPercent int
			EvictEnabledPriorityThreshold          int
		} `json:"resourceUsedThresholdWithBE"`
		CPUBurstStrategy    struct{ Policy string }
		ResourceQOSStrategy map[string]any
		SystemStrategy      map[string]any
		HostApplications    []any
	}
}

// Koordinator's defaults for what a NodeSLO leaves out.
const (
	defaultSuppressPercent = 65
	defaultEvictPercent    = 70
)

// overlay turns the NodeSLO into ebbd's own settings.
func (s *nodeSLO) overlay() config.Overlay {
	var overlay config.Overlay
	if s == nil {
		return overlay
	}
	given := s.Spec.Threshold
	if !given.Enable {
		overlay.CPU.Suppress = policy.SuppressOff
		overlay.Memory.Evict = "never"
		return overlay
	}

	overlay.CPU.Suppress = policy.SuppressCPUSet
	if given.CPUSuppressPolicy == "cfsQuota" {
		overlay.CPU.Suppress = policy.SuppressQuota
	}
	overlay.CPU.ThresholdPercent = percentOr(given.CPUSuppressThresholdPercent, defaultSuppressPercent)
	overlay.CPU.MinPercent = config.Percent(given.CPUSuppressMinPercent)
	overlay.Memory.Evict = "always"
	overlay.Memory.EvictAbovePercent = percentOr(given.MemoryEvictThresholdPercent, defaultEvictPercent)
	overlay.Memory.EvictToPercent = config.Percent(given.MemoryEvictLowerPercent)
	return overlay
}

func percentOr(given *int, otherwise int) config.OptionalPercent {
	if given == nil {
		return config.Percent(otherwise)
	}
	return config.Percent(*given)
}

// unsupported names the features in use that ebbd does not act on.
func (s *nodeSLO) unsupported() error {
	if s == nil {
		return nil
	}
	spec, given := &s.Spec, &s.Spec.Threshold
	inUse := map[string]bool{
		"CPU eviction":         given.Enable && given.CPUEvictBESatisfactionLowerPercent+given.CPUEvictThresholdPercent > 0,
		"allocatable eviction": given.Enable && given.CPUAllocatableEvictThresholdPercent+given.MemoryAllocatableEvictThresholdPercent > 0,
		"eviction by priority": given.Enable && given.EvictEnabledPriorityThreshold != 0,
		"cpuBurstStrategy":     cmp.Or(spec.CPUBurstStrategy.Policy, "none") != "none",
		"hostApplications":     len(spec.HostApplications) > 0,
	}
	for key, value := range spec.SystemStrategy {
		inUse["systemStrategy."+key] = key != "totalNetworkBandwidth" || value != "0" // koord-manager always writes that one
	}
	for class, features := range spec.ResourceQOSStrategy {
		features, _ := features.(map[string]any)
		for feature, fields := range features {
			fields, _ := fields.(map[string]any)
			inUse[class+"."+feature] = fields["enable"] == true
		}
	}
	var names []string
	for name, used := range inUse {
		if used {
			names = append(names, name)
		}
	}
	if slices.Sort(names); len(names) == 0 {
		return nil
	}
	return errors.New(strings.Join(names, ", "))
}
