//go:build lab

package labtest

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// BenchmarkBurst has a service use 70% of its limit of half a CPU, on an idle node.
func BenchmarkBurst(b *testing.B) {
	begin(b, "")
	annotations := map[string]string{
		"ebbd":                        `{"policy":"auto"}`,
		"koordlet, auto":              `{"policy":"auto"}`,
		"koordlet, the kernel's only": `{"policy":"cpuBurstOnly"}`,
		"koordlet, that at 100%":      `{"policy":"cpuBurstOnly","cpuBurstPercent":100}`,
	}
	agents := []agent{noAgent, {name: "ebbd"}}
	for name := range annotations {
		if name != "ebbd" {
			agents = append(agents, agent{name: name, koordletMode: "cpuset"})
		}
	}
	agents = chosen(b, agents...)

	all := make([]trials, len(agents))
	quotas := make([]int64, len(agents))
	for range setting("REPEATS", 10) {
		for _, i := range rand.Perm(len(agents)) {
			// Each gets a new pod, since koordlet undoes nothing.
			web := start(b, burstingPod("web").meta("annotations", stringMap{"koordinator.sh/cpuBurst": annotations[agents[i].name]}))
			agents[i].use(b)
			const warmup, length = 5 * time.Second, 10 * time.Second
			output, err := web.container("main").Command("workload", "serve", "2", "5000", "0.175", fmt.Sprint(warmup.Seconds()), fmt.Sprint(length.Seconds())).Output()
			require.NoError(b, err)
			var t trial
			require.NoError(b, json.Unmarshal(output, &t.micros))
			slices.Sort(t.micros)
			all[i] = append(all[i], t)
			quotas[i] = max(quotas[i], web.container("main").QuotaMicros())
			removeAllPods(b)
		}
	}
	fmt.Println("| Agent | p99, ms | The highest quota at a trial's end, millicores |\n|---|--:|--:|")
	for i, a := range agents {
		fmt.Printf("| %s | %s | %d |\n", a.name, all[i].within(0.99), quotas[i]/100)
	}
}
