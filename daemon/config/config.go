// Package config reads ebbd's settings, and knows where each value came from.
package config

import (
	"fmt"
	"time"

	"github.com/ebbd/ebbd/policy"
)

// DefaultPath is the main file. The files in conf.d beside it apply after it.
const DefaultPath = "/etc/ebbd/ebbd.toml"

// Config is a checked set of settings. packaging/ebbd.toml explains each key.
type Config struct {
	Mode string `toml:"mode" oneof:"enforce observe"`
	CPU  struct {
		Suppress         policy.Suppression `toml:"suppress" oneof:"adaptive cpuset quota off"`
		ThresholdPercent int                `toml:"threshold_percent" range:"0 100"`
		MinPercent       int                `toml:"min_percent" range:"0 100"`
		FloorMillicores  int                `toml:"floor_millicores" range:"100 1000000"`
		Idle             string             `toml:"idle" oneof:"auto always never"`
		ToleratedWait    Duration           `toml:"tolerated_wait" range:"100us 100ms"`
		BPF              bool               `toml:"bpf"`
		Burst            bool               `toml:"burst"`
		BurstPercent     int                `toml:"burst_percent" range:"1 100"`
	} `toml:"cpu"`
	Starvation struct {
		BelowPercent int      `toml:"below_percent" range:"0 60"`
		ToPercent    int      `toml:"to_percent" range:"1 99"`
		BusyPercent  int      `toml:"busy_percent" range:"0 100"`
		Window       Duration `toml:"window" range:"1s 1h"`
		Against      string   `toml:"against" oneof:"supply allocatable"`
		Evict        string   `toml:"evict" oneof:"auto always never"`
	} `toml:"starvation"`
	Memory struct {
		Protect           bool     `toml:"protect"`
		ReservePercent    int      `toml:"reserve_percent" range:"1 50"`
		Evict             string   `toml:"evict" oneof:"auto always never"`
		EvictionGrace     Duration `toml:"eviction_grace" range:"1s 1m"`
		EvictAbovePercent int      `toml:"evict_above_percent" range:"0 100"`
		EvictToPercent    int      `toml:"evict_to_percent" range:"0 100"`
	} `toml:"memory"`
	Disk struct {
		Protect       bool     `toml:"protect"`
		ToleratedWait Duration `toml:"tolerated_wait" range:"100us 1s"`
	} `toml:"disk"`
	Network struct {
		Protect   bool      `toml:"protect"`
		Bandwidth Bandwidth `toml:"bandwidth"`
		Devices   []string  `toml:"devices" form:"device"`
	} `toml:"network"`
	Report struct {
		Topology      bool `toml:"topology"`
		BatchCapacity bool `toml:"batch_capacity"`
		Condition     bool `toml:"condition"`
		Advice        bool `toml:"advice"`
	} `toml:"report"`
	Capacity struct {
		CPUPercent    int      `toml:"cpu_percent" range:"1 100"`
		MemoryPercent int      `toml:"memory_percent" range:"1 100"`
		Window        Duration `toml:"window" range:"10s 24h"`
	} `toml:"capacity"`
	Batch       Batch `toml:"batch"`
	Koordinator struct {
		Enable bool `toml:"enable"`
	} `toml:"koordinator"`
	Kubernetes Kubernetes `toml:"kubernetes"`
	Node       struct {
		PodsCgroup string `toml:"pods_cgroup"`
		KubeletDir string `toml:"kubelet_dir" form:"path"`
		LogDir     string `toml:"log_dir" form:"path"`
	} `toml:"node"`
	Metrics struct {
		Address string `toml:"address" form:"address"`
	} `toml:"metrics"`

	origins map[string]string // by key
}

// Batch says which units are batch, and adds ways to mark a batch pod to Koordinator's.
type Batch struct {
	Slice              bool     `toml:"slice"`
	Units              []string `toml:"units" form:"unit"`
	Cgroups            []string `toml:"cgroups" form:"cgroup"`
	Labels             []string `toml:"labels" form:"marker"`
	Annotations        []string `toml:"annotations" form:"marker"`
	MillicoreResources []string `toml:"millicore_resources" form:"resource"`
	CoreResources      []string `toml:"core_resources" form:"resource"`
	MemoryResources    []string `toml:"memory_resources" form:"resource"`
}

