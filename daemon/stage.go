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

// stage is searching until kubelet has made its cgroups, and managing from then on.
type stage interface {
	tickPeriod() time.Duration
	alarms() <-chan struct{} // ask for a tick at once
	tick()
	everySecond()
	everyMinute()

	// These follow a change in the daemon.
	configure()
	divideCPUs()
	takePods(update kube.PodUpdate, first bool)

	describe() view.Tree
	waits() sense.Probe
	pods(name string) []view.Pod // all of them for ""

	stop() error // lifts the restrictions
	close()
}

// searching is the stage without a tree.
type searching struct{ d *Daemon }

// Kubelet makes the tree some seconds after a boot, which is no reason to log.
const bootGrace = 10 * time.Second

func (s searching) search() {
	layout, err := cgroupfs.Locate(s.d.environment.Kernel, s.d.config.Node.PodsCgroup)
	if err == nil {
		s.d.manage(layout)
	}
	if err == nil || s.d.loop.Now() >= bootGrace {
		s.d.board.Set(health.NoCgroups, err)
	}
}

func (s searching) describe() view.Tree {
	tree := view.Tree{Counts: map[policy.Kind]int{}, Plan: policy.FirstPlan(), Claims: s.d.list.Claims()}
	tree.Wait.Source = sense.FromNothing
	tree.DiskSource = sense.FromNothing
	return tree
}

func (s searching) everySecond()                { s.search() }
func (s searching) configure()                  { s.search() }
func (searching) tickPeriod() time.Duration     { return idleTick }
func (searching) alarms() <-chan struct{}       { return nil }
func (searching) tick()                         {}
func (searching) everyMinute()                  {}
func (searching) divideCPUs()                   {}
func (searching) takePods(kube.PodUpdate, bool) {}
func (searching) waits() sense.Probe            { return sense.NoProbe() }
func (searching) pods(string) []view.Pod        { return nil }
func (searching) stop() error                   { return nil }
func (searching) close()                        {}
