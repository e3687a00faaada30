// Package topology reads the machine's CPU layout from sysfs and does arithmetic on sets of CPUs.
package topology

import (
	"fmt"
	"iter"
	"math/bits"
	"strconv"
	"strings"
)

// MaxCPUs is the kernel's largest NR_CPUS. It also bounds what a pod's annotation can make us allocate.
const MaxCPUs = 8192

// CPUSet is an immutable set of CPU ids. Sets compare with ==, and the zero value is empty.
type CPUSet struct {
	bitmap string // no trailing zero bytes, so that equal sets are equal strings
}

// NewCPUSet returns the set of the given ids, which must lie in [0, MaxCPUs).
func NewCPUSet(ids ...int) CPUSet {
	var bitmap [MaxCPUs / 8]byte
	size := 0
	for _, id := range ids {
		bitmap[id/8] |= 1 << (id % 8)
		size = max(size, id/8+1)
	}
	return fromBitmap(bitmap[:size])
}

func fromBitmap(bitmap []byte) CPUSet {
	return CPUSet{bitmap: strings.TrimRight(string(bitmap), "\x00")}
}

// ParseCPUSet reads the kernel's list form, such as "0-3,8".
func ParseCPUSet(list string) (CPUSet, error) {
	var bitmap [MaxCPUs / 8]byte
	list = trim(list)
	if list == "" {
		return CPUSet{}, nil
	}
	named := 0
	for part := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(part, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseUint(strings.TrimSpace(from), 10, 16)
		last, lastErr := strconv.ParseUint(strings.TrimSpace(to), 10, 16)
		if firstErr != nil || lastErr != nil || first > last || last >= MaxCPUs {
			return CPUSet{}, fmt.Errorf("CPU list: %.20q is not an id or a rising range below %d", part, MaxCPUs)
		}
		named += int(last-first) + 1
		if named > 4*MaxCPUs {
			return CPUSet{}, fmt.Errorf("CPU list: names more than %d CPUs", 4*MaxCPUs)
		}
		for id := first; id <= last; id++ {
			bitmap[id/8] |= 1 << (id % 8)
		}
	}
	return fromBitmap(bitmap[:]), nil
}

// parseMask reads the kernel's hexadecimal form, such as "00000000,0000000f".
func parseMask(mask string) (CPUSet, error) {
	digits := strings.ReplaceAll(trim(mask), ",", "")
	bitmap := make([]byte, (len(digits)+1)/2)
	for i := range len(digits) {
		nibble, err := strconv.ParseUint(string(digits[len(digits)-1-i]), 16, 4)
		if err != nil || i >= MaxCPUs/4 {
			return CPUSet{}, fmt.Errorf("CPU mask: %.20q is not a mask of at most %d CPUs", mask, MaxCPUs)
		}
		bitmap[i/2] |= byte(nibble) << (4 * (i % 2))
	}
	return fromBitmap(bitmap), nil
}

// trim also drops the NUL byte with which some kernels end sysfs files.
func trim(text string) string { return strings.Trim(text, " \t\r\n\x00") }

// IsZero reports whether the set is empty.
func (s CPUSet) IsZero() bool { return s.bitmap == "" }

// Has reports whether the set holds the CPU.
func (s CPUSet) Has(id int) bool {
	return id >= 0 && id/8 < len(s.bitmap) && s.bitmap[id/8]&(1<<(id%8)) != 0
}

// Len counts the CPUs.
func (s CPUSet) Len() int {
	count := 0
	for i := range len(s.bitmap) {
		count += bits.OnesCount8(s.bitmap[i])
	}
	return count
}

// All yields the ids in rising order.
func (s CPUSet) All() iter.Seq[int] {
	return func(yield func(int) bool) {
		for id := range 8 * len(s.bitmap) {
			if s.Has(id) && !yield(id) {
				return
			}
		}
	}
}

// Union returns the CPUs in either set.
func (s CPUSet) Union(other CPUSet) CPUSet {
	return s.combine(other, func(a, b byte) byte { return a | b })
}

// Intersect returns the CPUs in both sets.
func (s CPUSet) Intersect(other CPUSet) CPUSet {
	return s.combine(other, func(a, b byte) byte { return a & b })
}

// Minus returns the CPUs that are not in other.
func (s CPUSet) Minus(other CPUSet) CPUSet {
	return s.combine(other, func(a, b byte) byte { return a &^ b })
}

func (s CPUSet) combine(other CPUSet, op func(a, b byte) byte) CPUSet {
	bitmap := make([]byte, max(len(s.bitmap), len(other.bitmap)))
	copy(bitmap, other.bitmap)
	for i, theirs := range bitmap {
		var ours byte
		if i < len(s.bitmap) {
			ours = s.bitmap[i]
		}
		bitmap[i] = op(ours, theirs)
	}
	return fromBitmap(bitmap)
}

// String gives the kernel's list form.
func (s CPUSet) String() string {
	var list []byte
	for id := range s.All() {
		switch {
		case !s.Has(id - 1):
			list = append(list, ',')
		case !s.Has(id + 1):
			list = append(list, '-')
		default:
			continue
		}
		list = strconv.AppendInt(list, int64(id), 10)
	}
	return strings.TrimPrefix(string(list), ",")
}

// MarshalText gives the list form.
func (s CPUSet) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// UnmarshalText reads the list form.
func (s *CPUSet) UnmarshalText(text []byte) (err error) {
	*s, err = ParseCPUSet(string(text))
	return err
}
