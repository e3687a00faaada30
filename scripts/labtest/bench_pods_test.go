//go:build lab

package labtest

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

func BenchmarkBeside110Pods(b *testing.B) {
	begin(b, "")
	installKoordinator(b)
	apply(b, "/usr/share/ebbd/rbac-pods.yaml")
	for i := range 55 {
		create(b, simplePod(fmt.Sprint("batch-", i), batch(100, "128Mi"), "pause").meta("labels", beLabel))
		create(b, simplePod(fmt.Sprint("service-", i), stringMap{"cpu": "10m"}, "pause"))
	}
	within(b, slow(5*time.Minute), func(c *check) {
		time.Sleep(2 * time.Second)
		assert.Len(c, get[struct{ Items []struct{} }](c, podsPath+"?fieldSelector=status.phase=Running").Items, 110)
	})
	testLink.build(b)
	everything := standIn + advertise + testLink.settings() + withMetrics + "report.topology = true\nreport.condition = true"
	for _, a := range chosen(b,
		agent{name: "ebbd, API watch", toml: "kubernetes.pod_source = 'api'"}, agent{name: "ebbd, /pods", toml: "kubernetes.pod_source = 'kubelet'"},
		agent{name: "koordlet", koordletMode: "cpuset"}, agent{name: "ebbd, everything on", toml: everything},
	) {
		if a.toml == everything {
			apply(b, strings.ReplaceAll(emptyMetric, "\t", " "))
			applySLO(b, "{enable: true}")
		}
		unit := a.use(b)
		if a.toml == everything {
			runIn(b, hostService(b), "while sleep 15; do curl -s -o /dev/null http://127.0.0.1:9731/metrics; done")
		}
		fmt.Printf("%s\n  idle: %s\n", a.name, footprint(b, mainPID(b, unit), time.Minute))
		if a.toml == everything {
			timeVerbs(b, "batch-0", func(args ...string) *exec.Cmd { return exec.Command("ebbd", args...) })
			break
		}
		timeLimits(b, a)
		timeRepair(b, a)
	}
	burner := start(b, greedy("burner").meta("labels", beLabel))
	spiker := start(b, service("spiker", "pause").withRequest("100m"))
	for _, a := range chosen(b, agent{name: "ebbd, quota", toml: "cpu.suppress = 'quota'"}, agent{name: "koordlet, cfsQuota", koordletMode: "cfsQuota"}) {
		a.use(b)
		capped := burner.cgroup()
		if a.koordletMode != "" {
			capped = bestEffort
		}
		calm := func() bool { return capped.QuotaMicros() > int64(40_000*cpus) }
		halved := func() bool { return capped.QuotaMicros() < int64(20_000*cpus) }
		fmt.Printf("%s\n  quota halved after a spike: %s\n", a.name, timeSpikes(b, 5, spiker.container("main"), calm, halved))
	}
}

// timeLimits follows each new pod until all three of its limits, and its container's, have held for a second.
func timeLimits(b *testing.B, a agent) {
	count := 12
	patience := 12 * time.Second
	if a.koordletMode != "" {
		count = 3
	}
	var containerTimes []time.Duration
	podsInTime := 0
	for i := range count {
		time.Sleep(rand.N(300 * time.Millisecond))
		p := create(b, halfCPUPod(fmt.Sprint("timed-", i, "-", time.Now().Unix()), "pause").meta("labels", beLabel))
		var sandbox string
		var main standin.Cgroup
		var born, podWrong, containerWrong time.Time
		for born.IsZero() || (time.Since(born) < patience && min(time.Since(podWrong), time.Since(containerWrong)) < time.Second) {
			for _, child := range p.cgroup().Children() {
				sandbox = cmp.Or(sandbox, child.Path)
				if child.Path != sandbox && born.IsZero() {
					main = child
					born = time.Now()
					containerWrong = time.Now()
				}
			}
			if !hasHalfCPU(p.cgroup()) {
				podWrong = time.Now()
			}
			if !born.IsZero() && !hasHalfCPU(main) {
				containerWrong = time.Now()
			}
			time.Sleep(500 * time.Microsecond)
		}
		containerTimes = append(containerTimes, containerWrong.Sub(born))
		if podWrong.Before(born) {
			podsInTime++
		}
		remove(b, p)
	}
	fmt.Printf("  pod's limits in force for good before its container's cgroup: %d of %d\n  container's limits in force for good (given up at %v): %s\n",
		podsInTime, count, patience, spread(containerTimes))
}

func timeRepair(b *testing.B, a agent) {
	group := running(b, "batch-0").cgroup()
	count := 21
	if a.koordletMode != "" {
		count = 1 // each takes up to a minute
	}
	var times []time.Duration
	for range count {
		timeUntil(time.Now(), func() bool { return group.MemoryBytes() == 128*mib })
		time.Sleep(50 * time.Millisecond)
		began := time.Now()
		require.NoError(b, group.Write("memory.limit_in_bytes", "memory.max", fmt.Sprint(1024*mib)))
		times = append(times, timeUntil(began, func() bool { return group.MemoryBytes() == 128*mib }))
	}
	fmt.Printf("  another writer's change repaired: %s\n", spread(times))
}
