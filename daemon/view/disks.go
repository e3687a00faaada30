package view

import (
	"cmp"
	"slices"
	"time"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
)

func (s *Scene) disks() control.Disks {
	disks := control.Disks{
		Protect:   s.Config.Disk.Protect,
		Source:    s.DiskSource,
		Tolerated: time.Duration(s.Config.Disk.ToleratedWait),
		Lacks:     s.DiskLacks,
		Devices:   []control.Disk{},
	}
	for _, device := range s.devices() {
		disk := s.Plan.Disks.Disks[device]
		disks.Devices = append(disks.Devices, control.Disk{
			Name:     disk.Name,
			Device:   device,
			Bound:    disk.Bound,
			Cap:      control.DiskRateOf(disk.Cap),
			Batch:    control.DiskRateOf(disk.Batch),
			Services: disk.Services,
		})
	}
	return disks
}

// devices lists the disks by name.
func (s *Scene) devices() (devices []policy.Device) {
	disks := s.Plan.Disks.Disks
	for device := range disks {
		devices = append(devices, device)
	}
	slices.SortFunc(devices, func(a, b policy.Device) int {
		return cmp.Or(cmp.Compare(disks[a].Name, disks[b].Name), cmp.Compare(a, b))
	})
	return devices
}

func (s *Scene) diskReasons() (reasons policy.Reasons) {
	for _, device := range s.devices() {
		disk := s.Plan.Disks.Disks[device]
		reasons = append(reasons, disk.Reasons()...)
	}
	return reasons
}

// whyDisksSlow is for a suppressed pod.
func (s *Scene) whyDisksSlow(pod *Pod) (found policy.Reasons) {
	if bytes := pod.Disk.Bytes; bytes != [2]policy.Bytes{} {
		found.Addf("It has read %v from disks, and written %v.", bytes[policy.Read], bytes[policy.Write])
	}
	for _, device := range s.devices() {
		disk := s.Plan.Disks.Disks[device]
		if share, uses := disk.Shares[pod.UID]; uses && disk.Bound != policy.BoundNothing {
			found = append(found, disk.Reasons()...)
			found.Addf("There it may read %v, and write %v.", share.Cap[policy.Read], share.Cap[policy.Write])
		}
	}
	if bound := s.Plan.Disks.CacheBoundOf(pod.UID); bound != policy.Unlimited && s.V2 && pod.Kind == policy.KindBatch {
		found.Addf("It gives up page cache above %v of memory, so that its dirty pages stay few while its writes are capped.", bound)
	}
	return found
}
