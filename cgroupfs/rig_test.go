package cgroupfs_test

import (
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
	"github.com/ebbd/ebbd/topology"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	unlimitedCPU    = policy.Millicores(policy.Unlimited)
	unlimitedMemory = policy.Bytes(policy.Unlimited)
	allCPUs         = "0-3"
)

// rig is a tree on a simulated node. The test's goroutine is the tree's.
type rig struct {
	*testing.T
	node    *simnode.Node
	kernel  cgroupfs.Kernel // the node's, unless the test wraps it
	v2      bool
	runDir  string
	tree    *cgroupfs.Tree // nil while none is open
	found   []cgroupfs.Pod // by Open
	changes []cgroupfs.Change
	posted  chan func()
}

func onEveryNode(t *testing.T, test func(*rig)) {
	onV1(t, test)
	onV2(t, test)
}

func onV1(t *testing.T, test func(*rig)) {
	onNode(t, "v1 cgroupfs", simnode.Options{}, test)
	onNode(t, "v1 systemd", simnode.Options{Systemd: true}, test)
}

func onV2(t *testing.T, test func(*rig)) {
	onNode(t, "v2 cgroupfs", simnode.Options{V2: true}, test)
	onNode(t, "v2 systemd", simnode.Options{V2: true, Systemd: true}, test)
}

func onNode(t *testing.T, name string, options simnode.Options, test func(*rig)) {
	t.Run(name, func(t *testing.T) {
		synctest.Test(t, func(t *testing.T) {
			r := &rig{T: t, node: simnode.New(t, options), v2: options.V2, runDir: t.TempDir(), posted: make(chan func(), 1024)}
			r.kernel = r.node.Kernel()
			test(r)
			r.close()
			assert.Zero(t, r.node.OpenHandles())
		})
	})
}

func (r *rig) layout() *cgroupfs.Layout {
	layout, err := cgroupfs.Locate(r.kernel, "")
	require.NoError(r, err)
	return layout
}

func (r *rig) checkpoint() string { return filepath.Join(r.runDir, "cpu_manager_state") }

func (r *rig) journalPath() string { return filepath.Join(r.runDir, "undo.jsonl") }

// open starts as a new process would.
func (r *rig) open() { r.openAt(r.layout()) }

func (r *rig) openAt(layout *cgroupfs.Layout) {
	r.close()
	r.tree, r.found = cgroupfs.Open(layout, cgroupfs.Options{
		RunDir:     r.runDir,
		Checkpoint: r.checkpoint(),
		LogLinks:   filepath.Join(r.node.Sysfs(), "../log/containers"),
		Post:       func(function func()) { r.posted <- function },
		Report:     func(change cgroupfs.Change) { r.changes = append(r.changes, change) },
	})
}

func (r *rig) enforce() {
	r.open()
	r.tree.Enforce(false)
	r.tree.Check()
	r.settle()
}

func (r *rig) close() {
	if r.tree != nil {
		r.tree.Close()
		r.tree = nil
	}
}

func (r *rig) restore(scope cgroupfs.Scope) (groups int) {
	groups, err := r.tryRestore(scope)
	require.NoError(r, err)
	return groups
}

func (r *rig) tryRestore(scope cgroupfs.Scope) (groups int, err error) {
	layout, _, err := cgroupfs.Recorded(r.kernel, r.runDir)
	if err != nil {
		layout = r.layout()
	}
	r.openAt(layout)
	defer r.close()
	return r.tree.Restore(scope)
}

// settle runs what has been posted, until nothing more happens at this instant.
func (r *rig) settle() {
	for {
		synctest.Wait()
		if len(r.posted) == 0 {
			return
		}
		function := <-r.posted
		function()
	}
}

// pass lets time go by, with the daemon's retries.
func (r *rig) pass(length time.Duration) {
	const step = 50 * time.Millisecond
	for range length / step {
		r.settle()
		time.Sleep(step)
		r.tree.Retry()
	}
	r.settle()
}

// reported returns the changes of one kind so far.
func (r *rig) reported(kind cgroupfs.ChangeKind) []cgroupfs.Change {
	r.settle()
	return slices.DeleteFunc(slices.Clone(r.changes), func(change cgroupfs.Change) bool { return change.Kind != kind })
}

func (r *rig) byVersion(v1, v2 string) string {
	if r.v2 {
		return v2
	}
	return v1
}

func (r *rig) weightFile() string { return r.byVersion("cpu.shares", "cpu.weight") }
func (r *rig) quotaFile() string  { return r.byVersion("cpu.cfs_quota_us", "cpu.max") }
func (r *rig) memoryFile() string { return r.byVersion("memory.limit_in_bytes", "memory.max") }

