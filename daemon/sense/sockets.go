package sense

import (
	"cmp"
	"errors"
	"io/fs"
	"net/netip"
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/workload"
)

// This file keeps the limiter on the suppressed workloads, and tells it which addresses are the node's.

// networkUser is a suppressed workload.
type networkUser struct {
	*workload.Workload
	record   NetworkRecord
	attached bool
}

// attachGrace lets systemd attach a new unit's firewall first. Older releases cannot do that beside another program.
const attachGrace = 100 * time.Millisecond

// Planned implements workload.Follower.
func (n *Network) Planned(w *workload.Workload) {
	if w.Spec != nil && !slices.Equal(w.Spec.Addresses, n.podAddresses[w.UID]) {
		n.podAddresses[w.UID] = w.Spec.Addresses
		n.localStale = true
	}
	if !w.Kind.Suppressed() || w.Spared {
		n.dropUser(w.UID)
		return
	}
	if n.users[w.UID] == nil {
		n.users[w.UID] = &networkUser{Workload: w}
	}
	n.attachDue = n.attachDue || !n.users[w.UID].attached
}

// Removed implements workload.Follower.
func (n *Network) Removed(w *workload.Workload) {
	n.dropUser(w.UID)
	n.localStale = n.localStale || len(n.podAddresses[w.UID]) > 0
	delete(n.podAddresses, w.UID)
}

func (n *Network) dropUser(uid string) {
	if user := n.users[uid]; user != nil && user.attached {
		n.limiter.Detach(uid)
	}
	delete(n.users, uid)
}

// use takes charge of a new limiter, or with nil does without.
func (n *Network) use(limiter Limiter) {
	if n.limiter != nil {
		n.limiter.Close()
	}
	n.limiter = limiter
	n.localStale = true
	n.attachDue = true
	for _, user := range n.users {
		user.attached = false
		user.record.Failure = nil
	}
}

func (n *Network) localAddresses() []netip.Addr {
	local := slices.Clone(n.hostAddresses)
	for _, addresses := range n.podAddresses {
		local = append(local, addresses...)
	}
	return local
}

// attach leaves a failure until a workload's next plan, or the next survey.
func (n *Network) attach(now time.Duration) {
	n.attachDue = false
	var failure error
	for uid, user := range n.users {
		switch {
		case user.attached:
		case now-user.AddedAt < attachGrace:
			n.attachDue = true
		default:
			err := n.limiter.Attach(uid, user.Dir.SocketDir())
			user.attached = err == nil
			n.outdated = true
			user.record.Failure = err
			if !errors.Is(err, fs.ErrNotExist) { // it may still be made, or have gone
				failure = cmp.Or(failure, err)
			}
		}
	}
	n.bpf.reportAttach(failure)
}
