// Package simnode simulates a Kubernetes node for tests: its cgroups, the work in them, kubelet and the API server.
// It opens no socket and nothing in it ticks, so it runs on the fake clock of a testing/synctest bubble.
// Any goroutine may call it.
package simnode

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Names in the simulated cluster.
const (
	NodeName  = "simnode"
	Namespace = "default"
	// ServerURL cannot be resolved, so a client that does not use Dial reaches nothing.
	ServerURL = "http://simnode.invalid"
)

// Options describe the machine.
type Options struct {
	V2        bool
	Systemd   bool         // the driver, which decides the groups' names
	CPUs      int          // 4 by default
	Memory    policy.Bytes // 8 GiB by default
	PodsLimit policy.Bytes // kubelet's limit on the pods root; all of Memory by default
	NoTree    bool         // kubelet's groups wait for MakeTree
}

// Node is one simulated machine.
type Node struct {
	t       testing.TB
	options Options
	dir     string
	online  topology.CPUSet
	mounts  cgroupfs.Mounts
	files   map[string]*controlFile
	workers sync.WaitGroup
	closed  chan struct{}

	// The mutex guards all that follows, and every cgroup and pod. Unexported methods expect it to be held.
	mutex sync.Mutex
	now   time.Time // as of the last call of lock

	root, system *cgroup
	groups       map[string]*cgroup  // by path below the mounts
	dirs         map[string]location // by whole path
	pods         []*Pod
	lastID       uint64

	hostDemand policy.Millicores
	perCPU     []meter
	staleSince time.Time // when the CPU's shares last needed working out; zero if they are up to date
	aboveHigh  []*cgroup

	watchers      []*watcher
	watchFailure  error
	losingNotices bool
	onWrite       func(dir, file, value string)
	reads, writes int64
	handles       int

	api apiServer
}

// New must be called inside the bubble. The node is closed when the test ends.
func New(t testing.TB, options Options) *Node {
	options.CPUs = cmp.Or(options.CPUs, 4)
	options.Memory = cmp.Or(options.Memory, 8*policy.GiB)
	options.PodsLimit = cmp.Or(options.PodsLimit, options.Memory)
	n := &Node{
		t:       t,
		options: options,
		dir:     t.TempDir(),
		mounts:  mountsFor(options.V2),
		files:   filesFor(options.V2),
		closed:  make(chan struct{}),
		groups:  map[string]*cgroup{},
		dirs:    map[string]location{},
		perCPU:  make([]meter, options.CPUs),
	}
	for id := range options.CPUs {
		n.online = n.online.Union(topology.NewCPUSet(id))
	}
	n.root = n.makeGroup("/")
	n.system = n.makeGroup("/system.slice")
	n.writeHostFiles()
	n.startAPI()
	t.Cleanup(n.Close)
	if !options.NoTree {
		n.MakeTree()
	}
	return n
}

// lock takes the mutex, and brings the model up to the present.
func (n *Node) lock() {
	n.mutex.Lock()
	n.now = time.Now()
	// Changes that are made at one instant are worked out together.
	if !n.staleSince.IsZero() && n.now.After(n.staleSince) {
		n.shareCPU(n.staleSince)
		n.staleSince = time.Time{}
	}
	n.countHighEvents()
}

func (n *Node) unlock() { n.mutex.Unlock() }

// Close ends the node's goroutines. It waits for a delivery that is under way.
func (n *Node) Close() {
	n.lock()
	if !n.isClosed() {
		close(n.closed)
	}
	for _, pod := range n.pods {
		if pod.exit != nil {
			pod.exit.Stop()
		}
	}
	n.dropConnections()
	n.unlock()
	n.workers.Wait()
}

func (n *Node) isClosed() bool {
	select {
	case <-n.closed:
		return true
	default:
		return false
	}
}

// Config returns ebbd's settings for this node. Its keys are dotted, so more settings can be appended.
func (n *Node) Config() string {
	return fmt.Sprintf(`kubernetes.kubeconfig = %q
kubernetes.node_name = %q
kubernetes.pod_source = 'api'
kubernetes.kubelet_url = %q
kubernetes.kubelet_certificate = %q
node.kubelet_dir = %q
node.log_dir = %q
`, n.Kubeconfig(), NodeName, ServerURL, n.dir+"/kubelet/kubelet.crt", n.dir+"/kubelet", n.dir+"/log")
}

// Kubeconfig is the path of a kubeconfig that names ServerURL.
func (n *Node) Kubeconfig() string { return n.dir + "/kubelet/kubeconfig" }

// Sysfs is a directory for topology.Read: one socket, and one thread for each core.
func (n *Node) Sysfs() string { return n.dir + "/sys" }

// MakePodLogs makes kubelet's log directory for a pod, as if it were in the namespace.
func (n *Node) MakePodLogs(namespace string, p *Pod) {
	n.check(os.MkdirAll(fmt.Sprintf("%s/log/pods/%s_%s_%s", n.dir, namespace, p.Name(), p.UID()), 0o700))
}

func (n *Node) linksDir() string { return n.dir + "/log/containers" }

func (n *Node) writeHostFiles() {
	write := func(path string, content any) {
		n.check(os.MkdirAll(filepath.Dir(path), 0o700))
		n.check(os.WriteFile(path, fmt.Appendln(nil, content), 0o600))
	}
	n.check(os.MkdirAll(n.linksDir(), 0o700))
	write(n.Kubeconfig(), fmt.Sprintf("clusters: [{cluster: {server: %q}}]", ServerURL))
	cpus := n.Sysfs() + "/devices/system/cpu"
	write(cpus+"/online", n.online)
	write(cpus+"/possible", n.online)
	for id := range n.online.All() {
		write(fmt.Sprintf("%s/cpu%d/topology/thread_siblings_list", cpus, id), id)
		write(fmt.Sprintf("%s/cpu%d/topology/physical_package_id", cpus, id), 0)
	}
}

// check does not stop the test, which only the test's own goroutine may do.
func (n *Node) check(err error) {
	if err != nil {
		n.t.Helper()
		n.t.Errorf("simnode: %v", err)
	}
}

func (n *Node) newID() uint64 {
	n.lastID++
	return n.lastID
}
