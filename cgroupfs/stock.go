package cgroupfs

// A group's stock is what kubelet would have it hold. Most of it follows from the pod's spec, and can change with it.

// stockOf returns what kubelet would have a setting hold.
func (g *group) stockOf(s setting) value {
	if stock, owed := g.record.Undo[s]; owed {
		return stock
	}
	if stock, known := g.record.Stock[s]; known {
		return stock
	}
	return number(knobs[s.knob].stock)
}

func (g *group) setStock(s setting, stock value) {
	old, known := g.record.Stock[s]
	if known && old == stock {
		return
	}
	g.record.Stock = g.record.Stock.with(s, stock)
	g.unsaved = true
	// News of a resize lags, so ebbd may have put the old value back after kubelet wrote the new one.
	if g.owes(s) || (known && !g.learns(s.knob) && g.file(s) != nil) {
		g.record.Undo = g.record.Undo.with(s, stock)
	}
}

func (g *group) owes(s setting) bool {
	_, owed := g.record.Undo[s]
	return owed
}

// owe notes that a setting will have to be undone.
func (g *group) owe(s setting) {
	if !g.owes(s) {
		g.record.Undo = g.record.Undo.with(s, g.stockOf(s))
		g.unsaved = true
	}
}

// resized reports whether one of the group's limits is neither ebbd's nor what kubelet was known to want.
func (t *Tree) resized(g *group, k knob) bool {
	// A burst makes the kernel refuse a lower quota, and that brings no news. Kubelet writes the weight just before.
	if _, bursts := g.record.Want[setting{knob: burstKnob}]; bursts && k == weightKnob {
		return true
	}
	s := setting{knob: k}
	if _, known := g.record.Stock[s]; (!known && !g.unit) || (k != quotaKnob && k != memoryKnob) {
		return false
	}
	found, err := g.dir.get(s)
	if err != nil || (!g.unit && t.layout.holds(k, found, g.stockOf(s))) {
		return false
	}
	f := g.file(s)
	return f == nil || !f.aimed || !t.layout.holds(k, found, f.aim)
}

// Kubelet's MemoryQoS gives some pods a soft limit, by a formula that changes between releases, and a disk can have a
// cap from the runtime or the operator. So these stock values are learned from the file: they are whatever ebbd finds
// there and has not written.

func (g *group) learns(k knob) bool { return g.unit || knobs[k].learned }

// learnStock reports whether what was found is news of such a value.
func (t *Tree) learnStock(f *file, found content) bool {
	g := f.group
	anothers := !g.owes(f.setting) || (f.held && !t.layout.holds(f.knob, found, f.aim))
	if !g.learns(f.knob) || !anothers || found.value == g.stockOf(f.setting) {
		return false
	}
	g.setStock(f.setting, found.value)
	return true
}

// forgetLearned drops what was taken from the file, if anything.
func (g *group) forgetLearned(s setting) {
	if _, known := g.record.Stock[s]; known && g.learns(s.knob) {
		g.setStock(s, number(knobs[s.knob].stock))
	}
}
