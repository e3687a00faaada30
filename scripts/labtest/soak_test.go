//go:build lab

package labtest

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cilium/ebpf"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/scripts/standin"
)

// The released build refuses keys that it does not know.
const soakReleased = withMetrics + "report.topology = true\nreport.condition = true\n"

var soakBase = soakReleased + testLink.settings()

var soakSettings = []string{"", "cpu.idle = 'never'", "cpu.suppress = 'quota'\ncpu.threshold_percent = 30", "cpu.suppress = 'cpuset'\ncpu.threshold_percent = 0", "cpu.tolerated_wait = '100us'", "disk.tolerated_wait = '100us'", "disk.protect = false", "network.protect = false"}

type soak struct {
	*testing.T
	random *rand.Rand
	mutex  sync.Mutex
	live   []*pod
	made   int

	resizable, resident *pod
	volume              string
	sender              *pod
	sent                *peer

	downgraded  sync.Mutex // held while the released build, which restricts the BestEffort root, is installed
	answersFrom time.Time  // for what is in the logs. The released build fails some starts
}

type fault struct {
	name     string
	weight   int
	replaces bool // the daemon's process, which would hide a leak
	inject   func()
}

func (s *soak) faults() []fault {
	signal := func(signal syscall.Signal) { require.NoError(s, syscall.Kill(mainPID(s, "ebbd"), signal)) }
	frozen := func(meanwhile func()) {
		pid := mainPID(s, "ebbd")
		require.NoError(s, syscall.Kill(pid, syscall.SIGSTOP))
		meanwhile()
		require.NoError(s, syscall.Kill(pid, syscall.SIGCONT))
	}
	restart := func(unit string) func() {
		return func() { sh(s, "systemctl reset-failed kubelet %s; systemctl restart %[1]s", unit) }
	}
	faults := []fault{
		{name: "kill ebbd", weight: 3, replaces: true, inject: func() { signal(syscall.SIGKILL) }},
		{name: "restart ebbd", weight: 3, replaces: true, inject: restart("ebbd")},
		{name: "freeze ebbd", weight: 2, replaces: true, inject: func() { frozen(func() { time.Sleep(time.Duration(s.random.IntN(3500)) * time.Millisecond) }) }},
		{name: "downgrade and upgrade", weight: 2, replaces: true, inject: s.downgradeAndUpgrade},
		{name: "restart kubelet", weight: 2, inject: restart("kubelet")},
		{name: "restart containerd", weight: 1, inject: restart("containerd")},
		{name: "restart the API server", weight: 1, inject: restart("kube-apiserver")},
		{name: "reload systemd", weight: 5, inject: func() { sh(s, "systemctl daemon-reload") }},
		{name: "change the settings", weight: 5, inject: func() { reload(s, soakBase+soakSettings[s.random.IntN(len(soakSettings))]) }},
		{name: "bad configuration", weight: 3, inject: func() {
			sh(s, "echo '[cpu' >/etc/ebbd/conf.d/bad.toml; ! systemctl reload ebbd; systemctl kill --kill-who=main -s HUP ebbd; sleep 0.1; rm /etc/ebbd/conf.d/bad.toml")
		}},
		{name: "rotate the client certificate", weight: 2, inject: func() {
			sh(s, `cd /etc/kubernetes/pki; openssl req -new -key kubelet.key -subj /O=system:nodes/CN=system:node:lab |
				openssl x509 -req -CA ca.crt -CAkey ca.key -days 30 -out rotated.crt; mv rotated.crt kubelet.crt`)
		}},
		{name: "overflow inotify's queue", weight: 2, replaces: true, inject: func() { frozen(s.flood) }},
		{name: "ask for a resize that is refused", weight: 3, inject: func() {
			s.resizable.resize(s.T, size{cpuRequest: 900_000, memoryRequest: 8, cpu: 900_000, memory: 16 << (s.random.IntN(2) * 14)})
			eventually(s, func(c *check) { assert.True(c, s.resizable.hasCondition(c, "PodResizePending")) })
			s.resizable.resize(s.T, firstSize)
		}},
		{name: "cap the disk", weight: 3, replaces: true, inject: s.capTheDisk},
		{name: "lose the uplink's name", weight: 2, inject: func() {
			reload(s, strings.Replace(soakBase, "uplink", "other", 1))
			eventually(s, func(c *check) { assert.Contains(c, problems(c), health.NetworkFailing) })
			reload(s, soakBase)
		}},
		{name: "keep the runtime short of CPU", weight: 2, inject: func() { sh(s, "workload burn %d 3", 2*cpus) }},
	}
	faults = append(faults, s.fileFaults()...)
	if emulated {
		faults = append(faults, fault{name: "exhaust the watches", weight: 3, inject: func() {
			sh(s, "old=$(sysctl -n fs.inotify.max_user_watches); sysctl -q fs.inotify.max_user_watches=1; sleep 8; sysctl -q fs.inotify.max_user_watches=$old")
		}}, fault{name: "take a CPU offline or online", weight: 4, inject: func() {
			sh(s, "file=/sys/devices/system/cpu/cpu%d/online; echo $((1 - $(cat $file))) >$file", cpus-1-s.random.IntN(min(3, cpus-1)))
		}})
	}
	return faults
}

