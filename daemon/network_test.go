package daemon_test

import (
	"errors"
	"io/fs"
	"maps"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/netlimit"
	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

const (
	gigabit = "network.bandwidth = '1Gbit'"
	// What batch gets of that, while services send nothing.
	wholeShare = 902.5e6
)

// link stands in for the devices and the BPF programs. Its sender sends all that it may.
type link struct {
	mutex sync.Mutex
	linkState
}

type linkState struct {
	speed, services                policy.BitRate
	sender                         string
	loadErr, attachErr, devicesErr error
	open                           int
	attached                       map[string]bool
	local                          []netip.Addr
	plan                           policy.NetworkPlan
	sent                           policy.Bytes
	takenAt                        time.Time
}

func (l *link) with(change func(*linkState)) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	change(&l.linkState)
}

func (l *link) state() (state linkState) {
	l.with(func(s *linkState) {
		state = *s
		state.attached = maps.Clone(s.attached)
	})
	return state
}

func (s linkState) share() policy.BitRate {
	if !s.attached[s.sender] {
		return policy.Unlimited
	}
	return s.plan.Directions[policy.Outbound].ShareOf(policy.Flow{UID: s.sender})
}

func (l *link) start() (sense.Limiter, error) {
	if err := l.state().loadErr; err != nil {
		return nil, err
	}
	l.with(func(s *linkState) {
		s.open++
		s.attached = map[string]bool{}
		s.plan = policy.UnlimitedNetwork()
	})
	return l, nil
}

func (l *link) Close() {
	l.with(func(s *linkState) {
		s.open--
		clear(s.attached)
	})
}

func (l *link) Attach(uid, _ string) error {
	err := l.state().attachErr
	if err == nil {
		l.with(func(s *linkState) { s.attached[uid] = true })
	}
	return err
}

func (l *link) Detach(uid string) { l.with(func(s *linkState) { delete(s.attached, uid) }) }

func (l *link) SetLocal(local []netip.Addr) { l.with(func(s *linkState) { s.local = local }) }

func (l *link) Limit(plan *policy.NetworkPlan) error {
	l.with(func(s *linkState) { s.plan = *plan })
	return nil
}

func (l *link) Take() (counts []netlimit.Count) {
	l.with(func(s *linkState) {
		seconds := min(time.Since(s.takenAt), time.Second).Seconds()
		s.takenAt = time.Now()
		s.sent += policy.Bytes(float64(s.services) * seconds / 8)
		if s.attached[s.sender] {
			count := netlimit.Count{Flow: policy.Flow{UID: s.sender}, Direction: policy.Outbound}
			count.Bytes = policy.Bytes(float64(min(s.share(), policy.Gbit)) * seconds / 8)
			if s.share() < policy.Gbit {
				count.DroppedPackets = 1
			}
			s.sent += count.Bytes
			counts = append(counts, count)
		}
	})
	return counts
}

func (l *link) Uplink([]string) host.Uplink {
	return host.Uplink{Devices: []string{"eth0"}, Speed: l.state().speed}
}

func (l *link) Traffic([]string) ([2]policy.Bytes, error) {
	state := l.state()
	return [2]policy.Bytes{policy.Outbound: state.sent}, state.devicesErr
}

var hostAddress = netip.MustParseAddr("192.0.2.1")

func (*link) Addresses() ([]netip.Addr, error) { return []netip.Addr{hostAddress}, nil }

func (r *rig) fillLink(sender *simnode.Pod) {
	r.link.with(func(s *linkState) { s.sender = sender.UID() })
}

func TestWhoPaysOnTheNetwork(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.service("web")
		r.critical("proxy")
		job, shell := r.batch("job"), r.bestEffort("shell")
		r.start(gigabit)
		attached := func() []string { return slices.Collect(maps.Keys(r.link.state().attached)) }
		assert.ElementsMatch(t, []string{job.UID(), shell.UID()}, attached())

		r.critical("late")
		job.Delete()
		r.wait(time.Second)
		assert.Equal(t, []string{shell.UID()}, attached())
	})
}

func TestTheAddressesOfTheNodeAndItsPodsAreLocal(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.batch("job")
		r.start()
		web := r.service("web")
		r.wait(time.Second)
		assert.Subset(t, r.link.state().local, []netip.Addr{hostAddress, web.Address()})
		web.Delete()
		r.wait(time.Second)
		assert.NotContains(t, r.link.state().local, web.Address())
	})
}

