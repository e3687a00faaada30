//go:build lab

package labtest

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/policy"
)

const podSeconds = 2

// startBacklog queues more short pods than the node has room for, beside one that runs throughout.
func startBacklog(t testing.TB) (anchor *pod) {
	withdrawLabCapacity(t)
	begin(t, advertise)
	startControlPlane(t)
	expectRoom(t)
	anchor = start(t, simplePod("anchor", stringMap{kube.BatchMemory: "32Mi"}, "pause"))
	apply(t, fmt.Sprintf(`
apiVersion: batch/v1
kind: Job
metadata: {name: queue}
spec:
  parallelism: 6
  completions: 10000
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template:
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 1
      containers:
        - {name: main, image: "localhost/workload:1", args: [burn, "0", "%d"], resources: {limits: {ebbd/batch-memory: %dMi}}}`,
		podSeconds, offeredMemory(t)*2/5/policy.MiB))
	// Its pods have finalizers, which only a running controller takes off.
	t.Cleanup(func() { sh(t, "kubectl delete job queue --cascade=foreground --timeout=5m") })
	return anchor
}

// offeredMemory waits out the moment for which a falling figure is away.
func offeredMemory(t testing.TB) (memory policy.Bytes) {
	eventually(t, func(c *check) {
		offer := node(c).Published()
		require.NotNil(c, offer)
		memory = offer.Memory
	})
	return memory
}

// boundPods also checks that kubelet has refused none.
func boundPods(t require.TestingT) (names []string) {
	for _, p := range get[struct{ Items []*pod }](t, podsPath).Items {
		assert.NotContains(t, p.Status.Reason, "OutOf", p.Metadata.Name)
		if p.Spec.NodeName != "" {
			names = append(names, p.Metadata.Name)
		}
	}
	return names
}

func expectBinding(t testing.TB) {
	t.Helper()
	before := boundPods(t)
	eventually(t, func(c *check) { assert.NotSubset(c, before, boundPods(c)) })
}

// closure is one way for a node to close, and the way back.
type closure struct {
	name          string
	close, reopen func()
}

func closures(t testing.TB) []closure {
	run := func(command string) func() { return func() { sh(t, "%s", command) } }
	reloadWith := func(toml string) func() { return func() { reload(t, advertise+toml) } }
	const noRestart = "/run/systemd/system/ebbd.service.d"
	t.Cleanup(run("rm -rf " + noRestart + "; systemctl daemon-reload; dpkg -s ebbd | grep -q 'ok installed' || dpkg -i /root/ebbd.deb"))
	sh(t, `mkdir -p %s; printf '[Service]\nRestart=no\n' >%[1]s/no.conf; systemctl daemon-reload`, noRestart)
	return []closure{
		{name: "drain", close: run("ebbd drain"), reopen: run("ebbd resume")},
		{name: "hold", close: run("ebbd hold"), reopen: run("ebbd resume")},
		{name: "annotation", close: run("kubectl annotate node lab ebbd/order=drain"), reopen: run("kubectl annotate node lab ebbd/order-")},
		{name: "stop", close: run("systemctl stop ebbd"), reopen: run("systemctl start ebbd")},
		{name: "removal", close: run("dpkg -r ebbd"), reopen: run("dpkg -i /root/ebbd.deb")},
		{name: "observe", close: reloadWith("mode = 'observe'"), reopen: reloadWith("")},
		{name: "shortage", close: reloadWith("capacity.memory_percent = 1"), reopen: reloadWith("")},
		{
			name:   "crash",
			close:  func() { require.NoError(t, syscall.Kill(mainPID(t, "ebbd"), syscall.SIGKILL)) },
			reopen: run("systemctl start ebbd"),
		},
	}
}

func TestAClosedNodeGetsNoMorePods(t *testing.T) {
	anchor := startBacklog(t)
	for _, each := range closures(t) {
		t.Log(each.name)
		expectBinding(t)
		each.close()
		eventually(t, func(c *check) { assert.Nil(c, node(c).Published(), each.name) })
		time.Sleep(slow(time.Second)) // for a binding that was under way
		bound := boundPods(t)

		// A restarted kubelet admits the running pods again. Meanwhile the queue's pods end, and leave their room.
		sh(t, "systemctl restart kubelet")
		awaitKubelet(t)
		eventually(t, func(c *check) {
			assert.Equal(c, "pod/anchor", sh(c, "kubectl get pods -o name --field-selector spec.nodeName=lab,status.phase!=Succeeded,status.phase!=Failed"))
		})
		time.Sleep(slow(2 * time.Second))
		assert.Subset(t, bound, boundPods(t), each.name)
		assertAlive(t, anchor)
		each.reopen()
	}
	expectBinding(t)
}

func TestAFallingFigureFailsNoPod(t *testing.T) {
	anchor := startBacklog(t)
	expectBinding(t)
	full := offeredMemory(t)
	reload(t, advertise+"capacity.memory_percent = 45")
	eventually(t, func(c *check) {
		offer := node(c).Published()
		require.NotNil(c, offer)
		assert.Less(c, offer.Memory, full*4/5)
	})
	expectBinding(t)
	sh(t, "systemctl restart kubelet")
	expectBinding(t)
	assertAlive(t, anchor)
}

func TestDrainWaitsForBatch(t *testing.T) {
	anchor := startBacklog(t)
	witness := start(t, simplePod("witness", nil, "pause"))
	expectBinding(t)
	output, err := try("ebbd drain --wait --timeout 2s")
	require.Error(t, err)
	assert.Contains(t, output, "batch pods are still running")
	assert.False(t, anchor.evicted())

	running := status(t).Pods[policy.KindBatch]
	assert.Contains(t, sh(t, "ebbd drain --evict --wait --timeout 5m"), "No batch pod is left")
	assert.True(t, anchor.evicted())
	assert.LessOrEqual(t, status(t).Evictions.Accepted, uint64(running))
	assertAlive(t, witness)

	sh(t, "kubectl annotate node lab ebbd/order=\"drain until $(date -uIs -d '%d seconds')\"", int(slow(5*time.Second).Seconds()))
	eventually(t, func(c *check) { assert.NotEmpty(c, status(c).Orders.Annotation) })
	output, err = try("ebbd resume")
	require.Error(t, err)
	assert.Contains(t, output, "kubectl annotate")
	expectBinding(t)
}

func BenchmarkClosing(b *testing.B) {
	startBacklog(b)
	for _, each := range closures(b) {
		var times []time.Duration
		for range 3 {
			expectBinding(b)
			closed := make(chan time.Duration)
			began := time.Now()
			go func() {
				closed <- timeUntil(began, func() bool { return node(b).Published() == nil })
			}()
			each.close()
			times = append(times, <-closed)
			each.reopen()
		}
		fmt.Printf("from %s to a Node with no offer: %s\n", each.name, spread(times))
	}
}
