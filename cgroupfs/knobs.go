package cgroupfs

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// knob is one thing that can be set on a cgroup, whichever file and unit the cgroup version has for it.
type knob uint8

// A group's knobs are written in this order.
const (
	weightKnob    knob = iota // in shares
	quotaKnob                 // in microseconds per policy.QuotaPeriodMicros
	burstKnob                 // in microseconds
	cpusKnob                  // a set
	memoryKnob                // in bytes
	softKnob                  // in bytes
	readBytesKnob             // this and the next three are for each second, on one disk
	writeBytesKnob
	readOperationsKnob
	writeOperationsKnob
	ioWeightKnob // this and the next are only undone, for an undo record of version 1
	bfqWeightKnob
	knobCount
)

// order says what a write has to wait for.
type order uint8

const (
	atOnce   order = iota
	nested         // on v1, a rise for the groups above, and a fall for those below
	inWorker       // for nothing, but it may have to reclaim memory
	inTurn         // for the other writes to its disk, in a worker
)

// knobSpec describes a knob's file.
type knobSpec struct {
	name       string // in the undo record
	controller controller
	v1, v2     string // empty where the version has no such file
	perDevice  bool   // the file has a line for each device that has a value
	learned    bool   // a value that ebbd has not written is kubelet's, the runtime's or the operator's
	order      order
	stock      int64 // what kubelet leaves in it unless the pod's spec says otherwise

	parse  func(d Dir, text string) (content, error)
	format func(l *Layout, c content) string
}

// content is what a file holds, in policy's units.
type content struct {
	value
	periodMicros int64 // a quota's
}

var knobs = [knobCount]knobSpec{
	weightKnob: {
		name: "weight", controller: cpuController, v1: "cpu.shares", v2: "cpu.weight",
		stock: int64(policy.MinShares), parse: parseWeight, format: formatWeight,
	},
	quotaKnob: {
		name: "quota", controller: cpuController, v1: "cpu.cfs_quota_us", v2: "cpu.max",
		order: nested, stock: policy.Unlimited, parse: parseQuota, format: formatQuota,
	},
	burstKnob: {
		name: "burst", controller: cpuController, v1: "cpu.cfs_burst_us", v2: "cpu.max.burst",
		parse: parseNumber, format: formatNumber,
	},
	cpusKnob: {
		name: "cpus", controller: cpusetController, v1: "cpuset.cpus", v2: "cpuset.cpus",
		parse: parseCPUs, format: formatCPUs,
	},
	memoryKnob: {
		name: "memory", controller: memoryController, v1: "memory.limit_in_bytes", v2: "memory.max",
		order: inWorker, stock: policy.Unlimited, parse: parseNumber, format: formatBytes,
	},
	softKnob: {
		name: "soft-memory", controller: memoryController, v2: "memory.high",
		learned: true, order: inWorker, stock: policy.Unlimited, parse: parseNumber, format: formatBytes,
	},
	readBytesKnob:       capSpec("read-bytes", "read_bps", "rbps"),
	writeBytesKnob:      capSpec("write-bytes", "write_bps", "wbps"),
	readOperationsKnob:  capSpec("read-operations", "read_iops", "riops"),
	writeOperationsKnob: capSpec("write-operations", "write_iops", "wiops"),
	ioWeightKnob: {
		name: "io-weight", controller: cpuController, v2: "io.weight",
		stock: defaultIOWeight, parse: parseIOWeight, format: formatNumber,
	},
	bfqWeightKnob: {
		name: "bfq-weight", controller: cpuController, v2: "io.bfq.weight",
		stock: defaultIOWeight, parse: parseIOWeight, format: formatNumber,
	},
}

const (
	periodFile      = "cpu.cfs_period_us"
	defaultIOWeight = 100
)

// file returns the knob's file, or "" if this version has none.
func (l *Layout) file(k knob) string { return l.byVersion(knobs[k].v1, knobs[k].v2) }

// knobIn returns the first knob that a file belongs to.
func (l *Layout) knobIn(file string) (knob, bool) {
	if file == periodFile {
		return quotaKnob, true
	}
	for k := range knobCount {
		if file == l.file(k) {
			return k, true
		}
	}
	return 0, false
}

// The parsers round up and the formatters down, so that what is read is written back as the same text.

func parseNumber(_ Dir, text string) (content, error) {
	parsed, err := parseInt(text)
	return content{value: number(parsed)}, err
}

func formatNumber(l *Layout, c content) string {
	if c.number >= v1Unlimited {
		return l.byVersion("-1", "max")
	}
	return strconv.FormatInt(c.number, 10)
}

func formatBytes(l *Layout, c content) string {
	c.number -= c.number % int64(os.Getpagesize())
	return formatNumber(l, c)
}

func parseWeight(d Dir, text string) (content, error) {
	c, err := parseNumber(d, text)
	if d.layout.V2 {
		c.number = lineShares(c.number)
	}
	return c, err
}

func formatWeight(l *Layout, c content) string {
	if l.V2 {
		c.number = lineWeight(c.number)
	}
	return formatNumber(l, c)
}

// parseIOWeight takes the default. Before Linux 5.4, BFQ's file has nothing but that number.
func parseIOWeight(d Dir, text string) (content, error) {
	weight, _ := lineWith(text, "default")
	return parseNumber(d, cmp.Or(weight, text))
}

func parseQuota(d Dir, text string) (content, error) {
	quotaText, periodText, _ := strings.Cut(text, " ")
	c, err := parseNumber(d, quotaText)
	if err != nil {
		return c, err
	}
	if d.layout.V2 {
		c.periodMicros, err = parseInt(periodText)
	} else {
		c.periodMicros, err = d.readInt(cpuController, periodFile)
	}
	if err == nil && c.number != policy.Unlimited {
		c.number = divideUp(c.number*policy.QuotaPeriodMicros, c.periodMicros)
	}
	return c, err
}

func formatQuota(l *Layout, c content) string {
	if c.number != policy.Unlimited {
		scaled := float64(c.number) * float64(cmp.Or(c.periodMicros, policy.QuotaPeriodMicros)) / policy.QuotaPeriodMicros
		c.number = max(int64(policy.MinQuota), int64(scaled))
	}
	return formatNumber(l, c)
}

func parseCPUs(_ Dir, text string) (content, error) {
	cpus, err := topology.ParseCPUSet(text)
	return content{value: value{cpus: cpus}}, err
}

func formatCPUs(_ *Layout, c content) string { return c.cpus.String() }

func divideUp(a, b int64) int64 { return (a + b - 1) / b }