func (s *soak) downgradeAndUpgrade() {
	s.downgraded.Lock()
	defer s.downgraded.Unlock()
	s.expectNoHarm()
	writeConfig(s, soakReleased)
	downgrade(s)
	eventually(s, func(c *check) { assert.NotEqualValues(c, unlimited, bestEffort.MemoryBytes(), "the release's bound") })
	writeConfig(s, soakBase)
	upgrade(s)
	eventually(s, func(c *check) { assertStockRoot(c) })
	s.answersFrom = time.Now().Add(slow(time.Second))
}

// capTheDisk has a later process lift the cap, from the pods that have come meanwhile too.
func (s *soak) capTheDisk() {
	reload(s, soakBase)
	job := s.resident.container("main")
	stop := largeReads.start(s, job, s.volume)
	sh(s, "ebbd hold")
	eventually(s, func(c *check) { assert.NotEmpty(c, diskCapsOver(job)) })
	time.Sleep(time.Duration(s.random.IntN(1000)) * time.Millisecond)
	sh(s, "systemctl kill --kill-who=main -s KILL ebbd")
	stop()
	eventually(s, func(c *check) { sh(c, "ebbd resume") })
	eventually(s, func(c *check) {
		for _, pod := range podGroups() {
			for _, container := range pod.Children() {
				assert.Empty(c, diskCapsOver(container), container.Path)
			}
		}
	})
}

// expectLinkLimited also finds a connection that was lost at any time.
func (s *soak) expectLinkLimited() {
	reload(s, soakBase)
	sh(s, "ebbd hold")
	expectMegabits(s, s.sent, 2, 7, "batch on hold")
	sh(s, "ebbd resume")
	assertAlive(s.T, s.sender)
	remove(s, s.sender)
}

// flood alternates between two files, because inotify merges repeated events. It keeps them open, or on the emulator
// it would outlast the watchdog of the frozen daemon.
func (s *soak) flood() {
	most, err := strconv.Atoi(sh(s, "cat /proc/sys/fs/inotify/max_queued_events"))
	require.NoError(s, err)
	files := byVersion([]string{"notify_on_release", "cgroup.clone_children"}, []string{"cgroup.max.depth", "cgroup.max.descendants"})
	value := byVersion("0", "max")
	var opened []*os.File
	for _, name := range files {
		file, err := os.OpenFile(podsRoot.Mounts.Dirs[0]+bestEffort.Path+"/"+name, os.O_WRONLY, 0)
		require.NoError(s, err)
		defer file.Close()
		opened = append(opened, file)
	}
	for i := range most + 1 {
		_, err := opened[i%2].WriteString(value)
		require.NoError(s, err)
	}
}

