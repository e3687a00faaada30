package view

import (
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
)

func (s *Scene) network() control.Network {
	return control.Network{
		Protect:   s.Config.ProtectsNetwork(),
		Measured:  s.Link.Measured,
		Lacks:     s.Link.Lacks,
		Devices:   append([]string{}, s.Link.Devices...),
		Bandwidth: s.Link.Bandwidth,
		Inbound:   s.direction(policy.Inbound),
		Outbound:  s.direction(policy.Outbound),
	}
}

func (s *Scene) direction(direction int) control.Direction {
	plan := &s.Plan.Network.Directions[direction]
	return control.Direction{
		Bound:          plan.Bound,
		Cap:            plan.Cap,
		Batch:          plan.Batch,
		Services:       plan.Services(),
		BatchBytes:     s.Link.Batch.Bytes[direction],
		DroppedPackets: s.Link.Batch.DroppedPackets[direction],
	}
}

// whyNetworkSlow is for a suppressed pod.
func (s *Scene) whyNetworkSlow(pod *Pod) (found policy.Reasons) {
	record := pod.Network
	if record.Failure != nil {
		found.Addf("Its use of the network is not limited: %v.", record.Failure)
	}
	if record.Bytes != [2]policy.Bytes{} {
		found.Addf("It has received %v from other machines, and sent %v.", record.Bytes[policy.Inbound], record.Bytes[policy.Outbound])
	}
	for direction, dropped := range record.DroppedPackets {
		if dropped > 0 {
			link := &s.Plan.Network.Directions[direction]
			found.Addf("To keep it to its share of the link, %d of its %s packets were dropped. That share is now %v for TCP and %v for UDP, of batch's %v.",
				dropped, policy.DirectionNames[direction], link.ShareOf(policy.Flow{UID: pod.UID, Transport: policy.TCP}),
				link.ShareOf(policy.Flow{UID: pod.UID, Transport: policy.Datagrams}), link.Cap)
		}
	}
	return found
}
