package cgroupfs

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// setting names one value of a cgroup.
type setting struct {
	knob   knob
	device policy.Device // empty for a file's only value
}

// value is what a setting holds: a number, which may be zero, or some CPUs.
type value struct {
	number int64
	cpus   topology.CPUSet
}

// values has an entry for each setting that is ebbd's.
type values map[setting]value

func number[T ~int64](n T) value { return value{number: int64(n)} }

// valuesOf lists the limits that are set.
func valuesOf(limits policy.Limits) values {
	if limits == (policy.Limits{}) {
		return nil
	}
	set := values{}
	if limits.Shares != 0 {
		set[setting{knob: weightKnob}] = number(limits.Shares)
	}
	if limits.Quota != 0 {
		set[setting{knob: quotaKnob}] = number(limits.Quota)
	}
	if limits.Burst != 0 {
		set[setting{knob: burstKnob}] = number(limits.Burst)
	}
	if limits.Memory != 0 {
		set[setting{knob: memoryKnob}] = number(limits.Memory)
	}
	if !limits.CPUs.IsZero() {
		set[setting{knob: cpusKnob}] = value{cpus: limits.CPUs}
	}
	return set
}

// with sets one value, in a map that may be nil.
func (v values) with(s setting, held value) values {
	if v == nil {
		v = values{}
	}
	v[s] = held
	return v
}

// limits reverses valuesOf.
func (v values) limits() policy.Limits {
	return policy.Limits{
		Shares: policy.Shares(v[setting{knob: weightKnob}].number),
		Quota:  policy.QuotaMicros(v[setting{knob: quotaKnob}].number),
		Burst:  policy.QuotaMicros(v[setting{knob: burstKnob}].number),
		Memory: policy.Bytes(v[setting{knob: memoryKnob}].number),
		CPUs:   v[setting{knob: cpusKnob}].cpus,
	}
}

// limit returns a knob's number, or Unlimited if it has none.
func (v values) limit(k knob) int64 {
	if held, has := v[setting{knob: k}]; has {
		return held.number
	}
	return policy.Unlimited
}

// MarshalText writes the knob's name, and after it the device, if any.
func (s setting) MarshalText() ([]byte, error) {
	return []byte(strings.TrimSpace(knobs[s.knob].name + " " + string(s.device))), nil
}

// UnmarshalText reverses MarshalText.
func (s *setting) UnmarshalText(text []byte) error {
	name, device, _ := strings.Cut(string(text), " ")
	index := slices.IndexFunc(knobs[:], func(spec knobSpec) bool { return spec.name == name })
	if index < 0 {
		return fmt.Errorf("no knob is called %q", name)
	}
	*s = setting{knob: knob(index), device: policy.Device(device)}
	return nil
}

// MarshalJSON writes CPUs as a string, and no limit as -1.
func (v value) MarshalJSON() ([]byte, error) {
	if !v.cpus.IsZero() {
		return json.Marshal(v.cpus)
	}
	if v.number == policy.Unlimited {
		return json.Marshal(-1)
	}
	return json.Marshal(v.number)
}

// UnmarshalJSON reverses MarshalJSON.
func (v *value) UnmarshalJSON(text []byte) (err error) {
	if text[0] == '"' {
		return json.Unmarshal(text, &v.cpus)
	}
	v.number, err = parseInt(string(text))
	return err
}
