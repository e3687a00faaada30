package daemon_test

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// guard checks at each of ebbd's writes that only batch pays.
type guard struct {
	t       *testing.T
	allCPUs string

	mutex   sync.Mutex
	pins    bool // Koordinator's pins may give services a cpuset
	bursts  bool
	kinds   map[string]policy.Kind
	pods    []*simnode.Pod
	units   []string           // the cgroups of those that are batch
	early   map[string][]write // by UID: ebbd can write to a pod before AddPod has said which it is
	observe func(write)
}

type write struct{ dir, file, value string }

var podInPath = regexp.MustCompile(`pod([0-9a-f_-]{36})`)

func newGuard(t *testing.T, node *simnode.Node) *guard {
	g := &guard{t: t, allCPUs: "0-3", kinds: map[string]policy.Kind{}, early: map[string][]write{}, observe: func(write) {}}
	node.OnWrite(func(dir, file, value string) { g.take(write{dir: dir, file: file, value: value}) })
	return g
}

func (g *guard) take(w write) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.observe(w)
	match := podInPath.FindStringSubmatch(w.dir)
	if match == nil {
		isUnit := slices.ContainsFunc(g.units, func(unit string) bool { return strings.HasSuffix(w.dir, unit) })
		if !isUnit && !g.lifts(w) && !strings.HasSuffix(w.dir, "/system.slice") {
			g.t.Errorf("a group that pods share was restricted: %v", w)
		}
		return
	}
	uid := strings.ReplaceAll(match[1], "_", "-")
	if kind, known := g.kinds[uid]; known {
		g.check(kind, w)
	} else {
		g.early[uid] = append(g.early[uid], w)
	}
}

// expect says what kind a pod is meant to be.
func (g *guard) expect(pod *simnode.Pod, kind policy.Kind) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.kinds[pod.UID()] = kind
	g.pods = append(g.pods, pod)
	for _, w := range g.early[pod.UID()] {
		g.check(kind, w)
	}
	delete(g.early, pod.UID())
}

func (g *guard) expectUnit(cgroup string) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.units = append(g.units, cgroup)
}

func (g *guard) check(kind policy.Kind, w write) {
	switch {
	case kind == policy.KindBatch || g.lifts(w):
	case kind == policy.KindBestEffort && !strings.HasPrefix(w.file, "memory"):
	case kind == policy.KindCritical && (w.file == "cpu.shares" || w.file == "cpu.weight"):
	case kind == policy.KindService && w.file == "cpuset.cpus" && g.pins:
	case kind == policy.KindService && strings.Contains(w.file, "burst") && g.bursts:
	default:
		g.t.Errorf("a %s pod was restricted: %v", kind, w)
	}
}

// lifts reports whether a write leaves no limit.
func (g *guard) lifts(w write) bool {
	value := strings.TrimSpace(w.value)
	if w.file == "cpuset.cpus" {
		return value == "" || value == g.allCPUs
	}
	return value == "-1" || strings.HasPrefix(value, "max")
}

func (g *guard) allowPins() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.pins = true
}

func (g *guard) allowBursts() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.bursts = true
}

// onWrite shows a test the writes too.
func (g *guard) onWrite(observe func(write)) {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	g.observe = observe
}

func (g *guard) checkEnds() {
	g.mutex.Lock()
	defer g.mutex.Unlock()
	assert.Empty(g.t, g.early, "writes to pods of no known kind")
	for _, pod := range g.pods {
		if kind := g.kinds[pod.UID()]; kind != policy.KindBatch {
			assert.Zero(g.t, pod.Kills(), "kills of the %s pod %s", kind, pod.Name())
			assert.Zero(g.t, pod.Evictions(), "evictions of the %s pod %s", kind, pod.Name())
		}
	}
}
