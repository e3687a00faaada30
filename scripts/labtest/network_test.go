//go:build lab

package labtest

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
)

var testLink = uplink{megabits: testMegabits(), burst: 5 * time.Millisecond}

// The emulator's router runs out of CPU at about 35 Mbit/s. A faster link would be full below its stated rate.
func testMegabits() float64 {
	if emulated {
		return 20
	}
	return 50
}

func bulk(verb string, flows int) traffic {
	return traffic{verb: verb, flows: flows, congestionControl: "cubic"}
}

var smallBatch = batch(1000, "128Mi")

func expectMegabits(t testing.TB, p *peer, low, high float64, what string) {
	t.Helper()
	eventually(t, func(c *check) {
		rate := p.megabitsOver(2 * time.Second)
		assert.True(c, rate >= low && rate <= high, "%s: %.1f Mbit/s is not from %g to %g", what, rate, low, high)
	})
}

func TestBatchGetsWhatServicesLeaveOfTheLink(t *testing.T) {
	for _, verb := range []string{"send", "fetch"} {
		t.Run(verb, func(t *testing.T) {
			link := testLink.megabits
			testLink.build(t)
			begin(t, testLink.settings()+"mode = 'observe'")
			job := bulk(verb, 4).far(t)
			pod := start(t, job.pod("job", smallBatch))
			eventually(t, func(c *check) { assert.Greater(c, testLink.queue(c), 100*time.Millisecond, "the harm") })
			expectMegabits(t, job, 0.9*link, 1.1*link, "the link's real rate")
			assert.Zero(t, status(t).Network.Inbound.DroppedPackets+status(t).Network.Outbound.DroppedPackets)
			assert.Regexp(t, `bound: services .*, batch [1-9].* Mbit/s; it would get`, sh(t, "ebbd status"))

			reload(t, testLink.settings()+withMetrics)
			eventually(t, func(c *check) {
				for range 10 {
					require.Less(c, testLink.queue(c), 40*time.Millisecond)
				}
			})
			expectMegabits(t, job, 0.6*link, 0.94*link, "batch alone")

			served := traffic{verb: verb, congestionControl: "cubic", megabits: link / 2}.far(t)
			stop := served.serve(t)
			expectMegabits(t, served, 0.45*link, 0.54*link, "the service")
			expectMegabits(t, job, 0.25*link, 0.45*link, "batch beside it")
			stop()
			expectMegabits(t, job, 0.6*link, 0.94*link, "batch afterwards")

			assertAlive(t, pod)
			assert.Contains(t, sh(t, "ebbd explain job"), "packets were dropped")
			assert.Regexp(t, `ebbd_network_dropped_packets_total\S+ [1-9]`, sh(t, "curl -sf http://127.0.0.1:9731/metrics"))
			assert.Contains(t, sh(t, "ebbd doctor"), fmt.Sprintf("batch gets what services leave of %g Mbit/s, on uplink", link))
		})
	}
}

