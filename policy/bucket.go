package policy

import "time"

// bucket holds waiting beyond an allowance, which leaks away as time passes.
type bucket struct{ level, size time.Duration }

// fill takes a reading. The bucket's size is what may come at once.
func (b *bucket) fill(waiting, allowance Millicores, elapsed, size time.Duration) {
	b.size = size
	b.level = min(max(0, b.level+waiting.Over(elapsed)-allowance.Over(elapsed)), size)
}

func (b *bucket) full() bool { return b.level >= b.size }

func (b *bucket) empty() { b.level = 0 }

// alarmAfter is how much more waiting fills it, with a margin for what leaks meanwhile.
func (b *bucket) alarmAfter() time.Duration { return b.size - b.level + b.size/10 }
