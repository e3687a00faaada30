package cgroupfs

import (
	"errors"

	"github.com/ebbd/ebbd/policy"
)

// The kernel refuses a burst above the quota, and likewise a quota below the burst. So a burst follows the quota that is
// in the file, and is never left behind with nobody to lower it for a resize.

// burst is in microseconds of the group's own period.
func (g *group) burst() (want value, ours bool) {
	own, ours := g.record.Want[setting{knob: burstKnob}]
	if !ours {
		return value{}, false
	}
	quota, err := g.dir.get(setting{knob: quotaKnob})
	if err != nil || quota.number == policy.Unlimited {
		return value{}, true // the write of its quota brings another look
	}
	return number(min(own.number, quota.number) * quota.periodMicros / policy.QuotaPeriodMicros), true
}

// clearOwnBursts leaves the record as it is, so that the next process sets them again.
func (t *Tree) clearOwnBursts() error {
	s := setting{knob: burstKnob}
	var errs []error
	t.walk(func(g *group) {
		if !g.owes(s) {
			return
		}
		if err := g.dir.set(s, content{}); !missing(err) {
			errs = append(errs, err)
		}
	})
	return errors.Join(errs...)
}

// clearBurst reports whether there was an allowance to clear.
func (d Dir) clearBurst() bool {
	s := setting{knob: burstKnob}
	burst, _ := d.get(s) // absent before Linux 5.14
	return burst.number > 0 && d.set(s, content{}) == nil
}

func (d Dir) clearBursts() {
	d.clearBurst()
	for _, name := range d.subgroups(cpuController) {
		d.child(name).clearBursts()
	}
}
