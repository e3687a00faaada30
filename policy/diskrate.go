package policy

import (
	"fmt"
	"time"
)

// Device is a whole disk's number, as "MAJOR:MINOR".
type Device string

// DiskRate has a figure for each measure. A disk can run out of either.
type DiskRate [2]int64

// The measures.
const (
	BytesPerSecond = iota
	OperationsPerSecond
)

// DiskTraffic has a rate for each direction.
type DiskTraffic [2]DiskRate

// The directions.
const (
	Read = iota
	Write
)

// NoDiskCap is the cap of a disk that has none.
func NoDiskCap() DiskRate { return DiskRate{Unlimited, Unlimited} }

// DiskRateOf is an amount over elapsed time.
func DiskRateOf(bytes, operations uint64, over time.Duration) DiskRate {
	seconds := max(over, time.Millisecond).Seconds()
	return DiskRate{BytesPerSecond: int64(float64(bytes) / seconds), OperationsPerSecond: int64(float64(operations) / seconds)}
}

// Plus adds.
func (r DiskRate) Plus(other DiskRate) DiskRate { return r.with(other, add) }

func (r DiskRate) atLeast(other DiskRate) DiskRate {
	return r.with(other, func(a, b int64) int64 { return max(a, b) })
}

func (r DiskRate) atMost(other DiskRate) DiskRate {
	return r.with(other, func(a, b int64) int64 { return min(a, b) })
}

func (r DiskRate) blend(fresh DiskRate, weight float64) DiskRate {
	return r.with(fresh, func(a, b int64) int64 { return blend(a, b, weight) })
}

// with combines two rates, measure by measure.
func (r DiskRate) with(other DiskRate, combine func(a, b int64) int64) DiskRate {
	for measure := range r {
		r[measure] = combine(r[measure], other[measure])
	}
	return r
}

// percent leaves an unlimited figure so.
func (r DiskRate) percent(percent int64) DiskRate {
	for measure, figure := range r {
		if figure != Unlimited {
			r[measure] = figure * percent / 100
		}
	}
	return r
}

// within reports whether neither figure is above the other rate's.
func (r DiskRate) within(other DiskRate) bool { return r.atMost(other) == r }

func (r DiskRate) String() string {
	if r == NoDiskCap() {
		return "unlimited"
	}
	if r[OperationsPerSecond] == Unlimited {
		return fmt.Sprintf("%v a second", Bytes(r[BytesPerSecond]))
	}
	return fmt.Sprintf("%v and %d operations a second", Bytes(r[BytesPerSecond]), r[OperationsPerSecond])
}

// Total adds up both directions.
func (t DiskTraffic) Total() DiskRate { return t[Read].Plus(t[Write]) }
