package daemon

import (
	"time"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/policy"
)

// While batch is busy on the link, the network is read this often. A queue outside the node fills faster than a tick.
const networkTick = 50 * time.Millisecond

// stepNetwork is step for the network alone.
func (m *managing) stepNetwork() {
	d := m.d
	// The devices and batch are not counted at the same instant, so a short reading would be mostly error.
	if d.loop.Now()-m.network.ReadAt() < networkTick/2 {
		return
	}
	reading, fresh := m.network.Read(d.state.Orders().Hold, m.plan.Network.Busy())
	if !fresh {
		return
	}
	m.plan.Network = policy.PlanNetwork(m.plan.Network, reading)

	// The limits end with this process, so there is none to lift and no enforcer to keep.
	limits := policy.UnlimitedNetwork()
	if d.enforcing {
		limits = m.plan.Network
	}
	d.board.SetPart(health.NetworkFailing, "limits", m.network.Limit(&limits))
	if m.plan.Network.Busy() {
		m.networkTimer.Reset(networkTick)
	}
}

func (m *managing) networkTicks() <-chan time.Time { return m.networkTimer.C }
