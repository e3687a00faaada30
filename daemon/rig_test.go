package daemon_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func TestMain(m *testing.M) {
	os.Unsetenv("NOTIFY_SOCKET") // a systemd that runs the tests is not the simulated node's
	os.Exit(m.Run())
}

// rig is a simulated node, and the daemon on it while one runs.
type rig struct {
	*simnode.Node
	t       *testing.T
	v2      bool
	plain   bool // the settings name no kubelet
	options daemon.Options
	log     *logBook
	guard   *guard
	probes  *probes
	disk    disk
	link    link
	runtime *fakeRuntime

	daemon  *daemon.Daemon // nil while none runs
	signals chan os.Signal
	ended   chan error

	mutex  sync.Mutex
	census host.Neighbours
}

// onBothVersions runs a test on 4 CPUs and 8 GiB, with cgroup v1 and v2.
func onBothVersions(t *testing.T, test func(*testing.T, *rig)) {
	t.Run("v1", func(t *testing.T) { onNode(t, simnode.Options{}, test) })
	t.Run("v2", func(t *testing.T) { onV2(t, test) })
}

func onV2(t *testing.T, test func(*testing.T, *rig)) {
	onNode(t, simnode.Options{V2: true, Systemd: true}, test)
}

func onNode(t *testing.T, options simnode.Options, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		node := simnode.New(t, options)
		r := &rig{Node: node, t: t, v2: options.V2, log: &logBook{}, guard: newGuard(t, node), probes: &probes{}, runtime: &fakeRuntime{}}
		r.options = daemon.Options{
			ConfigPath: filepath.Join(t.TempDir(), "ebbd.toml"),
			RunDir:     t.TempDir(),
			StateDir:   t.TempDir(),
			Sysfs:      node.Sysfs(),
			Version:    "test",
			Log:        zerolog.New(r.log),
		}
		// Without a kubelet, the daemon would look for one in the real machine's usual places.
		r.setKubelet(1, "kubelet")
		t.Cleanup(r.close)
		test(t, r)
	})
}

// close checks what has to hold after every test.
func (r *rig) close() {
	if r.daemon != nil {
		assert.NoError(r.t, r.end(syscall.SIGUSR2))
	}
	r.guard.checkEnds()
	assert.Zero(r.t, r.OpenHandles(), "open handles")
	assert.Zero(r.t, r.probes.open(), "open probes")
	open, _ := r.disk.state()
	assert.Zero(r.t, open, "open disk probes")
	assert.Zero(r.t, r.link.state().open, "open limiters")
	if r.t.Failed() {
		r.t.Log(strings.Join(r.log.last(20), ""))
	}
}

func (r *rig) writeSettings(settings []string) {
	text := r.Config()
	if r.plain {
		text = fmt.Sprintf("kubernetes.kubeconfig = 'none'\nnode.kubelet_dir = %q\nnode.log_dir = %[1]q\n", r.options.StateDir)
	}
	text += strings.Join(settings, "\n")
	require.NoError(r.t, os.WriteFile(r.options.ConfigPath, []byte(text), 0o600))
}

// start runs a daemon until it has made its first plans. The settings are lines of TOML with dotted keys.
func (r *rig) start(settings ...string) {
	r.writeSettings(settings)
	r.launch()
	r.wait(time.Second)
}

func (r *rig) launch() {
	r.signals = make(chan os.Signal)
	r.options.Signals = r.signals
	d, err := daemon.New(r.options, daemon.Environment{
		Kernel:         r.Kernel(),
		Host:           r.Host(),
		Runtime:        r.runtime,
		Systemd:        r.Systemd(),
		Neighbours:     r.neighbours,
		StartProbe:     r.probes.start,
		StartDiskProbe: r.disk.start,
		Devices:        &r.link,
		StartLimiter:   r.link.start,
		Dial:           r.Dial,
	})
	require.NoError(r.t, err)
	ended := make(chan error, 1)
	go func() { ended <- d.Run() }()
	r.daemon = d
	r.ended = ended
	synctest.Wait()
}

func (r *rig) reload(settings ...string) {
	r.writeSettings(settings)
	r.signals <- syscall.SIGHUP
	synctest.Wait()
}

func (r *rig) end(signal os.Signal) error {
	r.signals <- signal
	err := <-r.ended
	r.daemon = nil
	synctest.Wait()
	return err
}

func (r *rig) stop() { require.NoError(r.t, r.end(syscall.SIGTERM)) }

// restart does what an upgrade does.
func (r *rig) restart() {
	require.NoError(r.t, r.end(syscall.SIGUSR2))
	r.launch()
}

func (r *rig) wait(length time.Duration) {
	time.Sleep(length)
	synctest.Wait()
}

func (r *rig) neighbours() host.Neighbours {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	return r.census
}

func (r *rig) setKubelet(pid int, args ...string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.census.KubeletPID = pid
	r.census.KubeletArgs = args
}

func (r *rig) setKoordlet(pid int) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.census.KoordletPID = pid
}

// file picks the name that a control file has in the node's version.
func (r *rig) file(v1, v2 string) string {
	if r.v2 {
		return v2
	}
	return v1
}

func (r *rig) quotaFile() string { return r.file("cpu.cfs_quota_us", "cpu.max") }

func (r *rig) memoryFile() string { return r.file("memory.limit_in_bytes", "memory.max") }
