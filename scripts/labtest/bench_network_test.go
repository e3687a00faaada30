//go:build lab

package labtest

import (
	"fmt"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// benchLink is set by LINK_MBIT, LINK_BURST_US and LINK_DELAY_US.
func benchLink() uplink {
	return uplink{
		megabits: float64(setting("LINK_MBIT", 1000)),
		burst:    time.Duration(setting("LINK_BURST_US", 1000)) * time.Microsecond,
		delay:    time.Duration(setting("LINK_DELAY_US", 0)) * time.Microsecond,
	}
}

// benchTraffic lists the loads that LOADS chooses.
func benchTraffic() (loads []traffic) {
	for _, verb := range []string{"send", "fetch"} {
		for _, congestionControl := range []string{"cubic", "bbr"} {
			for _, flows := range []int{1, 8} {
				load := traffic{verb: verb, flows: flows, congestionControl: congestionControl}
				if regexp.MustCompile(os.Getenv("LOADS")).MatchString(load.String()) {
					loads = append(loads, load)
				}
			}
		}
	}
	return loads
}

func (tr traffic) String() string {
	return fmt.Sprintf("%s, %s, %d", tr.verb, tr.congestionControl, tr.flows)
}

// BenchmarkNetwork has Redis answer a far client beside batch's bulk TCP.
func BenchmarkNetwork(b *testing.B) {
	const length = 4 * time.Second
	link := benchLink()
	begin(b, "")
	link.build(b)
	ask := redisOverLink(b)
	agents := chosen(b, noAgent, agent{name: "ebbd", toml: link.settings()}, agent{name: "koordlet", koordletMode: "cpuset"})

	fmt.Printf("Linux %s, %+v\n| Batch | Agent | p50, ms | p90, ms | p99, ms | Batch, Mbit/s |\n|---|---|--:|--:|--:|--:|\n", sh(b, "uname -r"), link)
	measure := func(load, agent string, job *peer) {
		var all trials
		rate := job.meter()
		for range setting("REPEATS", 3) {
			all = append(all, trial{micros: ask(length)})
		}
		fmt.Printf("| %s | %s | %.2f | %.2f | %s | %.0f |\n", load, agent, all.quantile(0.5), all.quantile(0.9), all.within(0.99), rate())
	}
	measure(alone, "", &peer{})
	forEachJob(b, agents, measure)
}

// forEachJob runs each load as a batch pod beside each agent.
func forEachJob(b *testing.B, agents []agent, measure func(load, agent string, job *peer)) {
	for _, load := range benchTraffic() {
		for _, a := range agents {
			a.use(b)
			job := load.far(b)
			start(b, job.pod("job", smallBatch).meta("labels", beLabel))
			eventually(b, func(c *check) { assert.Positive(c, job.bytes.Load()) })
			time.Sleep(2 * time.Second)
			measure(load.String(), a.name, job)
			removeAllPods(b)
		}
	}
}

// BenchmarkNetworkBursts has a service suddenly want 60% of the link, and times how soon it has nine tenths of that.
func BenchmarkNetworkBursts(b *testing.B) {
	const window, length = 20 * time.Millisecond, 2 * time.Second
	link := benchLink()
	begin(b, "")
	link.build(b)
	fmt.Printf("%+v\n| Batch | Agent | Until the service has its rate | Service, Mbit/s | Batch, Mbit/s |\n|---|---|--:|--:|--:|\n", link)
	measure := func(load, agent string, job *peer) {
		burst := traffic{verb: job.verb, congestionControl: "cubic", megabits: 0.6 * link.megabits}
		var times []time.Duration
		var served, left []float64
		for range setting("REPEATS", 7) {
			time.Sleep(length)
			service := burst.far(b)
			began := time.Now()
			stop := service.serve(b)
			for time.Since(began) < length && service.megabitsOver(window) < 0.9*burst.megabits {
				continue
			}
			times = append(times, time.Since(began))
			serviceRate, batchRate := service.meter(), job.meter()
			time.Sleep(length)
			served = append(served, serviceRate())
			left = append(left, batchRate())
			stop()
		}
		fmt.Printf("| %s | %s | %s | %.0f | %.0f |\n", load, agent, spread(times), median(served), median(left))
	}
	measure(alone, "", &peer{traffic: bulk("send", 0)})
	forEachJob(b, chosen(b, noAgent, agent{name: "ebbd", toml: link.settings()}), measure)
}

// BenchmarkNetworkCost times the programs, and the daemon while batch fills the link.
func BenchmarkNetworkCost(b *testing.B) {
	link := benchLink()
	begin(b, "network.protect = false")
	link.build(b)
	for _, load := range []traffic{{verb: "flood", megabits: link.megabits / 2}, bulk("send", 8), bulk("fetch", 8)} {
		reload(b, link.settings())
		start(b, load.far(b).pod("job", smallBatch))
		printProbeCosts(b, func() { fmt.Printf("%v: ebbd takes %s\n", load, footprint(b, mainPID(b, "ebbd"), 10*time.Second)) })
		reload(b, "network.protect = false")
		fmt.Printf("  and with network.protect off, %s\n", footprint(b, mainPID(b, "ebbd"), 10*time.Second))
		removeAllPods(b)
	}
}
