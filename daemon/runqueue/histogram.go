package runqueue

import "time"

// FirstBucket is the upper bound of the histogram's first bucket. Each further bound is twice the one before.
const FirstBucket = 64 * time.Microsecond

// Histogram counts the waits since the probe started.
type Histogram struct {
	Buckets []uint64      `json:"buckets"` // the last has no upper bound
	Total   time.Duration `json:"total_ns"`
	// Indirect is the part of the total that was spent behind other services, while batch held another CPU.
	Indirect time.Duration `json:"indirect_ns"`
}

// Count is the number of waits.
func (h Histogram) Count() (count uint64) {
	for _, n := range h.Buckets {
		count += n
	}
	return count
}

// Quantile returns the bound of the bucket that holds the given share of the waits.
func (h Histogram) Quantile(share float64) time.Duration {
	left := share * float64(h.Count())
	for i, n := range h.Buckets {
		left -= float64(n)
		if left <= 0 {
			return FirstBucket << i
		}
	}
	return 0
}
