package cgroupfs

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/topology"
)

// get reads one setting.
func (d Dir) get(s setting) (content, error) {
	spec := &knobs[s.knob]
	file := d.layout.file(s.knob)
	text, err := d.read(spec.controller, file)
	if err != nil {
		return content{}, err
	}
	if spec.perDevice {
		text, _ = lineWith(text, string(s.device))
	}
	found, err := spec.parse(d, text)
	return found, d.naming(spec.controller, file, err)
}

// holds reports whether a file would stay as it is if want were written to it.
func (l *Layout) holds(k knob, found content, want value) bool {
	format := knobs[k].format
	return format(l, found) == format(l, content{value: want, periodMicros: found.periodMicros})
}

// set writes one setting.
func (d Dir) set(s setting, want content) error {
	if s.knob == cpusKnob {
		return d.setCPUs(want.cpus)
	}
	spec := &knobs[s.knob]
	file := d.layout.file(s.knob)
	text := strings.TrimSpace(string(s.device) + " " + spec.format(d.layout, want))
	err := d.write(spec.controller, file, text)
	// The kernel refuses a quota below a burst allowance, which koordlet may have left.
	if s.knob == quotaKnob && errors.Is(err, unix.EINVAL) && d.clearBurst() {
		err = d.write(spec.controller, file, text)
	}
	return err
}

func (d Dir) setCPUs(cpus topology.CPUSet) error {
	// Groups above containers are only ever widened, and their children have plans of their own.
	if !d.layout.V2 && d.layout.belowPod(d.path) {
		if err := d.moveNestedCPUs(cpus); err != nil {
			return err
		}
	}
	err := d.writeCPUs(cpus.String())
	if d.layout.V2 && cpus.IsZero() && errors.Is(err, unix.ENOSPC) {
		// A group with tasks cannot go back to inheriting. Naming every CPU has the same effect.
		err = d.writeCPUs(d.layout.kernel.PossibleCPUs())
	}
	return err
}

// moveNestedCPUs widens a group and moves its children: on v1 a child must lie within its parent at every moment.
func (d Dir) moveNestedCPUs(cpus topology.CPUSet) error {
	names := d.subgroups(cpusetController)
	if len(names) == 0 {
		return nil
	}
	old, err := d.get(setting{knob: cpusKnob})
	if err != nil {
		return err
	}
	if err := d.writeCPUs(old.cpus.Union(cpus).String()); err != nil {
		return err
	}
	for _, name := range names {
		child := d.child(name)
		if err := child.setCPUs(cpus); err != nil && child.exists(cpusetController) {
			return err
		}
	}
	return nil
}

func (d Dir) writeCPUs(list string) error {
	return d.write(cpusetController, d.layout.file(cpusKnob), list)
}