// write writes as another program.
func (r *rig) write(g simnode.Group, file, value string) {
	r.Helper()
	require.NoError(r, g.Write(file, value))
}

// batchSpec has limits of one CPU and 1 GiB.
func batchSpec() *policy.Pod {
	amounts := policy.Amounts{CPU: policy.OneCPU, Memory: policy.GiB}
	container := policy.Container{Name: "main", Batch: policy.Resources{Request: amounts, Limit: amounts}}
	return &policy.Pod{Containers: []policy.Container{container}}
}

// nativeBatchSpec is batch by its label, and has native limits of one CPU and 1 GiB.
func nativeBatchSpec() *policy.Pod {
	main := batchSpec().Containers[0]
	return &policy.Pod{Class: "BE", Containers: []policy.Container{{Name: "main", Native: main.Batch}}}
}

var nativeResources = map[string]string{"cpu": "1", "memory": "1Gi"}

// plan gives a pod its own limits, as the daemon does once it has the spec.
func (r *rig) plan(pod *simnode.Pod, in policy.PodInput) {
	r.settle()
	r.tree.SetPodPlan(pod.UID(), policy.PlanPod(in))
	r.tree.ContainerStarted(pod.ContainerID(), "main")
	r.pass(time.Second)
}

func (r *rig) addBatch() *simnode.Pod {
	pod := r.node.AddPod(simnode.PodSpec{})
	r.plan(pod, policy.PodInput{Pod: batchSpec(), Tier: policy.BestEffort})
	return pod
}

func (r *rig) addNativeBatch() *simnode.Pod {
	pod := r.node.AddPod(simnode.PodSpec{Resources: nativeResources})
	r.plan(pod, policy.PodInput{Pod: nativeBatchSpec(), Tier: policy.Guaranteed})
	return pod
}

func (r *rig) restrict(pod *simnode.Pod, restriction policy.Restriction) {
	r.settle()
	r.tree.Restrict(pod.UID(), restriction)
	r.settle()
}

func share(quota policy.Millicores) policy.Restriction {
	restriction := policy.Unrestricted()
	restriction.Share = quota
	return restriction
}

func placedOn(cpus ...int) policy.Restriction {
	restriction := policy.Unrestricted()
	restriction.CPUs = topology.NewCPUSet(cpus...)
	return restriction
}

func boundAt(hard policy.Bytes) policy.Restriction {
	restriction := policy.Unrestricted()
	restriction.Bound.Hard = hard
	return restriction
}

// everything restricts a pod in each way there is.
func everything() policy.Restriction {
	return policy.Restriction{
		Share: 250,
		CPUs:  topology.NewCPUSet(3),
		Bound: policy.MemoryBound{Soft: 256 * policy.MiB, Hard: 512 * policy.MiB},
		Disks: cappedOn(sda).Disks,
	}
}

// state is the text of files by their path. It has the CPUs in effect, since v2 cannot empty a cpuset again.
type state map[string]string

// stateOf reads all that ebbd may write, in the roots and in some pods.
func (r *rig) stateOf(pods ...*simnode.Pod) state {
	groups := []simnode.Group{r.node.PodsRoot(), r.node.Burstable(), r.node.BestEffort()}
	for _, pod := range pods {
		groups = append(groups, pod.Group(), pod.Sandbox(), pod.Container())
	}
	all := state{}
	for _, g := range groups {
		all[g.Path()+"/CPUs"] = g.CPUs().String()
		for _, file := range []string{r.weightFile(), r.quotaFile(), r.memoryFile(), "memory.high", "io.weight", "io.bfq.weight", r.readBytesFile(), "cpu.idle"} {
			all[g.Path()+"/"+file] = g.Read(file)
		}
	}
	return all
}

// assertOwnLimits checks for those of batchSpec.
func (r *rig) assertOwnLimits(pod *simnode.Pod) {
	r.Helper()
	for _, g := range []simnode.Group{pod.Group(), pod.Container()} {
		assert.True(r, g.HasShares(1024), g.Path())
		assert.Equal(r, policy.OneCPU, g.Quota(), g.Path())
		assert.Equal(r, policy.GiB, g.MemoryLimit(), g.Path())
		assert.Equal(r, allCPUs, g.CPUs().String(), g.Path())
	}
}

// assertNoErrors also counts the writes that worked at a later try.
func (r *rig) assertNoErrors() {
	r.Helper()
	assert.Zero(r, r.tree.Counters().Errors)
}
