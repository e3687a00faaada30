package view

import (
	"slices"
	"strings"
	"time"

	"github.com/ebbd/ebbd/daemon/sense"
	"github.com/ebbd/ebbd/policy"
)

// whetherHurt answers "is batch hurting this service, and which batch?" with a finding for each resource.
func (s *Scene) whetherHurt(service *Pod, all []Pod) policy.Reasons {
	batch := slices.DeleteFunc(slices.Clone(all), func(pod Pod) bool { return !pod.Kind.Suppressed() })
	return policy.Reasons{
		"CPU: " + strings.Join(s.whetherCPUHurts(service, batch), " "),
		"Memory: " + strings.Join(s.whetherMemoryHurts(batch), " "),
		"Disks: " + strings.Join(s.whetherDisksHurt(service, batch), " "),
		"Network: " + strings.Join(s.whetherNetworkHurts(batch), " "),
	}
}

// foremost returns the name of the pod with the highest figure, and that figure. It is zero if no pod has any.
func foremost[T ~int64](pods []Pod, figure func(*Pod) T) (name string, most T) {
	for i := range pods {
		if each := figure(&pods[i]); each > most {
			name = pods[i].Name()
			most = each
		}
	}
	return name, most
}

func (s *Scene) whetherCPUHurts(service *Pod, batch []Pod) (found policy.Reasons) {
	if s.Wait.Source == sense.FromBPF {
		found.Addf("It has waited %v in all for a CPU that batch held, over the %v that ebbd has watched it.",
			service.Waited.Round(time.Millisecond), service.Age.Round(time.Second))
	} else {
		found.Addf("Its waits behind batch are not measured, because BPF is off.")
	}
	if name, caused := foremost(batch, func(pod *Pod) time.Duration { return pod.Caused }); caused > 0 && service.Waited > 0 {
		found.Addf("Of the batch here now, %s has made the node's services wait longest: %v.", name, caused.Round(time.Millisecond))
	} else if name, used := foremost(batch, func(pod *Pod) policy.Millicores { return pod.UsedCPU }); used > 0 {
		found.Addf("The busiest batch is %s, with %v.", name, used)
	}
	return found
}

func (s *Scene) whetherMemoryHurts(batch []Pod) (found policy.Reasons) {
	plan := &s.Plan.Memory
	if plan.Headroom < plan.Reserve {
		found.Addf("The node is short: services can take only %v more before they lose anything, and ebbd wants %v.", plan.Headroom, plan.Reserve)
	} else {
		found.Addf("The node is not short: services can take %v more before they lose anything.", plan.Headroom)
	}
	holdings := map[string]policy.Bytes{}
	for _, holding := range s.Snapshot.Memory.Batch {
		holdings[holding.UID] = holding.Use.Held()
	}
	if name, held := foremost(batch, func(pod *Pod) policy.Bytes { return holdings[pod.UID] }); held > 0 {
		found.Addf("Batch holds %v, and %s the most: %v.", s.Snapshot.Memory.BatchUse().Held(), name, held)
	}
	return found
}

func (s *Scene) whetherDisksHurt(service *Pod, batch []Pod) (found policy.Reasons) {
	switch waits := service.Disk.Waits; {
	case s.DiskSource == sense.FromNothing:
		return policy.Reasons{"They are not measured."}
	case waits.Requests == 0:
		found.Addf("It has not been seen to wait for one.")
	default:
		found.Addf("It has waited for %d disk requests, %v on average. The waits beyond %v come to %v, whoever caused them.",
			waits.Requests, (waits.Waited / time.Duration(waits.Requests)).Round(10*time.Microsecond),
			time.Duration(s.Config.Disk.ToleratedWait), waits.Late.Round(time.Millisecond))
	}
	for _, device := range s.devices() {
		disk := s.Plan.Disks.Disks[device]
		name, bytes := foremost(batch, func(pod *Pod) policy.Bytes {
			return policy.Bytes(disk.Shares[pod.UID].Use.Total()[policy.BytesPerSecond])
		})
		if bytes > 0 {
			found.Addf("On disk %s batch moves %v, and %s the most: %v a second.", disk.Name, disk.Batch, name, bytes)
		}
		found = append(found, disk.Reasons()...)
	}
	return found
}

func (s *Scene) whetherNetworkHurts(batch []Pod) (found policy.Reasons) {
	if !s.Link.Measured {
		found.Addf("It is %s.", s.Link.Lacks)
		return found
	}
	for direction, link := range s.Plan.Network.Directions {
		name, rate := foremost(batch, func(pod *Pod) policy.BitRate { return link.UseOf(pod.UID) })
		if link.Batch >= policy.Mbit && rate > 0 {
			found.Addf("Batch moves %v %s, and %s the most: %v.", link.Batch, policy.DirectionNames[direction], name, rate)
		}
	}
	switch {
	case len(found) == 0:
		found.Addf("Batch moves next to nothing over the node's link.")
	case s.Link.Lacks != "":
		found.Addf("The link is %s.", s.Link.Lacks)
	default:
		found = append(found, s.Plan.Network.Reasons()...)
	}
	return found
}
