package config

import (
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// Bandwidth insists on bits by name, because "100M" and "100MB" are meant as often one way as the other. Zero is none.
type Bandwidth policy.BitRate

const (
	leastBandwidth = 10 * policy.Mbit
	mostBandwidth  = 10_000 * policy.Gbit
)

// In the short forms the b must be small: "MBps" is bytes.
var bandwidthForm = regexp.MustCompile(`^\s*(\d+(?:\.\d+)?)\s*([MmGg])(?:(?i:bits?(?:/s)?)|bps|b/s)\s*$`)

// UnmarshalText reads forms such as "500Mbit", "10 Gbit/s" and "12.5Gbps".
func (b *Bandwidth) UnmarshalText(text []byte) error {
	if len(text) == 0 {
		*b = 0
		return nil
	}
	parts := bandwidthForm.FindStringSubmatch(string(text))
	if parts == nil {
		return fmt.Errorf(`%q is not a rate in bits a second, such as "500Mbit" or "12.5Gbit"`, text)
	}
	unit := policy.Mbit
	if strings.EqualFold(parts[2], "G") {
		unit = policy.Gbit
	}
	number, _ := strconv.ParseFloat(parts[1], 64) // one that is too long is infinite
	bits := math.Round(number * float64(unit))
	if bits < float64(leastBandwidth) || bits > float64(mostBandwidth) {
		return fmt.Errorf("%q is out of range: it must be from %v to %v", text, leastBandwidth, mostBandwidth)
	}
	*b = Bandwidth(bits)
	return nil
}

// MarshalText loses nothing.
func (b Bandwidth) MarshalText() ([]byte, error) {
	if b == 0 {
		return nil, nil
	}
	return []byte(strconv.FormatFloat(float64(b)/float64(policy.Mbit), 'f', -1, 64) + "Mbit"), nil
}
