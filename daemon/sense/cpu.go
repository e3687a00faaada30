package sense

import (
	"errors"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// cpuReader gets the node's use from a few totals, and reads single workloads only while they are active.
type cpuReader struct {
	podsRoot, bestEffortRoot *cgroupfs.Meter

	node, pods, bestEffort, exclusive counter
	exclusiveCPUs                     topology.CPUSet // those that the exclusive counter has been reading

	onUse func(*workload.Workload, time.Duration)

	// apart are the workloads that their root's total says the wrong thing of: critical ones under BestEffort, and
	// batch outside it.
	apart subjects
	// active are the suppressed workloads that have used CPU lately.
	active   subjects
	activeAt time.Duration // when they were last read
	// unexplained is the BestEffort root's CPU time that no workload has been seen to use.
	unexplained time.Duration
}

const (
	// Once the quiet workloads together have used this much, it is worth finding out which.
	sweepAfter = 5 * time.Millisecond
	quietAfter = 10 * time.Second
	// Without a cap there is nothing to share out.
	uncappedPeriod = time.Second
)

// readCPU returns the use since the last call.
func (s *Sensor) readCPU(now time.Duration, request Request) (use policy.CPUUse, elapsed time.Duration, err error) {
	c := &s.cpu
	node, exclusive, nodeErr := s.host.Busy(request.Layout.Exclusive)
	pods, bestEffort, rootsErr := s.readRoots()
	if err := errors.Join(nodeErr, rootsErr); err != nil {
		return use, 0, err
	}
	if c.exclusiveCPUs != request.Layout.Exclusive {
		c.exclusiveCPUs = request.Layout.Exclusive
		c.exclusive = counter{}
	}

	suppressed, elapsed := c.bestEffort.advance(bestEffort, now)
	c.unexplained += suppressed
	var onHost time.Duration
	for each := range c.apart {
		grown := c.read(each, now, elapsed)
		switch {
		case each.Tier == policy.Host:
			onHost += grown
		case each.Kind.Suppressed():
			suppressed += grown
		default:
			suppressed -= grown
		}
	}
	if request.Last.CPU.Cap != policy.Unlimited || now-c.activeAt >= uncappedPeriod {
		s.readActive(now)
	}

	inPods := c.pods.rate(pods, now)
	batchInPods, batchOnHost := policy.RateOf(max(0, suppressed), elapsed), policy.RateOf(onHost, elapsed)
	use.Batch = batchInPods + batchOnHost
	use.Services = max(0, inPods-batchInPods)
	use.Host = max(0, c.node.rate(node, now)-inPods-batchOnHost)
	use.Exclusive = c.exclusive.rate(exclusive, now)
	return use, elapsed, nil
}

func (s *Sensor) readRoots() (pods, bestEffort time.Duration, err error) {
	if s.tree.Layout().NoPods {
		return 0, 0, nil
	}
	pods, podsErr := s.cpu.podsRoot.CPUTime()
	bestEffort, bestEffortErr := s.cpu.bestEffortRoot.CPUTime()
	return pods, bestEffort, errors.Join(podsErr, bestEffortErr)
}

// readActive also looks through the quiet workloads, if the active ones do not account for their root's total.
func (s *Sensor) readActive(now time.Duration) {
	c := &s.cpu
	elapsed := now - c.activeAt
	c.activeAt = now
	for each := range c.active {
		c.read(each, now, elapsed)
		if !each.ranLately(now) && each.Entitlement.Least == 0 {
			delete(c.active, each)
		}
	}
	// The counters are not read in one instant, so they can be a little off either way.
	c.unexplained = max(c.unexplained, -sweepAfter)
	if c.unexplained < sweepAfter {
		return
	}
	for _, each := range s.subjects {
		if each.Kind.Suppressed() {
			c.read(each, now, elapsed)
		}
	}
	c.unexplained = 0
}

// read returns the CPU time that a workload has used since it was last read. A quiet one is taken to have used all
// of that within the given time.
func (c *cpuReader) read(each *subject, now, within time.Duration) time.Duration {
	if each.cpu.at == now {
		return 0
	}
	total, err := each.meter.CPUTime()
	if err != nil {
		each.used = 0 // it is being made or removed
		return 0
	}
	grown, elapsed := each.cpu.advance(total, now)
	each.used = policy.RateOf(grown, min(elapsed, within))
	if each.Tier == policy.BestEffort {
		c.unexplained -= grown
	}
	if grown > 0 && each.Kind.Suppressed() {
		each.usedAt = now
		c.active[each] = struct{}{}
		c.onUse(each.Workload, grown)
	}
	return grown
}

func (s *Sensor) activities() []policy.Activity {
	activities := make([]policy.Activity, 0, len(s.cpu.active))
	for each := range s.cpu.active {
		activities = append(activities, policy.Activity{UID: each.UID, Kind: each.Kind, Used: each.used, Entitlement: each.Entitlement})
	}
	return activities
}
