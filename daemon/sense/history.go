package sense

import (
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/policy"
)

// History is the node's use in the recent past: each of the last seconds, and the peaks of a longer window.
type History struct {
	Seconds []Second // oldest first
	Peaks   []Peak   // but for those that a later one covers

	sums  cpuTimes // over the current second
	fresh int      // how many seconds are newer than the last peak
}

type cpuTimes struct{ services, host, batch, late, elapsed time.Duration }

// Second is one second's use.
type Second struct {
	Demand              policy.Demand
	Batch, Budget, Late policy.Millicores
	MemoryUsed          policy.Bytes // on the whole machine
}

// Node is the use of the whole machine.
func (s Second) Node() policy.Amounts {
	return policy.Amounts{CPU: s.Demand.Host.CPU + s.Demand.Services.CPU + s.Batch, Memory: s.MemoryUsed}
}

// Peak is the average demand over some seconds.
type Peak struct {
	At     time.Time     `json:"at"`
	Demand policy.Demand `json:"demand"`
}

const (
	secondsKept = 300
	// The seconds just after a start are too few to call an average, and include the start itself.
	leastPeakSeconds = 4
)

// AddCPU counts a tick towards the current second.
func (h *History) AddCPU(in policy.CPUInput) {
	h.sums.services += in.Use.Services.Over(in.Elapsed)
	h.sums.host += in.Use.Host.Over(in.Elapsed)
	h.sums.batch += in.Use.Batch.Over(in.Elapsed)
	h.sums.late += in.Use.Late.Over(in.Elapsed)
	h.sums.elapsed += in.Elapsed
}

// EndSecond records the current second, if there have been readings.
func (h *History) EndSecond(memory policy.MemoryInput, budget policy.Millicores) {
	sums := h.sums
	if sums.elapsed == 0 || memory.Machine.Total == 0 {
		return
	}
	// Active cache counts, as it does for headroom: room that is offered must not be room that eviction takes back.
	batch := memory.BatchInPods()
	inServices := memory.Pods.WorkingSet() - batch.WorkingSet()
	h.Seconds = loop.Recent(h.Seconds, Second{
		Demand: policy.Demand{
			Host:     policy.Amounts{CPU: policy.RateOf(sums.host, sums.elapsed), Memory: max(0, memory.Machine.Used()-memory.Pods.Held())},
			Services: policy.Amounts{CPU: policy.RateOf(sums.services, sums.elapsed), Memory: max(0, inServices)},
		},
		Batch:      policy.RateOf(sums.batch, sums.elapsed),
		Budget:     budget,
		Late:       policy.RateOf(sums.late, sums.elapsed),
		MemoryUsed: memory.Machine.Used(),
	}, secondsKept)
	h.fresh = min(h.fresh+1, secondsKept)
	h.sums = cpuTimes{}
}

// EndPeriod takes the average of the seconds since the last call as a peak, and returns those seconds.
func (h *History) EndPeriod(window time.Duration) []Second {
	recent := h.Seconds[len(h.Seconds)-h.fresh:]
	h.fresh = 0
	if len(recent) < leastPeakSeconds {
		return recent
	}
	var host, services policy.Amounts
	for _, second := range recent {
		host = host.Plus(second.Demand.Host)
		services = services.Plus(second.Demand.Services)
	}
	mean := policy.Demand{Host: host.DividedBy(len(recent)), Services: services.DividedBy(len(recent))}
	h.Forget(window)
	h.Peaks = slices.DeleteFunc(h.Peaks, func(old Peak) bool {
		return mean.Host.Covers(old.Demand.Host) && mean.Services.Covers(old.Demand.Services)
	})
	h.Peaks = append(h.Peaks, Peak{At: time.Now(), Demand: mean})
	return recent
}

// Forget drops the peaks outside the window. One from the future was saved before the time of day was set back.
func (h *History) Forget(window time.Duration) {
	h.Peaks = slices.DeleteFunc(h.Peaks, func(old Peak) bool { return time.Since(old.At).Abs() >= window })
}

// Peak returns the highest demand in the window, and whether there is any to go by.
func (h *History) Peak() (highest policy.Demand, measured bool) {
	for _, each := range h.Peaks {
		highest.Host = highest.Host.Max(each.Demand.Host)
		highest.Services = highest.Services.Max(each.Demand.Services)
	}
	return highest, len(h.Peaks) > 0
}
