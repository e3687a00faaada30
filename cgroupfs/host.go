package cgroupfs

import (
	"path"
	"strconv"

	"github.com/ebbd/ebbd/policy"
)

// ebbd raises system.slice's weight only from the default, and only to one more than a multiple of it. Such a value
// says by itself that it is ebbd's and what it goes back to, so the undo needs no record.

const systemSlice = "/system.slice"

// HostID returns the id by which BPF knows system.slice, or 0 unless that competes with kubelet's pods root.
func (l *Layout) HostID() uint64 {
	if l.NoPods || path.Dir(l.Root) != "/" || !isPodsRoot(path.Base(l.Root)) {
		return 0
	}
	return Dir{layout: l, path: systemSlice}.inode()
}

func (l *Layout) hostWeight(factor int) string {
	usual := 1024
	if l.V2 {
		usual = 100
	}
	if factor == 1 {
		return strconv.Itoa(usual)
	}
	return strconv.Itoa(usual*factor + 1)
}

// hostFactor returns 0 if the weight is the operator's or kubelet's choice.
func (l *Layout) hostFactor() int {
	if l.HostID() == 0 {
		return 0
	}
	text, _ := Dir{layout: l, path: systemSlice}.read(cpuController, l.file(weightKnob)) // then it is nobody's
	for _, factor := range policy.HostFactors() {
		if text == l.hostWeight(factor) {
			return factor
		}
	}
	return 0
}

// CanWeighHost reports whether WeighHost would have any effect.
func (l *Layout) CanWeighHost() bool { return l.hostFactor() != 0 }

// WeighHost multiplies system.slice's default weight by one of policy.HostFactors. systemd resets that at each reload.
func (t *Tree) WeighHost(factor int) error {
	l := t.layout
	if found := l.hostFactor(); found == 0 || found == factor {
		return nil
	}
	t.raisedHost = true
	t.counters.Writes++
	return Dir{layout: l, path: systemSlice}.write(cpuController, l.file(weightKnob), l.hostWeight(factor))
}
