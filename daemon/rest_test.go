package daemon_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// readsAtRest lets the node come to rest, and counts the reads in each second of a minute.
func (r *rig) readsAtRest() float64 {
	r.wait(30 * time.Second)
	reads := r.Reads()
	writes := r.Writes()
	r.wait(time.Minute)
	assert.Equal(r.t, writes, r.Writes(), "writes at rest")
	return float64(r.Reads()-reads) / 60
}

func TestWhatAQuietPodCosts(t *testing.T) {
	const (
		survey = 0.1
		// The files that ebbd wrote, every minute.
		upkeep = 0.2
		// No total tells batch from services outside BestEffort, so such a pod is read at each tick, and for memory.
		ticks = 4.4
	)
	cases := map[string]struct {
		add       func(*rig)
		mostReads float64 // a second
	}{
		"a service":                {add: func(r *rig) { r.service("") }, mostReads: survey},
		"batch":                    {add: func(r *rig) { r.batch("") }, mostReads: survey + upkeep},
		"batch outside BestEffort": {add: func(r *rig) { r.quietBatch(1, outsideSpec) }, mostReads: survey + upkeep + ticks},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			onBothVersions(t, func(t *testing.T, r *rig) {
				r.batch("job")
				r.start()
				before := r.readsAtRest()
				for range 40 {
					c.add(r)
				}
				assert.LessOrEqual(t, (r.readsAtRest()-before)/40, c.mostReads+0.01)
			})
		})
	}
}

func TestAHeldNodeAtRestIsNotWritten(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.service("web").Hold(anonymous(5 * gib))
		r.busyBatch("job")
		r.quietBatch(5, batchSpec)
		r.start()
		r.hold()
		r.wait(30 * time.Second)
		writes := r.Writes()
		r.wait(2 * time.Minute)
		assert.Equal(t, writes, r.Writes())
	})
}
