package policy

import (
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// Unlimited is larger than any limit, so that min picks the tighter of two. In JSON it is -1.
const Unlimited = math.MaxInt64

type (
	// Millicores is CPU time per time, in thousandths of a CPU.
	Millicores int64
	// Bytes is an amount of memory.
	Bytes int64
	// QuotaMicros is CPU time in microseconds per QuotaPeriodMicros.
	QuotaMicros int64
	// Shares is a CPU weight on the cgroup v1 scale, where one CPU is 1024.
	Shares int64
)

// Units, and the kernel's bounds.
const (
	OneCPU Millicores = 1000
	MiB    Bytes      = 1 << 20
	GiB    Bytes      = 1 << 30

	QuotaPeriodMicros             = 100_000
	MinQuota          QuotaMicros = 1000
	SystemdQuotaStep  QuotaMicros = 1000 // under systemd, runc rounds a quota up to a multiple of this
	MinShares         Shares      = 2
	MaxShares         Shares      = 262144

	// A million CPUs. Anything above is no limit, and would overflow the kernel's arithmetic.
	maxMillicores Millicores = 1e9
)

// Amounts is some CPU and some memory. In a pod's spec, zero means that none was given.
type Amounts struct {
	CPU    Millicores `json:"millicores"`
	Memory Bytes      `json:"memory_bytes"`
}

// Plus adds, and saturates at Unlimited.
func (a Amounts) Plus(b Amounts) Amounts {
	return Amounts{CPU: add(a.CPU, b.CPU), Memory: add(a.Memory, b.Memory)}
}

// Minus subtracts, and stops at zero.
func (a Amounts) Minus(b Amounts) Amounts {
	return Amounts{CPU: max(0, a.CPU-b.CPU), Memory: max(0, a.Memory-b.Memory)}
}

// DividedBy gives one of count equal parts.
func (a Amounts) DividedBy(count int) Amounts {
	return Amounts{CPU: a.CPU / Millicores(count), Memory: a.Memory / Bytes(count)}
}

// Max takes the larger of each.
func (a Amounts) Max(b Amounts) Amounts {
	return Amounts{CPU: max(a.CPU, b.CPU), Memory: max(a.Memory, b.Memory)}
}

// Min takes the smaller of each.
func (a Amounts) Min(b Amounts) Amounts {
	return Amounts{CPU: min(a.CPU, b.CPU), Memory: min(a.Memory, b.Memory)}
}

// Covers reports whether there is at least as much of each.
func (a Amounts) Covers(b Amounts) bool { return a.CPU >= b.CPU && a.Memory >= b.Memory }

func (a Amounts) String() string { return fmt.Sprintf("%v and %v", a.CPU, a.Memory) }

func add[T ~int64](a, b T) T {
	if a > Unlimited-b {
		return Unlimited
	}
	return a + b
}

func distance[T ~int64](a, b T) T { return max(a, b) - min(a, b) }

// RateOf is CPU time over elapsed time.
func RateOf(used, over time.Duration) Millicores {
	return Millicores(used * time.Duration(OneCPU) / max(over, time.Millisecond))
}

// Over is the CPU time that this rate comes to.
func (m Millicores) Over(elapsed time.Duration) time.Duration {
	return elapsed * time.Duration(m) / time.Duration(OneCPU)
}

// Quota converts a CPU limit as kubelet and Koordinator do.
func (m Millicores) Quota() QuotaMicros {
	if m > maxMillicores {
		return Unlimited
	}
	return max(MinQuota, QuotaMicros(m)*QuotaPeriodMicros/1000)
}

// Shares converts a CPU request as kubelet and Koordinator do.
func (m Millicores) Shares() Shares {
	return min(max(MinShares, Shares(min(m, maxMillicores))*1024/1000), MaxShares)
}

// Millicores is the CPU limit that the quota stands for.
func (q QuotaMicros) Millicores() Millicores {
	if q == Unlimited {
		return Unlimited
	}
	return Millicores(q * 1000 / QuotaPeriodMicros)
}

func (m Millicores) String() string {
	if m == Unlimited {
		return "unlimited"
	}
	return strconv.FormatInt(int64(m), 10) + "m"
}

func (q QuotaMicros) String() string { return q.Millicores().String() }

func (b Bytes) String() string {
	scaled := func(unit Bytes, name string) string {
		return strings.TrimSuffix(strconv.FormatFloat(float64(b)/float64(unit), 'f', 1, 64), ".0") + name
	}
	switch size := max(b, -b); {
	case b == Unlimited:
		return "unlimited"
	case size >= GiB:
		return scaled(GiB, "Gi")
	case size >= MiB:
		return scaled(MiB, "Mi")
	case size >= 1<<10:
		return scaled(1<<10, "Ki")
	default:
		return strconv.FormatInt(int64(b), 10) + "B"
	}
}

// MarshalJSON writes Unlimited as -1, which tools that hold numbers as floats can read.
func (m Millicores) MarshalJSON() ([]byte, error) { return marshal(m) }

// MarshalJSON writes Unlimited as -1.
func (b Bytes) MarshalJSON() ([]byte, error) { return marshal(b) }

// MarshalJSON writes Unlimited as -1.
func (q QuotaMicros) MarshalJSON() ([]byte, error) { return marshal(q) }

// UnmarshalJSON reads -1 as Unlimited.
func (m *Millicores) UnmarshalJSON(text []byte) error { return unmarshal(text, m) }

// UnmarshalJSON reads -1 as Unlimited.
func (b *Bytes) UnmarshalJSON(text []byte) error { return unmarshal(text, b) }

// UnmarshalJSON reads -1 as Unlimited.
func (q *QuotaMicros) UnmarshalJSON(text []byte) error { return unmarshal(text, q) }

func marshal[T ~int64](value T) ([]byte, error) {
	if value == Unlimited {
		value = -1
	}
	return strconv.AppendInt(nil, int64(value), 10), nil
}

func unmarshal[T ~int64](text []byte, into *T) error {
	value, err := strconv.ParseInt(string(text), 10, 64)
	*into = T(value)
	if value == -1 {
		*into = Unlimited
	}
	return err
}
