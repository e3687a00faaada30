package cgroupfs

import (
	"slices"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

// capKnobs has the knob for each direction and measure of a disk's cap.
var capKnobs = [2][2]knob{
	policy.Read:  {policy.BytesPerSecond: readBytesKnob, policy.OperationsPerSecond: readOperationsKnob},
	policy.Write: {policy.BytesPerSecond: writeBytesKnob, policy.OperationsPerSecond: writeOperationsKnob},
}

// capSpec describes one figure of a disk's cap. v1 has a file for each, and v2 a key in one file.
func capSpec(name, v1, key string) knobSpec {
	return knobSpec{
		name: name, controller: ioController, v1: "blkio.throttle." + v1 + "_device", v2: "io.max",
		perDevice: true, learned: true, order: inTurn, stock: policy.Unlimited,
		parse: func(d Dir, line string) (content, error) {
			if d.layout.V2 {
				line = fieldWith(line, key)
			}
			if line == "" {
				return content{value: number[int64](policy.Unlimited)}, nil
			}
			return parseNumber(d, line)
		},
		format: func(l *Layout, c content) string {
			if !l.V2 && c.number == policy.Unlimited {
				return "0"
			}
			return l.byVersion("", key+"=") + formatNumber(l, c)
		},
	}
}

// fieldWith returns the value of a key in a line of "key=value" fields.
func fieldWith(line, key string) string {
	for field := range strings.FieldsSeq(line) {
		if text, found := strings.CutPrefix(field, key+"="); found {
			return text
		}
	}
	return ""
}

// CanCapDisks reports whether the kernel has the files, and kubelet's tree the controller.
func (l *Layout) CanCapDisks() bool {
	group := l.BestEffort()
	switch {
	case !l.V2:
		group = l.machine() // kubelet's groups may be there only once they have a pod
	case l.NoPods:
		group = Dir{layout: l, path: systemSlice}
	}
	_, err := group.read(ioController, l.file(readBytesKnob))
	return err == nil
}

// DiskLacks says what the kernel cannot do for disks here, if anything.
func (l *Layout) DiskLacks() string {
	switch {
	case !l.CanCapDisks():
		return "nothing can be capped: the cgroups have no I/O throttling"
	case !l.V2:
		return "buffered writes cannot be capped: cgroup v1 does not know whose they are"
	default:
		return ""
	}
}

// capsDisks reports whether a pod's share is written to this group. On v1 a cap does not hold for the groups below.
func (g *group) capsDisks() bool {
	if g.dir.layout.V2 || g.unit {
		return g.level == podLevel
	}
	return g.level >= containerLevel
}

// diskSettings lists the settings that hold the group to its pod's shares.
func (g *group) diskSettings() (settings []setting) {
	if !g.capsDisks() {
		return nil
	}
	for device := range g.podGroup().restriction.Disks {
		settings = append(settings, capSettings(device)...)
	}
	return settings
}

func capSettings(device policy.Device) (settings []setting) {
	for _, k := range slices.Concat(capKnobs[policy.Read][:], capKnobs[policy.Write][:]) {
		settings = append(settings, setting{knob: k, device: device})
	}
	return settings
}

// diskCap returns the figure that the pod's share has for a setting.
func (g *group) diskCap(s setting) int64 {
	share, capped := g.podGroup().restriction.Disks[s.device]
	for direction, byMeasure := range capKnobs {
		if measure := slices.Index(byMeasure[:], s.knob); measure >= 0 && capped && g.capsDisks() {
			return share[direction][measure]
		}
	}
	return policy.Unlimited
}

// foundCaps lists the settings of each disk that the group has a cap on, whoever wrote it.
func (d Dir) foundCaps() (settings []setting) {
	for _, each := range capSettings("") {
		text, _ := d.read(ioController, d.layout.file(each.knob)) // without the file there is no cap
		for line := range strings.Lines(text) {
			device, _, _ := strings.Cut(line, " ")
			settings = append(settings, setting{knob: each.knob, device: policy.Device(device)})
		}
	}
	return settings
}

// startCapWrite hands the write to a worker. The first cap on a disk waits until the disk's queue is empty, so the
// workers for one disk take turns, and only one of them holds a thread.
func (t *Tree) startCapWrite(f *file) {
	turn := t.diskTurns[f.device]
	if turn == nil {
		turn = make(chan struct{}, 1)
		t.diskTurns[f.device] = turn
	}
	dir, s, aim := f.group.dir, f.setting, f.aim
	t.startWrite(f, func() error {
		turn <- struct{}{}
		defer func() { <-turn }()
		return dir.set(s, content{value: aim})
	})
}

// DiskID returns the id by which BPF knows the group's requests, or 0 while it has none.
func (d Dir) DiskID() uint64 {
	if d.layout.Dirs[ioController] == "" {
		return 0
	}
	return d.layout.kernel.Inode(d.in(ioController))
}

// DiskRootIDs returns that id for the pods root, the Burstable root and the BestEffort root.
func (l *Layout) DiskRootIDs() (pods, burstable, bestEffort uint64) {
	return l.Pods().DiskID(), l.tier(policy.Burstable).DiskID(), l.BestEffort().DiskID()
}

// DiskTotals is what a group has asked of one disk so far.
type DiskTotals struct {
	Bytes, Operations [2]uint64 // by direction
}

// DiskTotals reads them for each disk. Only v2 counts all of a group's requests.
func (d Dir) DiskTotals() map[policy.Device]DiskTotals {
	text, _ := d.read(ioController, "io.stat") // a group that has gone has moved nothing
	totals := map[policy.Device]DiskTotals{}
	for line := range strings.Lines(text) {
		count := func(key string) uint64 {
			figure, _ := parseInt(fieldWith(line, key)) // a disk that is unused has no counts
			return uint64(figure)
		}
		device, _, _ := strings.Cut(strings.TrimSpace(line), " ")
		totals[policy.Device(device)] = DiskTotals{
			Bytes:      [2]uint64{policy.Read: count("rbytes"), policy.Write: count("wbytes")},
			Operations: [2]uint64{policy.Read: count("rios"), policy.Write: count("wios")},
		}
	}
	return totals
}