func TestSoak(t *testing.T) {
	count := setting("FAULTS", 500)
	seed := setting("SEED", 1)
	s := &soak{T: t, random: rand.New(rand.NewPCG(uint64(seed), 0))}
	testLink.build(t)
	begin(t, soakBase)
	t.Cleanup(func() {
		sh(t, "for file in /sys/devices/system/cpu/cpu[1-9]/online; do grep -q 1 $file || echo 1 >$file; done")
	})
	unmount := s.mountSmallDisks()
	since := time.Now()
	s.answersFrom = since
	protected := start(t, simplePod("service", stringMap{"cpu": "500m", "memory": "128Mi"}, "pause"))
	work := "burn 1"
	if emulated {
		work = "pause"
	}
	resident := start(t, halfCPUPod("resident", work))
	s.resident = resident
	dir := mountVolume(t, slowDisk, "ext4")
	layFile(t, dir)
	s.volume = dir
	s.resizable = start(t, resizablePod("resizable"))

	s.sent = bulk("send", 2).far(t)
	s.sender = start(t, s.sent.pod("sender", smallBatch))

	// A short schedule may not have this fault.
	s.downgradeAndUpgrade()

	ctx, cancel := context.WithCancel(background)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer cancel()
	workers.Go(func() { s.churn(ctx) })
	workers.Go(func() { s.guard(ctx, protected) })

	// The last fifth leaves one process running, so that a leak has time to show.
	var before map[string]int64
	tally := map[string]int{}
	faults := s.faults()
	for i := 0; i < count && !t.Failed(); i++ {
		if i == count*4/5 {
			faults = slices.DeleteFunc(faults, func(f fault) bool { return f.replaces })
			before = s.holdings()
		}
		f := s.pick(faults)
		tally[f.name]++
		t.Logf("%s %s", time.Now().Format("15:04:05.000"), f.name)
		f.inject()
		s.expectRecovery(fmt.Sprintf("fault %d of seed %d, %s", i, seed, f.name))
	}
	cancel()
	workers.Wait()
	t.Logf("%d pods made in %v; faults: %v", s.made, time.Since(since).Round(time.Second), tally)

	for _, p := range s.live {
		remove(t, running(t, p.Metadata.Name))
	}
	s.expectNoHarm()
	assertAlive(t, s.resizable)
	remove(t, s.resizable)
	s.expectLinkLimited()
	assert.Empty(t, sh(t, "journalctl -q -u ebbd --since @%d | grep -E 'panic|fatal error' || true", since.Unix()))
	s.expectNoLeak(before)

	sh(t, "systemctl stop ebbd; ebbd restore")
	unmount()
	sh(t, "dpkg -P ebbd; test ! -e /run/ebbd -a ! -e /var/lib/ebbd")
	assert.Empty(t, restrictionsOver(resident.container("main")))
	assert.Equal(t, usualPolicy, policiesIn(t, resident.container("main")))
	assert.Equal(t, usualHostWeight(), hostWeight())
	for _, group := range append(resident.cgroup().Children(), resident.cgroup(), bestEffort) {
		assert.True(t, stock.heldBy(group), group.Path)
		assert.Equal(t, podsRoot.CPUs(), group.CPUs(), group.Path)
		assert.Equal(t, "0", group.Read("cpu.idle", "cpu.idle"))
	}
	sh(t, "dpkg -i /root/ebbd.deb")
}

// expectNoHarm reads the logs. Restarts of kubelet and containerd fail some starts too, but not on a cgroup file.
func (s *soak) expectNoHarm() {
	const pattern = `cpu-shares|OOM-killed|TaskOOM|failed to write .*(cpuset\.|cpu\.cfs|cpu\.max|memory\.)|cpu\.(shares|weight).*invalid argument`
	assert.Empty(s, sh(s, "journalctl -q -u kubelet -u containerd --since @%d | grep -E '%s' || true", s.answersFrom.Unix(), pattern))
}

func (s *soak) pick(faults []fault) fault {
	for {
		f := faults[s.random.IntN(len(faults))]
		if s.random.IntN(5) < f.weight {
			return f
		}
	}
}

// churn keeps a few batch pods, and replaces the oldest once the newest has got its container.
func (s *soak) churn(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(slow(200 * time.Millisecond)) {
		s.mutex.Lock()
		live := slices.Clone(s.live)
		s.mutex.Unlock()
		var created pod
		if len(live) > 0 && len(live[len(live)-1].cgroup().Children()) < 2 {
			continue
		}
		s.made++
		err := admin.Send(background, "POST", podsPath, kube.JSON, halfCPUPod(fmt.Sprint("churn-", s.made), "pause"), &created)
		if err != nil {
			continue
		}
		live = append(live, &created)
		s.mutex.Lock()
		s.live = live[max(0, len(live)-4):]
		s.mutex.Unlock()
		for len(live) > 4 {
			if err := admin.Send(background, "DELETE", podsPath+"/"+live[0].Metadata.Name, "", nil, nil); err == nil || kube.StatusCode(err) == 404 {
				break
			}
			time.Sleep(200 * time.Millisecond)
		}
	}
}

// guard checks what must hold at every moment.
func (s *soak) guard(ctx context.Context, protected *pod) {
	describe := func() string {
		main := protected.container("main")
		return fmt.Sprint(protected.cgroup().Weight(), protected.cgroup().QuotaMicros(), protected.cgroup().MemoryBytes(),
			main.QuotaMicros(), main.MemoryBytes(), main.Read("cpuset.cpus", "cpuset.cpus"), diskCapsOver(main))
	}
	// The effective CPUs would change when one is taken offline.
	describeRoot := func() string {
		return fmt.Sprint(bestEffort.QuotaMicros(), bestEffort.MemoryBytes(), bestEffort.SoftMemoryBytes(),
			strings.Fields(bestEffort.Read("cpuset.cpus", "cpuset.cpus")))
	}
	stockRoot := fmt.Sprint(unlimited, unlimited, unlimited, strings.Fields(byVersion(podsRoot.CPUs(), "")))
	for original := describe(); ctx.Err() == nil && !s.Failed(); time.Sleep(slow(25 * time.Millisecond)) {
		assert.Equal(s, original, describe(), "a service's cgroup was changed")
		if s.downgraded.TryLock() {
			assert.Equal(s, firstSize.memory*mib, s.resizable.container("main").MemoryBytes(), "a refused resize was applied")
			assert.Equal(s, stockRoot, describeRoot(), "the BestEffort root was restricted")
			s.downgraded.Unlock()
		}
	}
}

