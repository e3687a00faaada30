//go:build lab

package labtest

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"sort"
)

// trial is one run of a load beside one agent.
type trial struct {
	micros      []int   // each request's latency, in order of size
	batch, idle float64 // in millicores
	compiled    float64 // files a second
}

type trials []trial

type pairing struct{ load, agent string }

type results map[pairing]trials

func (r results) of(load, agent string) trials { return r[pairing{load: load, agent: agent}] }

// quantile pools the trials' requests, and returns milliseconds.
func (all trials) quantile(share float64) float64 {
	upTo := func(micros int) (count int) {
		for _, each := range all {
			count += sort.SearchInts(each.micros, micros+1)
		}
		return count
	}
	wanted := share * float64(upTo(math.MaxInt32))
	return float64(sort.Search(math.MaxInt32, func(micros int) bool { return float64(upTo(micros)) >= wanted })) / 1000
}

// interval has 95% confidence. It draws whole trials, because the requests of one are far from independent.
func (all trials) interval(share float64) (low, high float64) {
	const draws = 1000
	random := rand.New(rand.NewPCG(1, 1))
	var values []float64
	for range draws {
		var drawn trials
		for range all {
			drawn = append(drawn, all[random.IntN(len(all))])
		}
		values = append(values, drawn.quantile(share))
	}
	slices.Sort(values)
	return values[draws/40], values[draws-draws/40]
}

// within gives a quantile in milliseconds, with its interval.
func (all trials) within(share float64) string {
	low, high := all.interval(share)
	return fmt.Sprintf("%.2f (%.2f-%.2f)", all.quantile(share), low, high)
}

func (all trials) mean(of func(trial) float64) (mean float64) {
	for _, each := range all {
		mean += of(each) / float64(len(all))
	}
	return mean
}

// harvest is batch's CPU as a percentage of what the service leaves idle when it is alone.
func (r results) harvest(load, agent string) float64 {
	return 100 * r.of(load, agent).mean(func(t trial) float64 { return t.batch }) / r.of(load, alone).mean(func(t trial) float64 { return t.idle })
}

func (r results) print(loads []load, agents []agent) {
	fmt.Println("| Load | Agent | p99, ms | p99.9, ms | Idle CPU used | Files compiled a second |\n|---|---|--:|--:|--:|--:|")
	for _, l := range loads {
		for _, a := range agents {
			all := r.of(l.name, a.name)
			fmt.Printf("| %s | %s | %s | %.1f | %.0f%% | %.1f |\n", l.name, a.name, all.within(0.99), all.quantile(0.999),
				r.harvest(l.name, a.name), all.mean(func(t trial) float64 { return t.compiled }))
		}
	}
}
