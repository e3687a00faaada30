//go:build lab

package labtest

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/standin"
)

// critical is like kube-proxy: it requests nothing, so it is under the BestEffort root.
func critical(name, args string) manifest {
	return simplePod(name, nil, args).spec("priorityClassName", "system-node-critical")
}

// limitless is a batch pod that names no figures, so whatever holds it back is the node's plan.
func limitless(name, args string) manifest { return simplePod(name, nil, args).meta("labels", beLabel) }

// outsideBestEffort adds the one native request that makes a pod Burstable.
func (m manifest) outsideBestEffort() manifest {
	resources := m.main()["resources"].(object)
	requests := stringMap{"memory": "16Mi"}
	maps.Copy(requests, resources["requests"].(stringMap))
	resources["requests"] = requests
	return m
}

func TestServicesAndCriticalPodsAreNeverRestricted(t *testing.T) {
	shrinkPodsRoot(t)
	begin(t, "")
	// No controller runs, so the owner need not exist.
	owner := object{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "agent"}
	writeStatic(t, simplePod("static", nil, "pause"))
	pods := startAll(t,
		service("service", "pause"), critical("proxy", "pause"), simplePod("agent", nil, "pause").meta("ownerReferences", []object{owner}),
		simplePod("plain", nil, "pause"), limitless("inside", "burn 1"), limitless("outside", "burn 1").outsideBestEffort(),
	)
	pods["static"] = running(t, "static-lab")
	restrictions := func(name string) string {
		return strings.Join(restrictionsOver(pods[name].container("main")), "\n")
	}

	for _, mode := range []struct {
		name         string
		suppress     policy.Suppression
		busy, hold   bool
		suppressedBy string // a regular expression
	}{
		{name: "adaptive", suppress: policy.SuppressAdaptive, busy: true, suppressedBy: "quota|cpuset"},
		{name: "quota", suppress: policy.SuppressQuota, suppressedBy: "quota"},
		{name: "cpuset", suppress: policy.SuppressCPUSet, suppressedBy: "cpuset"},
		{name: "off", suppress: policy.SuppressOff},
		{name: "hold", suppress: policy.SuppressAdaptive, hold: true, suppressedBy: "quota"},
	} {
		t.Run(mode.name, func(t *testing.T) {
			reload(t, fmt.Sprintf("cpu.suppress = '%s'\ncpu.threshold_percent = 0", mode.suppress))
			if mode.busy {
				hostBurner(t, 2)
			}
			if mode.hold {
				sh(t, "ebbd hold")
			}
			eventually(t, func(c *check) {
				require.Equal(c, mode.suppress, status(c).CPU.Suppress)
				for _, name := range []string{"plain", "inside", "outside"} {
					if mode.suppressedBy == "" {
						assert.NotRegexp(c, "quota|cpuset", restrictions(name), name)
					} else {
						assert.Regexp(c, mode.suppressedBy, restrictions(name), name)
					}
				}
				assert.Contains(c, restrictions("inside"), "memory limit")
			})
			for range 10 {
				for _, name := range []string{"service", "proxy", "agent", "static"} {
					require.Empty(t, restrictions(name), name)
				}
				require.NotContains(t, restrictions("plain"), "memory limit")
				time.Sleep(100 * time.Millisecond)
			}
		})
	}
	for _, name := range []string{"proxy", "agent", "static"} {
		group := pods[name].cgroup()
		assert.Equal(t, group.WeightOf(262144), group.Weight(), name)
	}
}

func TestAHoldKeepsBatchAtItsFloorBesideABusyCriticalPod(t *testing.T) {
	begin(t, "")
	pods := startAll(t, critical("proxy", steadyWork), greedy("burner"))
	proxy := pods["proxy"].container("main")
	burner := pods["burner"].container("main")
	sh(t, "ebbd hold")
	eventually(t, func(c *check) {
		used := standin.Millicores(3*time.Second, proxy, burner)
		summary := fmt.Sprintf("the critical pod uses %dm, and batch %dm", used[0], used[1])
		assert.Greater(c, used[0], int64(350), summary)
		assert.InEpsilon(c, floorMillicores, used[1], 0.15, summary)
		// A loaded host could keep batch that low by itself.
		assert.InEpsilon(c, floorMicros, quotaOver(burner), 0.1, summary)
	})
	assert.Empty(t, restrictionsOver(proxy))
}