// expectRecovery gives ebbd one second from having a pod list. It asks only for the groups that exist by then.
func (s *soak) expectRecovery(after string) {
	time.Sleep(100 * time.Millisecond)
	awaitAPI(s)
	awaitKubelet(s)
	eventually(s, func(c *check) { assert.NotEqual(c, "none", status(c).PodSource, after) })
	assert.GreaterOrEqual(s, int64(status(s).CPU.Cap), int64(floorMillicores), "batch is below its floor after %s", after)
	s.mutex.Lock()
	groups := map[*pod][]standin.Cgroup{}
	for _, p := range s.live {
		groups[p] = p.cgroup().Children()
	}
	s.mutex.Unlock()
	limited := func(group standin.Cgroup) bool { return hasHalfCPU(group) || group.Weight() == 0 } // or has gone
	require.EventuallyWithT(s, func(c *check) {
		for p, children := range groups {
			free := slices.DeleteFunc(slices.Clone(children), limited)
			assert.True(c, len(children) == 0 || limited(p.cgroup()), p.Metadata.Name)
			assert.LessOrEqual(c, len(free), len(p.sandboxes()), "%s: only a sandbox has no limits: %s", p.Metadata.Name, describeLimits(free))
		}
	}, slow(time.Second), 20*time.Millisecond, after)
}

func describeLimits(groups []standin.Cgroup) (text string) {
	for _, group := range groups {
		text += fmt.Sprintln(group.Weight(), group.QuotaMicros(), group.MemoryBytes())
	}
	return text
}

// sandboxes lists those of the pod's groups that containerd does not know as containers.
func (p *pod) sandboxes() []standin.Cgroup {
	return slices.DeleteFunc(p.cgroup().Children(), func(group standin.Cgroup) bool {
		id := regexp.MustCompile(`[0-9a-f]{64}`).FindString(group.Path)
		bundle, _ := os.ReadFile("/run/containerd/io.containerd.runtime.v2.task/k8s.io/" + id + "/config.json")
		return strings.Contains(string(bundle), `"io.kubernetes.cri.container-type":"container"`)
	})
}

func (s *soak) holdings() map[string]int64 {
	exposed := sh(s, "curl -sf http://127.0.0.1:9731/metrics")
	held := map[string]int64{}
	for _, name := range []string{"go_goroutines", "process_open_fds", "process_resident_memory_bytes"} {
		value, err := strconv.ParseFloat(regexp.MustCompile("\n" + name + ` (\S+)`).FindStringSubmatch(exposed)[1], 64)
		require.NoError(s, err)
		held[name] = int64(value)
	}
	return held
}

func (s *soak) expectNoLeak(before map[string]int64) {
	reload(s, soakBase)
	within(s, slow(2*time.Minute), func(c *check) { assert.Len(c, podGroups(), 2) })
	time.Sleep(2 * time.Second)
	after := s.holdings()
	pid := mainPID(s, "ebbd")
	slack := map[string]int64{"go_goroutines": 6, "process_open_fds": 4, "process_resident_memory_bytes": 6 * mib}
	for _, name := range slices.Sorted(maps.Keys(slack)) {
		s.Logf("%s: %d, then %d", name, before[name], after[name])
		assert.LessOrEqual(s, after[name], before[name]+slack[name], name)
	}

	// The kernel's own count: the four roots, the batch pod and its containers in each hierarchy, crun's inner group,
	// and the log links.
	info, err := os.ReadFile(descriptorsWith(s, pid, "inotify wd")[0])
	require.NoError(s, err)
	assert.LessOrEqual(s, strings.Count(string(info), "inotify wd"), byVersion(3, 1)*7+2)

	assert.Len(s, descriptorsWith(s, pid, "link_type:\tcgroup"), 2, "the batch pod's programs for the network")

	pods, err := ebpf.NewMapFromID(ebpf.MapID(procField(s, descriptorsWith(s, pid, "value_size:\t24\nmax_entries:\t4096")[0], "map_id")))
	require.NoError(s, err)
	defer pods.Close()
	entries := 0
	for iterator := pods.Iterate(); iterator.Next(new(uint64), new([3]uint64)); {
		entries++
	}
	assert.Equal(s, 2, entries, "BPF entries")
}
