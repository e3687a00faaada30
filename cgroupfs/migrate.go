package cgroupfs

import (
	"encoding/json"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// entryVersion1 is a line of the undo record of version 1, which put the cap, the CPUs and the memory bounds on the
// BestEffort root.
type entryVersion1 struct {
	Path         string             `json:"path"`
	Inode        uint64             `json:"inode"`
	Want         policy.Limits      `json:"want"`
	Undo         policy.Limits      `json:"undo"`
	Placed       bool               `json:"placed"` // its cpuset has to be undone
	Kind         policy.Kind        `json:"kind"`
	RuntimeQuota policy.QuotaMicros `json:"runtime_quota_us"`
	Suppressed   bool               `json:"suppressed"`
	Idle         bool               `json:"idle"`
}

func decodeVersion1(line []byte, layout *Layout) (entry, error) {
	var old entryVersion1
	if err := json.Unmarshal(line, &old); err != nil {
		return entry{}, err
	}
	g := group{record: record{Kind: old.Kind, RuntimeQuota: old.RuntimeQuota, Suppressed: old.Suppressed, Idle: old.Idle}}
	if old.Suppressed || old.Path == layout.BestEffort().path {
		old.migrateRoot(&g)
	} else {
		g.record.Want = valuesOf(old.Want)
		g.record.Undo = valuesOf(old.Undo)
		if !strings.HasPrefix(old.Path, layout.BestEffort().path) {
			g.record.Stock = valuesOf(old.Undo)
		}
	}
	if old.Placed {
		g.owe(setting{knob: cpusKnob})
	}
	return entry{Path: old.Path, Inode: old.Inode, record: g.record}, nil
}

// migrateRoot wants nothing on the root, so that the first pass takes off it whatever is owed.
func (old *entryVersion1) migrateRoot(root *group) {
	root.record.CPUs = old.Want.CPUs
	if old.Suppressed {
		root.owe(setting{knob: quotaKnob})
	}
	// One field stood for the memory and I/O files together.
	if old.Undo.Memory != 0 {
		for _, k := range []knob{memoryKnob, softKnob, ioWeightKnob, bfqWeightKnob} {
			root.owe(setting{knob: k})
		}
	}
}