func TestAHoldReachesAllOfBatchsTrafficAndNoOther(t *testing.T) {
	link := uplink{megabits: 1000, burst: time.Millisecond}
	link.build(t)
	begin(t, link.settings())
	sh(t, "ebbd hold")
	owner := object{"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "agent", "uid": "agent"}
	server := start(t, service("server", "pause").withRequest("10m"))
	serverNamespace := fmt.Sprintf("/proc/%d/ns/net", server.container("main").Processes()[0])
	serverAddress := sh(t, "kubectl get pod server -o jsonpath={.status.podIP}")

	flood, dns := traffic{verb: "flood", megabits: 8}, traffic{verb: "flood", megabits: 8, port: 53}
	held := map[string]*peer{
		"udp":          flood.far(t),
		"host-network": bulk("send", 1).listen(t, farNamespace, farAddress6),
		"unit":         bulk("fetch", 1).listen(t, farNamespace, farAddress6),
		"best-effort":  bulk("send", 1).far(t),
	}
	free := map[string]*peer{
		"dns":     dns.far(t),
		"to-node": flood.listen(t, nodeNamespace, nodeAddress),
		"to-pod":  flood.listen(t, serverNamespace, serverAddress),
		"agent":   flood.far(t),
	}
	pods := startAll(t,
		held["udp"].pod("udp", smallBatch),
		held["host-network"].pod("host-network", smallBatch).spec("hostNetwork", true),
		held["best-effort"].pod("best-effort", nil),
	)
	startUnit(t, "fetcher.service", "--slice=batch.slice workload "+held["unit"].args())
	for name, p := range held {
		expectMegabits(t, p, 0.2, 4, name)
	}

	// The emulator has CPU for only one flood at a time.
	remove(t, pods["udp"])
	for name, p := range free {
		manifest := p.pod(name, smallBatch)
		if name == "agent" {
			manifest = p.pod(name, nil).meta("ownerReferences", []object{owner})
		}
		pod := start(t, manifest)
		expectMegabits(t, p, 7, 9, name)
		remove(t, pod)
	}
}

// TCP gives up after 15 vain tries to send, which take under 8 s.
func TestNoConnectionIsLostDuringAHold(t *testing.T) {
	testLink.build(t)
	begin(t, testLink.settings())
	sh(t, "ebbd hold")
	flows := 200
	if emulated {
		flows = 50
	}
	sender, fetcher := bulk("send", flows).far(t), bulk("fetch", flows).far(t)
	pods := startAll(t, sender.pod("sender", smallBatch), fetcher.pod("fetcher", smallBatch))
	allConnected := func(c *check) {
		assert.EqualValues(c, 2*flows, figure(c, "nsenter --net=%s ss -Htn state established | wc -l", farNamespace))
	}
	eventually(t, allConnected)
	time.Sleep(12 * time.Second)
	eventually(t, allConnected)
	assert.Positive(t, status(t).Network.Outbound.DroppedPackets)
	for _, pod := range pods {
		assertAlive(t, pod)
	}
}

func TestNoLimitOnTheNetworkOutlivesEbbd(t *testing.T) {
	testLink.build(t)
	// A frozen ebbd leaves its cap on CPU, and at the usual floor the emulator sends only 3 Mbit/s.
	begin(t, testLink.settings()+"cpu.floor_millicores = 2000")
	job := traffic{verb: "flood", megabits: 15}.far(t)
	start(t, job.pod("job", smallBatch))
	sh(t, "ebbd hold")
	for _, way := range []struct{ end, again string }{
		{end: "systemctl kill --kill-who=main -s STOP ebbd", again: "systemctl kill --kill-who=main -s CONT ebbd"},
		{end: "systemctl stop ebbd", again: "systemctl start ebbd"},
		// Outside systemd, nothing starts it again or tidies up.
		{end: "systemctl stop ebbd; timeout -s KILL 8 ebbd run 2>&1 || test $? = 137", again: "systemctl start ebbd"},
	} {
		expectMegabits(t, job, 0.3, 6, "before "+way.end)
		sh(t, "%s", way.end)
		// This is over before the watchdog has put an end to a frozen ebbd.
		within(t, 20*time.Second, func(c *check) { assert.Greater(c, job.megabitsOver(time.Second), 13.0, way.end) })
		sh(t, "%s", way.again)
	}
}

func TestAUnitsOwnFirewallStillHolds(t *testing.T) {
	testLink.build(t)
	begin(t, testLink.settings())
	job := traffic{verb: "flood", megabits: 1}.far(t)
	startUnit(t, "walled.service", "--slice=batch.slice -p IPAddressDeny=192.0.2.1 workload "+job.args())
	eventually(t, func(c *check) { assert.Positive(c, int64(status(c).Network.Outbound.BatchBytes)) })
	sh(t, "systemctl set-property --runtime walled.service IPAddressDeny=%s", farAddress)
	expectMegabits(t, job, 0, 0, "behind its firewall")
	assert.Empty(t, problems(t))
}

func TestAServicesAddressIsNotTheNodes(t *testing.T) {
	testLink.build(t)
	// As kube-proxy has it with IPVS. Here the node answers by itself, which ebbd cannot know.
	const address = "198.18.2.1"
	sh(t, "ip link add kube-ipvs0 type veth; ip address add %s/32 dev kube-ipvs0", address)
	t.Cleanup(func() { sh(t, "ip link delete kube-ipvs0") })
	begin(t, testLink.settings())
	job := traffic{verb: "flood", megabits: 1.5 * testLink.megabits}.listen(t, nodeNamespace, address)
	start(t, job.pod("job", smallBatch))
	eventually(t, func(c *check) {
		outbound := status(c).Network.Outbound
		assert.Positive(c, int64(outbound.BatchBytes))
		assert.Greater(c, float64(outbound.Cap), testLink.megabits*1e6, "it is not on the link, so the cap makes room")
	})
}

func TestALinkThatIsNotKnownIsOnlyMeasured(t *testing.T) {
	testLink.build(t)
	begin(t, "network.devices = ['uplink']")
	job := bulk("send", 1).far(t)
	start(t, job.pod("job", smallBatch))
	eventually(t, func(c *check) {
		assert.Regexp(c, `(?s)only measured: the bandwidth of uplink is not known.*outbound: .*batch [1-9]\S* Mbit/s`, sh(c, "ebbd status"))
	})
	assert.Zero(t, status(t).Network.Outbound.DroppedPackets)

	reload(t, "network.devices = ['downlink']")
	eventually(t, func(c *check) { assert.Equal(c, []health.Code{health.NetworkFailing}, problems(c)) })
	assert.Contains(t, sh(t, "ebbd doctor || true"), `there is no network device "downlink"`)
}