// Kubernetes overrides what is otherwise found from the running kubelet.
type Kubernetes struct {
	Kubeconfig         string `toml:"kubeconfig" form:"path none"`
	NodeName           string `toml:"node_name"`
	PodSource          string `toml:"pod_source" oneof:"auto kubelet api"`
	KubeletURL         string `toml:"kubelet_url" form:"url"`
	KubeletCertificate string `toml:"kubelet_certificate" form:"path"`
}

// Default returns the settings that an empty file gives.
func Default() *Config {
	c := &Config{Mode: "enforce", origins: map[string]string{}}
	c.CPU.Suppress = policy.SuppressAdaptive
	c.CPU.ThresholdPercent = 65
	c.CPU.FloorMillicores = 250
	c.CPU.Idle = "auto"
	c.CPU.ToleratedWait = Duration(5 * time.Millisecond)
	c.CPU.BPF = true
	c.CPU.BurstPercent = policy.MostBurstPercent
	c.Starvation.BelowPercent = 25
	c.Starvation.ToPercent = 50
	c.Starvation.BusyPercent = 90
	c.Starvation.Window = Duration(3 * time.Minute)
	c.Starvation.Against = "supply"
	c.Starvation.Evict = "auto"
	c.Memory.Protect = true
	c.Memory.ReservePercent = 10
	c.Memory.Evict = "auto"
	c.Memory.EvictionGrace = Duration(2 * time.Second)
	c.Disk.Protect = true
	c.Disk.ToleratedWait = Duration(5 * time.Millisecond)
	c.Network.Protect = true
	c.Report.Advice = true
	c.Capacity.CPUPercent = 60
	c.Capacity.MemoryPercent = 65
	c.Capacity.Window = Duration(5 * time.Minute)
	c.Batch.Slice = true
	c.Kubernetes.PodSource = "auto"
	c.Node.LogDir = "/var/log"
	return c
}

// Reports says whether ebbd puts anything on the Node.
func (c *Config) Reports() bool {
	return c.Report.Topology || c.Report.BatchCapacity || c.Report.Condition
}

// ProtectsNetwork says whether batch's traffic is to be measured and limited, which only BPF can do.
func (c *Config) ProtectsNetwork() bool { return c.Network.Protect && c.CPU.BPF }

// NamesKubelet reports whether a setting makes sense only on a Kubernetes node.
func (c *Config) NamesKubelet() bool {
	return c.Reports() || c.Koordinator.Enable || c.Node.PodsCgroup != "" || c.Kubernetes.KubeletURL != ""
}

// CPUSettings is policy's view of [cpu].
func (c *Config) CPUSettings() policy.CPUSettings {
	return policy.CPUSettings{
		Suppress:         c.CPU.Suppress,
		ThresholdPercent: c.CPU.ThresholdPercent,
		MinPercent:       c.CPU.MinPercent,
		Floor:            policy.Millicores(c.CPU.FloorMillicores),
		Idle:             c.CPU.Idle,
		ToleratedWait:    time.Duration(c.CPU.ToleratedWait),
	}
}

// Burst is what holds for a service that does not ask for itself.
func (c *Config) Burst() policy.BurstAsk {
	return policy.BurstAsk{On: c.CPU.Burst, Percent: c.CPU.BurstPercent}
}

// StarvationSettings is policy's view of [starvation].
func (c *Config) StarvationSettings() policy.StarvationSettings {
	return policy.StarvationSettings{
		BelowPercent: c.Starvation.BelowPercent,
		ToPercent:    c.Starvation.ToPercent,
		BusyPercent:  c.Starvation.BusyPercent,
		Window:       time.Duration(c.Starvation.Window),
	}
}

// MemorySettings is policy's view of [memory].
func (c *Config) MemorySettings() policy.MemorySettings {
	settings := policy.MemorySettings{
		Protect:           c.Memory.Protect,
		ReservePercent:    c.Memory.ReservePercent,
		EvictAbovePercent: c.Memory.EvictAbovePercent,
		EvictToPercent:    c.Memory.EvictToPercent,
	}
	if settings.EvictToPercent == 0 {
		settings.EvictToPercent = settings.EvictAbovePercent - 2 // Koordinator's default
	}
	return settings
}

// Duration insists on a unit, because a bare 5 would be five nanoseconds.
type Duration time.Duration

// UnmarshalText reads Go's form, such as "1m30s".
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf(`%q is not a duration with a unit, such as "500us", "5ms", "30s" or "2m"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// MarshalText writes Go's form.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }
