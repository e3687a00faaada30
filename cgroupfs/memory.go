package cgroupfs

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/policy"
)

// ErrOverLimit means that a memory limit was not written because the group holds more than that and cannot give it back.
var ErrOverLimit = errors.New("already holds more memory than its limit")

// mayReclaim reports whether the new limit can be below the group's use. Whoever writes it then does the reclaim,
// which can take seconds.
func (t *Tree) mayReclaim(f *file, found content) bool {
	// A group can be above even a soft limit that rises. A release has to see that write through all the same.
	if f.knob == softKnob && t.mode != releasing {
		return f.aim.number != policy.Unlimited
	}
	return f.aim.number < found.number
}

func (t *Tree) startMemoryWrite(f *file) {
	// A release lifts limits, and does not wait to lower one.
	if t.mode == releasing {
		return
	}
	dir, s, aim := f.group.dir, f.setting, f.aim
	// v2 would enforce a limit that has not been in force yet by killing.
	careful := s.knob == memoryKnob && !f.held
	bound := min(f.group.restriction.Bound.Hard, policy.Bytes(f.group.stockOf(s).number))
	t.startWrite(f, func() error {
		err := dir.lowerMemory(s, policy.Bytes(aim.number), careful)
		// Until a pod fits under its own limit, its bound has to stop it.
		if errors.Is(err, ErrOverLimit) && bound > policy.Bytes(aim.number) && bound != policy.Unlimited && careful {
			_ = dir.lowerMemory(s, bound, careful) // the next try brings a new bound
		}
		return err
	})
}

func (d Dir) lowerMemory(s setting, limit policy.Bytes, careful bool) error {
	if careful {
		use, err := d.Memory()
		if err != nil {
			return err
		}
		if use.Held() > limit {
			return fmt.Errorf("%w: %v of %v", ErrOverLimit, use.Held(), limit)
		}
	}
	err := d.set(s, content{value: number(limit)})
	if errors.Is(err, unix.EBUSY) {
		return fmt.Errorf("%w of %v", ErrOverLimit, limit)
	}
	return err
}
