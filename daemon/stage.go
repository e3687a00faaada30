package daemon

import (
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/daemon/view"
	"github.com/ebbd/ebbd/policy"
)

// stage is managing, but for searching while there are no cgroups to manage.
type stage interface {
	tickPeriod() time.Duration
	alarms() <-chan struct{} // ask for a tick at once
	tick()
	networkTicks() <-chan time.Time
	stepNetwork()
	everySecond(elapsed time.Duration)
	everyMinute()

	// These follow a change in the daemon.
	configure()
	divideCPUs()
	takePods(update kube.PodUpdate, first bool)

	describe() view.Tree
	waits() sense.Probe
	pods(explainedUID string) []view.Pod
	names() []view.Named

	stop() error // lifts the restrictions
	close()
}

// searching is the stage without a tree.
type searching struct{ d *Daemon }

// Kubelet makes the tree some seconds after a boot, which is no reason to log.
const bootGrace = 10 * time.Second

// expectsPods reports whether there is any sign of a kubelet. Without one the host has only units, and lacks nothing.
func (d *Daemon) expectsPods() bool { return d.sawPods || d.kubelet.Expected }

// locate looks for kubelet's cgroups, and keeps the problem of their absence up to date.
func (d *Daemon) locate() (*cgroupfs.Layout, error) {
	layout, err := cgroupfs.Locate(d.environment.Kernel, d.config.Node.PodsCgroup)
	d.sawPods = d.sawPods || err == nil
	switch {
	case err == nil || (layout != nil && !d.expectsPods()):
		d.board.Set(health.NoCgroups, nil)
	case d.loop.Now() >= bootGrace:
		d.board.Set(health.NoCgroups, err)
	}
	return layout, err
}

func (s searching) search() {
	if layout, _ := s.d.locate(); layout != nil { // the error is on the board
		s.d.manage(layout)
	}
}

func (s searching) describe() view.Tree {
	tree := view.Tree{Counts: map[policy.Kind]int{}, Plan: policy.FirstPlan(), Claims: s.d.list.Claims()}
	tree.Wait.Source = sense.FromNothing
	tree.DiskSource = sense.FromNothing
	return tree
}

func (s searching) everySecond(time.Duration)    { s.search() }
func (s searching) configure()                   { s.search() }
func (searching) tickPeriod() time.Duration      { return idleTick }
func (searching) alarms() <-chan struct{}        { return nil }
func (searching) tick()                          {}
func (searching) networkTicks() <-chan time.Time { return nil }
func (searching) stepNetwork()                   {}
func (searching) everyMinute()                   {}
func (searching) divideCPUs()                    {}
func (searching) takePods(kube.PodUpdate, bool)  {}
func (searching) waits() sense.Probe             { return sense.NoProbe() }
func (searching) pods(string) []view.Pod         { return nil }
func (searching) names() []view.Named            { return nil }
func (searching) stop() error                    { return nil }
func (searching) close()                         {}
