package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/netlimit"
	"github.com/ebbd/ebbd/policy"
)

// checkNetwork says what will become of batch's traffic, or why nothing can.
func checkNetwork(settings *config.Config, layout *cgroupfs.Layout, network host.Network) (string, error) {
	if !settings.ProtectsNetwork() {
		return "will not be protected: network.protect or cpu.bpf is off", nil
	}
	if lacks := layout.NetworkLacks(); lacks != "" {
		return "", errors.New(lacks)
	}
	limiter, err := netlimit.Start()
	if err != nil {
		return "", err
	}
	defer limiter.Close()
	// With no limit set, the programs pass everything for the moment that they are there.
	parent := layout.BestEffort()
	if layout.NoPods {
		parent = layout.Resolve("/" + policy.BatchSlice)
	}
	if err := limiter.Attach("", parent.SocketDir()); err != nil && (!layout.NoPods || !errors.Is(err, fs.ErrNotExist)) {
		return "", err
	}

	uplink := network.Uplink(settings.Network.Devices)
	if _, err := network.Traffic(uplink.Devices); err != nil {
		return "", err
	}
	bandwidth, lacks := uplink.Bandwidth(policy.BitRate(settings.Network.Bandwidth))
	return cmp.Or(lacks, fmt.Sprintf("batch gets what services leave of %v, on %s", bandwidth, strings.Join(uplink.Devices, ", "))), nil
}
