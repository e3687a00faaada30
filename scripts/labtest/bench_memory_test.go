//go:build lab

package labtest

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
)

// A service and seven batch pods grow by 200 MiB a second in all, from 1.7 to 3.1 GiB in a pods root of 3 GiB.
const (
	growers    = 7
	growerMiB  = 240
	serviceMiB = 1500
)

func BenchmarkMemory(b *testing.B) {
	shrinkPodsRoot(b)
	begin(b, "memory.evict = 'always'")
	apply(b, protectedByLabel)
	for _, withEbbd := range []bool{true, false} {
		runs := setting("REPEATS", 20)
		if !withEbbd {
			runs = min(runs, 3)
			sh(b, "systemctl stop ebbd; ebbd restore")
		}
		var total outcome
		for range runs {
			total.run(b, withEbbd)
			removeAllPods(b)
		}
		fmt.Printf("with ebbd: %v, %d runs: service killed %d, batch killed by the kernel %d, evicted %d, of them needlessly %d\n",
			withEbbd, runs, total.servicesKilled, total.batchKilled, total.evicted, total.needless)
		if withEbbd {
			fmt.Println("  from the threshold to the API server's answer:", spread(total.delays))
		}
	}
}

type outcome struct {
	servicesKilled, batchKilled, evicted, needless int
	delays                                         []time.Duration
}

func headroomMiB() int64 {
	inactive := statField(podsRoot.Read("memory.stat", "memory.stat"), byVersion("total_inactive_file", "inactive_file"))
	return (podsRoot.MemoryBytes() - podsRoot.UsedBytes() + inactive) / mib
}

func (o *outcome) run(b *testing.B, withEbbd bool) {
	grower := fmt.Sprint("hog 14 ", growerMiB, " 125")
	manifests := []manifest{service("service", fmt.Sprint("hog 102 ", serviceMiB, " 900"))}
	for i := range growers {
		manifests = append(manifests, simplePod(fmt.Sprint("grower-", i), batch(200, "300Mi"), grower))
	}
	// The first two choices are one that its budget blocks and one that ignores SIGTERM: they request the least.
	manifests[1] = simplePod("blocked", batch(200, "280Mi"), grower).meta("labels", stringMap{"keep": "yes"})
	manifests[2] = simplePod("stubborn", batch(200, "290Mi"), grower).spec("terminationGracePeriodSeconds", 600)
	var pods []*pod
	for _, m := range manifests {
		withEnv(m.main(), "HELD")
		if m.Metadata["name"] == "stubborn" {
			withEnv(m.main(), "HELD", "STUBBORN")
		}
		create(b, m.spec("restartPolicy", "Never"))
	}
	for _, m := range manifests {
		pods = append(pods, running(b, m.Metadata["name"].(string)))
	}
	began := time.Now()
	for _, p := range pods {
		p.container("main").Signal(syscall.SIGUSR1)
	}
	for headroomMiB() >= evictionLineMiB {
		require.Less(b, time.Since(began), time.Minute)
		time.Sleep(2 * time.Millisecond)
	}
	crossed := time.Now()
	time.Sleep(time.Until(began.Add(10500 * time.Millisecond)))

	evicted := 0
	for i, p := range pods {
		switch {
		case i > 0 && p.evicted():
			evicted++
		case p.container("main").UsedBytes() > 100*mib:
		case i == 0:
			o.servicesKilled++
		default:
			o.batchKilled++
		}
	}
	if !withEbbd {
		return
	}
	// An eviction was needless if the pod, fully grown, would still fit above the threshold.
	eventually(b, func(c *check) { assert.LessOrEqual(c, len(bestEffort.Children()), growers-evicted) })
	spareMiB := max(0, headroomMiB()-evictionLineMiB)
	o.evicted += evicted
	o.needless += min(evicted, int(spareMiB/growerMiB))
	explanation, err := control.Ask[control.Explanation](control.DefaultRunDir, control.Request{Verb: "explain"})
	require.NoError(b, err)
	for _, decision := range explanation.Decisions {
		if decision.Pod != "" && decision.At.After(began) {
			o.delays = append(o.delays, decision.At.Sub(crossed))
			break
		}
	}
}

func statField(stat, key string) (value int64) {
	for line := range strings.Lines(stat) {
		if _, err := fmt.Sscanf(line, key+" %d", &value); err == nil {
			break
		}
	}
	return value
}
