package policy

import (
	"strconv"
	"time"
)

// BitRate is in bits a second.
type BitRate int64

// Units of it.
const (
	Kbit BitRate = 1000
	Mbit         = 1000 * Kbit
	Gbit         = 1000 * Mbit
)

// BitRateOf is an amount over elapsed time.
func BitRateOf(amount Bytes, over time.Duration) BitRate {
	return BitRate(8 * float64(amount) / max(over, time.Millisecond).Seconds())
}

func (r BitRate) String() string {
	scaled := func(unit BitRate, name string) string {
		return strconv.FormatFloat(float64(r*10/unit)/10, 'f', -1, 64) + name
	}
	switch {
	case r == Unlimited:
		return "unlimited"
	case r >= Gbit:
		return scaled(Gbit, " Gbit/s")
	case r >= Mbit:
		return scaled(Mbit, " Mbit/s")
	default:
		return scaled(Kbit, " kbit/s")
	}
}

// MarshalJSON writes Unlimited as -1.
func (r BitRate) MarshalJSON() ([]byte, error) { return marshal(r) }

// UnmarshalJSON reads -1 as Unlimited.
func (r *BitRate) UnmarshalJSON(text []byte) error { return unmarshal(text, r) }
