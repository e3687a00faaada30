package config

import (
	"fmt"
	"strconv"

	"github.com/BurntSushi/toml"

	"github.com/ebbd/ebbd/policy"
)

// Overlay holds the settings that a control plane may lay over the files. A field at its zero value sets nothing.
type Overlay struct {
	CPU struct {
		Suppress         policy.Suppression `toml:"suppress,omitempty"`
		ThresholdPercent OptionalPercent    `toml:"threshold_percent,omitempty"`
		MinPercent       OptionalPercent    `toml:"min_percent,omitempty"`
		Burst            bool               `toml:"burst,omitempty"`
		BurstPercent     int                `toml:"burst_percent,omitzero"`
	} `toml:"cpu,omitempty"`
	Starvation struct {
		BelowPercent int             `toml:"below_percent,omitzero"`
		ToPercent    int             `toml:"to_percent,omitzero"`
		BusyPercent  OptionalPercent `toml:"busy_percent,omitempty"`
		Window       Duration        `toml:"window,omitzero"`
		Against      string          `toml:"against,omitempty"`
		Evict        string          `toml:"evict,omitempty"`
	} `toml:"starvation,omitempty"`
	Batch struct {
		Cgroups []string `toml:"cgroups,omitempty"`
	} `toml:"batch,omitempty"`
	Memory struct {
		Evict             string          `toml:"evict,omitempty"`
		EvictAbovePercent OptionalPercent `toml:"evict_above_percent,omitempty"`
		EvictToPercent    OptionalPercent `toml:"evict_to_percent,omitempty"`
	} `toml:"memory,omitempty"`
}

// WithOverlay is With for an overlay.
func (c *Config) WithOverlay(origin string, overlay Overlay) (*Config, error) {
	return c.With(origin, overlay.TOML())
}

// Evictors says which of koordlet's evictors are on.
type Evictors struct {
	Memory  bool `json:"evicts"`
	Starved bool `json:"evicts_starved,omitzero"`
}

// Only leaves out what would start the other evictors. What turns one off stays.
func (o Overlay) Only(evictors Evictors) Overlay {
	if !evictors.Memory && o.Memory.Evict != "never" {
		o.Memory = Overlay{}.Memory
	}
	if !evictors.Starved && o.Starvation.Evict != "never" {
		o.Starvation = Overlay{}.Starvation
	}
	return o
}

// TOML gives the keys that the overlay sets, in the form of a configuration file.
func (o Overlay) TOML() string {
	text, _ := toml.Marshal(o) // strings and integers cannot fail
	return string(text)
}

// ParseOverlay reverses TOML. It leaves the ranges for WithOverlay to check.
func ParseOverlay(text string) (Overlay, error) {
	var overlay Overlay
	meta, err := toml.Decode(text, &overlay)
	if err != nil {
		return Overlay{}, err
	}
	if unknown := meta.Undecoded(); len(unknown) > 0 {
		return Overlay{}, fmt.Errorf("an overlay cannot set %q", unknown[0].String())
	}
	return overlay, nil
}

// OptionalPercent tells 0% from absent, which is its zero value.
type OptionalPercent struct {
	value int
	isSet bool
}

// Percent returns an OptionalPercent that is set.
func Percent(value int) OptionalPercent { return OptionalPercent{value: value, isSet: true} }

// MarshalTOML writes an integer.
func (p OptionalPercent) MarshalTOML() ([]byte, error) { return []byte(strconv.Itoa(p.value)), nil }

// UnmarshalTOML reads an integer.
func (p *OptionalPercent) UnmarshalTOML(value any) error {
	number, isInteger := value.(int64)
	if !isInteger {
		return fmt.Errorf("%#v is not an integer", value)
	}
	*p = Percent(int(number))
	return nil
}
