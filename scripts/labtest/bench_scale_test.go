//go:build lab

package labtest

import (
	"fmt"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

func BenchmarkScale(b *testing.B) {
	node, pid := runOnStandIn(b, "")
	have := 0
	add := func(name string, resources stringMap) *standin.Pod {
		p, err := node.AddPod(name, resources)
		require.NoError(b, err)
		return p
	}
	for _, size := range []int{110, 1100} {
		for ; have < size; have += 2 {
			add(fmt.Sprint("batch-", have), batch(100, "128Mi"))
			add(fmt.Sprint("service-", have), stringMap{"cpu": "10m"})
		}
		time.Sleep(3 * time.Second)
		fmt.Printf("%d pods\n  idle: %s\n", size, footprint(b, pid, time.Minute))

		var times []time.Duration
		var last *standin.Pod
		const starts, repairs = 250, 250
		before := cpuTime(b, pid)
		tick := time.Tick(time.Second / 50)
		for range starts {
			<-tick
			if last != nil {
				require.NoError(b, node.RemovePod(last))
			}
			began := time.Now()
			last = add("churn", batch(500, "128Mi"))
			times = append(times, timeUntil(began, func() bool { return hasHalfCPU(last.Container) }))
		}
		fmt.Printf("  50 starts and ends a second: %v of CPU each; limited after %s\n", (cpuTime(b, pid)-before)/starts, spread(times))

		before = cpuTime(b, pid)
		tick = time.Tick(12 * time.Millisecond)
		for range repairs {
			<-tick
			require.NoError(b, last.Write("cpu.shares", "cpu.weight", "9"))
		}
		fmt.Printf("  a repair: %v of CPU\n", (cpuTime(b, pid)-before)/repairs)
		timeVerbs(b, "batch-0", func(args ...string) *exec.Cmd {
			if args[0] == "config" {
				return exec.Command("ebbd", "config", "--run-dir", node.Dir+"/run")
			}
			return node.Ebbd("ebbd", args...)
		})
	}
}
