package sense

import (
	"cmp"
	"context"
	"net/netip"
	"slices"
	"time"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/netlimit"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// Limiter counts and limits workloads' traffic. netlimit.Limiter is the real one, and explains the methods.
type Limiter interface {
	Attach(uid, dir string) error
	Detach(uid string)
	SetLocal(addresses []netip.Addr)
	Take() []netlimit.Count
	Limit(plan *policy.NetworkPlan) error
	Close()
}

// StartLimiter loads a limiter.
type StartLimiter func() (Limiter, error)

// Devices is the machine's side of the network. host.Network is the real one, and explains the methods.
type Devices interface {
	Uplink(named []string) host.Uplink
	Traffic(devices []string) ([2]policy.Bytes, error)
	Addresses() ([]netip.Addr, error)
}

// NetworkSettings are the operator's choices.
type NetworkSettings struct {
	Protect   bool
	Bandwidth policy.BitRate // 0 for the devices' speed
	Devices   []string
}

// NetworkRecord is what a workload has exchanged with other machines, by direction.
type NetworkRecord struct {
	Bytes          [2]policy.Bytes
	DroppedPackets [2]int64
	Failure        error // why it is not limited, if so
}

// Link is what is known of the node's link.
type Link struct {
	Measured  bool
	Lacks     string // what cannot be done on this node
	Devices   []string
	Bandwidth policy.BitRate // 0 if it is not known
	Batch     NetworkRecord
}

// Network reads the link, and keeps the limiter on the suppressed workloads.
type Network struct {
	loop    *loop.Loop
	board   *health.Board
	layout  *cgroupfs.Layout
	devices Devices
	bpf     loader[Limiter]
	limiter Limiter // nil while none is loaded

	settings      NetworkSettings
	uplink        host.Uplink
	hostAddresses []netip.Addr
	surveys       loop.Periodic

	podAddresses          map[string][]netip.Addr // by UID, as is the next
	users                 map[string]*networkUser
	localStale, attachDue bool

	readAt     time.Duration
	total      [2]policy.Bytes
	totalKnown bool // for these devices, at the last reading
	held       bool // at the last reading
	outdated   bool // the settings or the attached workloads have changed since
	batch      NetworkRecord
}

const (
	// How often the machine's devices and addresses are looked up.
	networkSurveyPeriod = 10 * time.Second
	// How often the devices are read while batch moves nothing. That also renews the limits' lease.
	silentPeriod = time.Second
)

// NewNetwork measures nothing until it is configured.
func NewNetwork(l *loop.Loop, board *health.Board, layout *cgroupfs.Layout, devices Devices, start StartLimiter) *Network {
	n := &Network{
		loop:         l,
		board:        board,
		layout:       layout,
		devices:      devices,
		podAddresses: map[string][]netip.Addr{},
		users:        map[string]*networkUser{},
	}
	n.bpf = loader[Limiter]{loop: l, board: board, code: health.NetworkFailing, part: "program", start: start, loaded: n.use}
	return n
}

// Configure loads or unloads the limiter.
func (n *Network) Configure(settings NetworkSettings) {
	n.settings = settings
	n.outdated = true
	n.bpf.want(settings.Protect && n.layout.NetworkLacks() == "")
	if n.bpf.wanted {
		n.survey()
	} else {
		n.use(nil)
		n.board.Clear(health.NetworkFailing)
	}
}

// Close lifts every limit.
func (n *Network) Close() { n.Configure(NetworkSettings{}) }

// survey works outside the loop, since a device's speed and addresses can wait for a lock that a CNI holds.
func (n *Network) survey() {
	named := n.settings.Devices
	n.loop.Go(func(context.Context) {
		uplink := n.devices.Uplink(named)
		addresses, err := n.devices.Addresses()
		n.loop.Post(func() {
			if !n.bpf.wanted || !slices.Equal(named, n.settings.Devices) {
				return
			}
			n.board.SetPart(health.NetworkFailing, "addresses", err)
			n.totalKnown = n.totalKnown && slices.Equal(uplink.Devices, n.uplink.Devices)
			n.uplink = uplink
			n.hostAddresses = addresses
			n.localStale = true
			n.attachDue = true
		})
	})
}

// Limit passes a plan on to the limiter, while there is one.
func (n *Network) Limit(plan *policy.NetworkPlan) error {
	if n.limiter == nil {
		return nil
	}
	return n.limiter.Limit(plan)
}

// Link says what the plans go by.
func (n *Network) Link() Link {
	if n.limiter == nil {
		return Link{Lacks: cmp.Or(n.layout.NetworkLacks(), "not measured")}
	}
	bandwidth, lacks := n.uplink.Bandwidth(n.settings.Bandwidth)
	return Link{Measured: true, Lacks: lacks, Devices: n.uplink.Devices, Bandwidth: bandwidth, Batch: n.batch}
}

// Record counts from when the workload came, or ebbd did.
func (n *Network) Record(w *workload.Workload) NetworkRecord {
	if user := n.users[w.UID]; user != nil {
		return user.record
	}
	return NetworkRecord{}
}

// Read returns what has moved since the last reading. Where that cannot be known, the link's bandwidth is not either.
// It has no reading to give while there is no news and the last one is recent, unless the plan is busy.
func (n *Network) Read(held, busy bool) (policy.NetworkInput, bool) {
	now := n.loop.Now()
	in := policy.NetworkInput{Now: now, Elapsed: now - n.readAt}
	if n.limiter == nil {
		n.readAt = now
		n.totalKnown = false
		return in, true
	}
	n.tendLimiter(now)
	counts := n.limiter.Take()
	news := len(counts) > 0 || held != n.held || n.outdated || !n.totalKnown
	if !news && !busy && in.Elapsed < silentPeriod-loop.Early {
		return in, false
	}
	in.Held = held
	n.held = held
	n.readAt = now
	n.outdated = false

	total, err := n.devices.Traffic(n.uplink.Devices)
	n.board.SetPart(health.NetworkFailing, "devices", err)
	for _, count := range counts {
		n.book(count, &in)
	}
	if err == nil && n.totalKnown {
		in.Bandwidth, _ = n.uplink.Bandwidth(n.settings.Bandwidth)
		for direction := range total {
			// A driver's reset can take its counters back to zero.
			in.Directions[direction].Total = max(0, total[direction]-n.total[direction])
		}
	}
	n.total = total
	n.totalKnown = err == nil
	return in, true
}

func (n *Network) tendLimiter(now time.Duration) {
	period := networkSurveyPeriod
	if !n.totalKnown {
		period = time.Second // a card may have been unplugged
	}
	if n.surveys.Due(now, period) {
		n.survey()
	}
	if n.localStale {
		n.localStale = false
		n.limiter.SetLocal(n.localAddresses())
	}
	if n.attachDue {
		n.attach(now)
	}
}

// ReadAt is when the last reading was made.
func (n *Network) ReadAt() time.Duration { return n.readAt }

func (n *Network) book(count netlimit.Count, in *policy.NetworkInput) {
	user := n.users[count.UID]
	for _, record := range []*NetworkRecord{&user.record, &n.batch} {
		record.Bytes[count.Direction] += count.Bytes
		record.DroppedPackets[count.Direction] += count.DroppedPackets
	}
	use := &in.Directions[count.Direction]
	if use.Batch == nil {
		use.Batch = map[policy.Flow]policy.FlowUse{}
	}
	use.Batch[count.Flow] = policy.FlowUse{
		Bytes:    count.Bytes,
		HeldBack: count.DroppedPackets > 0,
		Request:  user.Entitlement.Request,
	}
}
