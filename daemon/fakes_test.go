package daemon_test

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/ebbd/ebbd/daemon/mailbox"
	"github.com/ebbd/ebbd/daemon/runqueue"
	"github.com/ebbd/ebbd/daemon/sense"
)

// logBook keeps the log's lines.
type logBook struct {
	mutex sync.Mutex
	lines []string
}

func (l *logBook) Write(line []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	l.lines = append(l.lines, string(line))
	return len(line), nil
}

// count counts the lines that have all of the parts.
func (l *logBook) count(parts ...string) int {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	count := 0
	for _, line := range l.lines {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(line, part) }) {
			count++
		}
	}
	return count
}

func (l *logBook) last(most int) []string {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	return slices.Clone(l.lines[max(0, len(l.lines)-most):])
}

// fakeRuntime knows nothing unless it has bundles. It then takes IDs as simnode makes them.
type fakeRuntime struct {
	bundles   bool
	createdAt time.Time
}

func (r *fakeRuntime) ContainerName(id string) string {
	if r.bundles && strings.HasPrefix(id, "c") {
		return "main"
	}
	return ""
}

func (r *fakeRuntime) Created(string) bool { return !time.Now().Before(r.createdAt) }

// probes stands in for the loader of BPF.
type probes struct {
	mutex   sync.Mutex
	failure error
	started []*probe
}

func (p *probes) start(_, _, _, _ uint64) (sense.Probe, error) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.failure != nil {
		return nil, p.failure
	}
	started := &probe{alarms: make(chan struct{}, 1), batch: map[uint64]bool{}}
	p.started = append(p.started, started)
	return started, nil
}

func (p *probes) newest() *probe {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.started[len(p.started)-1]
}

func (p *probes) open() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	count := 0
	for _, each := range p.started {
		if !each.isClosed() {
			count++
		}
	}
	return count
}

// probe lays all waiting at the door of every batch pod, and has every other pod suffer all of it.
type probe struct {
	alarms chan struct{}

	mutex           sync.Mutex
	totals, alarmAt runqueue.Totals
	batch           map[uint64]bool // by cgroup ID
	closed          bool
}

// addWait makes service pods wait behind batch.
func (p *probe) addWait(length time.Duration) { p.add(runqueue.Totals{Late: length}) }

// add raises the alarm if the probe is armed for that much.
func (p *probe) add(more runqueue.Totals) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.totals.Late += more.Late
	p.totals.HostLate += more.HostLate
	p.totals.BehindHost += more.BehindHost
	passed := func(total, level time.Duration) bool { return level != 0 && total >= level }
	if passed(p.totals.Late, p.alarmAt.Late) || passed(p.totals.BehindHost, p.alarmAt.BehindHost) {
		mailbox.Offer(p.alarms, struct{}{})
	}
}

func (p *probe) SetRunning(bool) error { return nil }

func (p *probe) Alarms() <-chan struct{} { return p.alarms }

func (p *probe) Arm(terms runqueue.Terms) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.alarmAt = runqueue.Totals{Late: terms.LateAlarm, BehindHost: terms.BehindHostAlarm}
}

func (p *probe) Totals() runqueue.Totals {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.totals
}

func (p *probe) Histogram() (runqueue.Histogram, error) {
	return runqueue.Histogram{Total: p.Totals().Late}, nil
}

func (p *probe) Track(id uint64, batch bool) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.batch[id] = batch
}

func (p *probe) Forget(id uint64) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	delete(p.batch, id)
}

func (p *probe) tracked() int {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return len(p.batch)
}

func (p *probe) Pod(id uint64) (waited, caused time.Duration) {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	if p.batch[id] {
		return 0, p.totals.Late
	}
	return p.totals.Late, 0
}

func (p *probe) Close() {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	p.closed = true
}

func (p *probe) isClosed() bool {
	p.mutex.Lock()
	defer p.mutex.Unlock()
	return p.closed
}
