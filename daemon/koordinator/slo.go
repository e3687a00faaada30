package koordinator

import (
	"errors"
	"slices"
	"strings"
	"time"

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

			CPUEvictBESatisfactionLowerPercent int
			CPUEvictBESatisfactionUpperPercent int
			CPUEvictBEUsageThresholdPercent    *int
			CPUEvictTimeWindowSeconds          int
			CPUEvictPolicy                     string

			CPUEvictThresholdPercent               int
			CPUAllocatableEvictThresholdPercent    int
			MemoryAllocatableEvictThresholdPercent int
			EvictEnabledPriorityThreshold          int
		} `json:"resourceUsedThresholdWithBE"`
		CPUBurstStrategy    kube.KoordinatorBurst
		ResourceQOSStrategy map[string]any
		SystemStrategy      map[string]any
		HostApplications    []application
	}
}

// Koordinator's defaults for what a NodeSLO leaves out.
const (
	defaultSuppressPercent = 65
	defaultEvictPercent    = 70
	defaultBusyPercent     = 90
)

// overlay turns the NodeSLO into ebbd's own settings.
func (s *nodeSLO) overlay() config.Overlay {
	var overlay config.Overlay
	if s == nil {
		return overlay
	}
	burst, _ := s.Spec.CPUBurstStrategy.Ask() // unsupported names a bad one
	overlay.CPU.Burst = burst.On
	overlay.CPU.BurstPercent = burst.Percent
	for _, app := range s.Spec.HostApplications {
		if app.QoS == "BE" {
			overlay.Batch.Cgroups = append(overlay.Batch.Cgroups, app.cgroup())
		}
	}

	given := s.Spec.Threshold
	if !given.Enable {
		overlay.Starvation.Evict = "never"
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
	s.addStarvation(&overlay)
	return overlay
}

// addStarvation passes over thresholds that are out of range, as koordlet does.
func (s *nodeSLO) addStarvation(overlay *config.Overlay) {
	given, starvation := s.Spec.Threshold, &overlay.Starvation
	lower, upper := given.CPUEvictBESatisfactionLowerPercent, given.CPUEvictBESatisfactionUpperPercent
	if lower < 1 || lower > 60 || upper < lower || upper > 99 {
		starvation.Evict = "never"
		return
	}
	starvation.Evict = "always"
	starvation.BelowPercent = lower
	starvation.ToPercent = upper
	starvation.BusyPercent = percentOr(given.CPUEvictBEUsageThresholdPercent, defaultBusyPercent)
	starvation.Window = config.Duration(time.Duration(min(max(given.CPUEvictTimeWindowSeconds, 1), 3600)) * time.Second)
	starvation.Against = "supply"
	if given.CPUEvictPolicy == "evictByAllocatable" {
		starvation.Against = "allocatable"
	}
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
	if _, err := s.Spec.CPUBurstStrategy.Ask(); err != nil {
		names = append(names, "cpuBurstStrategy, where "+err.Error())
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
	if given.CPUEvictThresholdPercent > 0 {
		names = append(names, "CPU eviction by the node's use")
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