func TestKubeletIsAskedForANewPodsAddress(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.batch("job")
		r.writeSettings(nil)
		dropIn := filepath.Join(filepath.Dir(r.options.ConfigPath), "conf.d/source.toml")
		require.NoError(t, os.Mkdir(filepath.Dir(dropIn), 0o700))
		require.NoError(t, os.WriteFile(dropIn, []byte("kubernetes.pod_source = 'kubelet'"), 0o600))
		r.launch()
		r.wait(5 * time.Second)
		web := r.AddPod(simnode.PodSpec{Resources: map[string]string{"cpu": "1"}, StepPause: time.Second})
		r.wait(6 * time.Second)
		assert.Contains(t, r.link.state().local, web.Address())
	})
}

func TestBatchSoonGivesWayOnTheLink(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.fillLink(r.batch("job"))
		r.start(gigabit)
		require.InEpsilon(t, wholeShare, float64(r.link.state().share()), 0.01)
		r.link.with(func(s *linkState) { s.services = 750 * policy.Mbit })
		r.wait(100 * time.Millisecond)
		assert.InEpsilon(t, 190e6, float64(r.link.state().share()), 0.01)
	})
}

func TestEveryWayOutLiftsTheNetworksCap(t *testing.T) {
	ways := map[string]func(*rig){
		"stop":         (*rig).stop,
		"observe":      func(r *rig) { r.reload(gigabit, "mode = 'observe'") },
		"off":          func(r *rig) { r.reload(gigabit, "network.protect = false") },
		"no BPF":       func(r *rig) { r.reload(gigabit, "cpu.bpf = false") },
		"no bandwidth": func(r *rig) { r.reload() },
		"no device":    func(r *rig) { r.link.with(func(s *linkState) { s.devicesErr = fs.ErrNotExist }) },
	}
	for name, leave := range ways {
		t.Run(name, func(t *testing.T) {
			onV2(t, func(t *testing.T, r *rig) {
				r.fillLink(r.batch("job"))
				r.start(gigabit)
				require.Less(t, r.link.state().share(), policy.Gbit)
				leave(r)
				r.wait(time.Second)
				assert.EqualValues(t, policy.Unlimited, r.link.state().share())
			})
		})
	}
}

func TestTheVerbsShowTheNetwork(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.service("web")
		r.fillLink(r.batch("job"))
		r.start()
		assert.Contains(t, r.status().Network.Lacks, "the bandwidth of eth0 is not known")
		assert.Contains(t, r.explain("web"), "The link is only measured")
		assert.Positive(t, r.counter("ebbd_network_batch_bytes_total", "outbound"))
		assert.Zero(t, r.counter("ebbd_network_dropped_packets_total", "outbound"))

		r.link.with(func(s *linkState) { s.speed = policy.Gbit })
		r.wait(11 * time.Second)
		assert.InEpsilon(t, wholeShare, float64(r.status().Network.Outbound.Cap), 0.01)
		assert.Contains(t, r.explain(""), "Batch's outbound traffic may be 902.")
		assert.Contains(t, r.explain("job"), "of its outbound packets were dropped")
		assert.Positive(t, r.counter("ebbd_network_dropped_packets_total", "outbound"))

		r.hold()
		r.wait(time.Second)
		assert.InEpsilon(t, float64(policy.NetworkFloor), float64(r.link.state().share()), 0.01)
		assert.Contains(t, r.explain(""), "Batch's inbound traffic is on hold")
	})
}

func TestPureV1SaysWhatTheNetworkLacks(t *testing.T) {
	onNode(t, simnode.Options{}, func(t *testing.T, r *rig) {
		r.start(gigabit)
		assert.Contains(t, r.status().Network.Lacks, "that needs cgroup v2")
		assert.Zero(t, r.link.state().open)
	})
}

func TestALimiterThatFailsIsReported(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.fillLink(r.batch("job"))
		r.link.loadErr = errors.New("too old")
		r.start(gigabit)
		r.wait(3 * time.Second)
		assert.Equal(t, []health.Code{health.NetworkFailing}, r.problems())
		assert.False(t, r.status().Network.Measured)

		r.link.with(func(s *linkState) { s.loadErr, s.attachErr = nil, fs.ErrPermission })
		r.restart()
		r.wait(4 * time.Second)
		assert.Equal(t, []health.Code{health.NetworkFailing}, r.problems())
		assert.Contains(t, r.explain("job"), "Its use of the network is not limited: permission denied")

		r.link.with(func(s *linkState) { s.attachErr = nil })
		r.wait(11 * time.Second)
		assert.Empty(t, r.problems())
		assert.Less(t, r.link.state().share(), policy.Gbit)
	})
}
