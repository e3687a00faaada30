package daemon_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/daemon/config"
)

// A node with twoVictims on it is above this threshold, and far from short of memory.
const evictingSLO = `{"resourceUsedThresholdWithBE":{"enable":true,"memoryEvictThresholdPercent":20}}`

// visitByKoordlet lets the daemon see a koordlet, which then goes.
func (r *rig) visitByKoordlet(evicts bool) {
	set := func(pid int, evicts bool) {
		r.mutex.Lock()
		defer r.mutex.Unlock()
		r.census.KoordletPID = pid
		r.census.KoordletEvicts = config.Evictors{Memory: evicts, Starved: evicts}
	}
	set(4242, evicts)
	r.wait(afterACensus)
	set(0, false)
	r.wait(afterACensus)
}

func TestTheNodeSLOEvictsOnlyWhereThatWasAskedFor(t *testing.T) {
	for name, c := range map[string]struct {
		setting   string
		koordlets []bool // whether each evicted, in the order in which they ran
		want      bool
	}{
		"no koordlet was seen":      {},
		"its gate was off":          {koordlets: []bool{false}},
		"its gate was on":           {koordlets: []bool{true}, want: true},
		"its gate was turned off":   {koordlets: []bool{true, false}},
		"the operator asks for it":  {setting: evictAlways, koordlets: []bool{false}, want: true},
		"the operator rules it out": {setting: "memory.evict = 'never'", koordlets: []bool{true}},
	} {
		t.Run(name, func(t *testing.T) {
			onV2(t, func(t *testing.T, r *rig) {
				r.SetNodeSLO(evictingSLO)
				r.start(koordinator, c.setting)
				for _, evicts := range c.koordlets {
					r.visitByKoordlet(evicts)
				}
				first, _ := r.twoVictims()
				r.wait(30 * time.Second)
				assert.Equal(t, c.want, first.Evictions() > 0)
			})
		})
	}
}

func TestKoordletsGateOutlastsAReboot(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.SetNodeSLO(evictingSLO)
		r.start(koordinator)
		r.visitByKoordlet(true)
		r.stop()

		r.options.RunDir = t.TempDir()
		first, _ := r.twoVictims()
		r.start(koordinator)
		r.wait(30 * time.Second)
		assert.Equal(t, 1, first.Evictions())
	})
}
