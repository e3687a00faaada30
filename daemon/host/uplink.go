package host

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
)

// Uplink is the devices that lead out of the machine.
type Uplink struct {
	Devices []string
	Speed   policy.BitRate // of them all; 0 unless each has a real one
}

// Bandwidth takes the stated one, unless that is 0. If it has none to give, it says why.
func (u Uplink) Bandwidth(stated policy.BitRate) (bandwidth policy.BitRate, lacks string) {
	switch {
	case len(u.Devices) == 0:
		return 0, "only measured: no device leads out of this machine; set network.devices"
	case stated == 0 && u.Speed == 0:
		return 0, "only measured: the bandwidth of " + strings.Join(u.Devices, ", ") + " is not known; set network.bandwidth"
	default:
		return cmp.Or(stated, u.Speed), ""
	}
}

// Network reads the machine's devices and addresses.
type Network struct {
	Sysfs string
	Proc  procfs.FS
}

// virtualDrivers report a speed that says nothing of what a hypervisor allows. Some of them also drive real cards.
var virtualDrivers = []string{"virtio_net", "vif", "hv_netvsc", "vmxnet3", "ena", "gve", "e1000", "e1000e", "8139cp", "pcnet32"}

// Uplink takes the devices that are named. With none it takes the cards, or else the default route's devices.
func (n Network) Uplink(named []string) Uplink {
	uplink := Uplink{Devices: slices.Compact(slices.Sorted(slices.Values(named)))}
	if len(uplink.Devices) == 0 {
		uplink.Devices = n.cards()
	}
	if len(uplink.Devices) == 0 {
		uplink.Devices = n.defaultRouteDevices()
	}
	for _, device := range uplink.Devices {
		driver, err := os.Readlink(n.path(device, "device/driver"))
		megabits, _ := n.number(device, "speed") // -1 or an error if it is not known
		if err != nil || megabits <= 0 || slices.Contains(virtualDrivers, filepath.Base(driver)) {
			return Uplink{Devices: uplink.Devices}
		}
		uplink.Speed += policy.BitRate(megabits) * policy.Mbit
	}
	return uplink
}

// cards leaves out a bond's spare, and a card whose traffic another counts too, as under Hyper-V.
func (n Network) cards() (cards []string) {
	entries, _ := os.ReadDir(n.path("", "")) // then there is no card
	for _, entry := range entries {
		name := entry.Name()
		if n.has(name, "device") && !n.has(name, "master/device") && n.text(name, "carrier") == "1" && n.text(name, "bonding_slave/state") != "backup" {
			cards = append(cards, name)
		}
	}
	return cards
}

func (n Network) defaultRouteDevices() (devices []string) {
	routes, _ := n.Proc.NetRoute() // then there is no route
	for _, route := range routes {
		if route.Mask == 0 && !slices.Contains(devices, route.Iface) && n.has(route.Iface, "statistics") {
			devices = append(devices, route.Iface)
		}
	}
	return devices
}

// Traffic returns what the devices have moved so far, by direction.
func (n Network) Traffic(devices []string) (total [2]policy.Bytes, err error) {
	for _, device := range devices {
		for direction, file := range [2]string{policy.Inbound: "statistics/rx_bytes", policy.Outbound: "statistics/tx_bytes"} {
			bytes, err := n.number(device, file)
			if errors.Is(err, os.ErrNotExist) {
				return total, fmt.Errorf("there is no network device %q", device)
			}
			if err != nil {
				return total, err
			}
			total[direction] += policy.Bytes(bytes)
		}
	}
	return total, nil
}

// serviceDevice is where kube-proxy puts every Service's address in its IPVS mode. Those lead to any node.
const serviceDevice = "kube-ipvs0"

// Addresses lists the machine's own.
func (n Network) Addresses() ([]netip.Addr, error) {
	own := map[netip.Addr]bool{}
	found, err := net.InterfaceAddrs()
	for _, each := range found {
		own[addressOf(each)] = true
	}
	if index, err := n.number(serviceDevice, "ifindex"); err == nil {
		services, _ := (&net.Interface{Index: int(index)}).Addrs() // it fails only as the first call does
		for _, each := range services {
			delete(own, addressOf(each))
		}
	}
	return slices.Collect(maps.Keys(own)), err
}

func addressOf(network net.Addr) netip.Addr {
	prefix, _ := netip.ParsePrefix(network.String()) // a device's address is always one
	return prefix.Addr()
}

func (n Network) path(device, file string) string {
	return filepath.Join(n.Sysfs, "class/net", device, file)
}

func (n Network) has(device, file string) bool {
	_, err := os.Stat(n.path(device, file))
	return err == nil
}

// read is as for a cgroup's file, which is of the same kind.
func (n Network) read(device, file string) (string, error) {
	return cgroupfs.Linux{}.Read(n.path(device, ""), file)
}

func (n Network) text(device, file string) string {
	text, _ := n.read(device, file) // some files cannot be read while the device is down
	return text
}

func (n Network) number(device, file string) (int64, error) {
	text, err := n.read(device, file)
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(text, 10, 64)
}
