package koordinator

import (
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
	names := slices.Concat(s.evictorsInUse(), s.systemKeysInUse(), s.qosFeaturesInUse())
	if burst := s.Spec.CPUBurstStrategy.Policy; burst != "" && burst != "none" {
		names = append(names, "cpuBurstStrategy")
	}
	if len(s.Spec.HostApplications) > 0 {
		names = append(names, "hostApplications")
	}
	if len(names) == 0 {
		return nil
	}
	slices.Sort(names)
	return errors.New(strings.Join(names, ", "))
}

func (s *nodeSLO) evictorsInUse() []string {
	given := s.Spec.Threshold
	if !given.Enable {
		return nil
	}
	var names []string
	if given.CPUEvictBESatisfactionLowerPercent > 0 || given.CPUEvictThresholdPercent > 0 {
		names = append(names, "CPU eviction")
	}
	if given.CPUAllocatableEvictThresholdPercent > 0 || given.MemoryAllocatableEvictThresholdPercent > 0 {
		names = append(names, "allocatable eviction")
	}
	if given.EvictEnabledPriorityThreshold != 0 {
		names = append(names, "eviction by priority")
	}
	return names
}

func (s *nodeSLO) systemKeysInUse() []string {
	var names []string
	for key, value := range s.Spec.SystemStrategy {
		if key == "totalNetworkBandwidth" && value == "0" {
			continue // koord-manager always writes it
		}
		names = append(names, "systemStrategy."+key)
	}
	return names
}

func (s *nodeSLO) qosFeaturesInUse() []string {
	var names []string
	for class, value := range s.Spec.ResourceQOSStrategy {
		features, _ := value.(object)
		for feature, value := range features {
			if fields, _ := value.(object); fields["enable"] == true {
				names = append(names, class+"."+feature)
			}
		}
	}
	return names
}
