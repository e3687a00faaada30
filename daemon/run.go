package daemon

import (
	"os"
	"path/filepath"
	"time"

	"github.com/prometheus/procfs"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/blockio"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/netlimit"
	"github.com/ebbd/ebbd/daemon/runqueue"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/daemon/units"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Run runs the daemon on this machine until a signal ends it.
func Run(options Options) error {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	clock, err := host.OpenCPUClock()
	if err != nil {
		return err
	}
	defer clock.Close()
	environment := Environment{
		Kernel:         cgroupfs.Linux{},
		Host:           realHost{clock: clock, proc: proc},
		Runtime:        containerd{},
		Systemd:        units.Systemd{},
		Neighbours:     host.NewCensus(proc).Take,
		StartProbe:     startProbe,
		StartDiskProbe: func() (sense.DiskProbe, error) { return blockio.Start(options.Sysfs) },
		Devices:        host.Network{Sysfs: options.Sysfs, Proc: proc},
		StartLimiter:   func() (sense.Limiter, error) { return netlimit.Start() },
	}

	lock, err := control.Lock(options.RunDir)
	if err != nil {
		return err
	}
	defer lock.Close()
	d, err := New(options, environment)
	if err != nil {
		return err
	}
	os.Remove(filepath.Join(options.RunDir, closedMarker))
	socket, err := control.Serve(options.RunDir, d.Answer)
	if err != nil {
		return err
	}
	defer socket.Close()
	return d.Run()
}

type realHost struct {
	clock *host.CPUClock
	proc  procfs.FS
}

func (h realHost) Busy(some topology.CPUSet) (all, onSome time.Duration, err error) {
	return h.clock.Busy(some)
}

func (h realHost) Memory() (policy.MachineMemory, error) { return host.Memory(h.proc) }

type containerd struct{}

func (containerd) ContainerName(id string) string { return host.NameFromBundle(id) }

func (containerd) Created(id string) bool { return host.Created(id) }

func startProbe(pods, burstable, bestEffort, systemSlice uint64) (sense.Probe, error) {
	return runqueue.Start(pods, burstable, bestEffort, systemSlice)
}
