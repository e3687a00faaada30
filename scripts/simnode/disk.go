package simnode

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/policy"
)

// capKey is one figure of a cap, as io.max names it.
type capKey struct {
	name               string
	direction, measure int
}

var capKeys = []capKey{
	{name: "rbps", direction: policy.Read, measure: policy.BytesPerSecond},
	{name: "wbps", direction: policy.Write, measure: policy.BytesPerSecond},
	{name: "riops", direction: policy.Read, measure: policy.OperationsPerSecond},
	{name: "wiops", direction: policy.Write, measure: policy.OperationsPerSecond},
}

// NoDiskCap is what a group has on a disk until something is written.
func NoDiskCap() policy.DiskTraffic {
	return policy.DiskTraffic{policy.NoDiskCap(), policy.NoDiskCap()}
}

// DiskCap is the cap that holds for the group's own processes. On v1 those of the groups above do not.
func (g Group) DiskCap(device policy.Device) policy.DiskTraffic {
	return look(g, func(c *cgroup) policy.DiskTraffic {
		for c.diskCap(device) == NoDiskCap() && g.node.options.V2 && c.parent != nil {
			c = c.parent
		}
		return c.diskCap(device)
	})
}

func (g *cgroup) diskCap(device policy.Device) policy.DiskTraffic {
	if held, has := g.diskCaps[device]; has {
		return held
	}
	return NoDiskCap()
}

func (g *cgroup) setDiskCap(device policy.Device, key capKey, figure int64) {
	held := g.diskCap(device)
	held[key.direction][key.measure] = figure
	g.diskCaps[device] = held
	if held == NoDiskCap() {
		delete(g.diskCaps, device)
	}
}

func readIOMax(n *Node, g *cgroup) string {
	var lines []string
	for _, device := range slices.Sorted(maps.Keys(g.diskCaps)) {
		line := string(device)
		for _, key := range capKeys {
			line += " " + key.name + "=" + n.limitText(g.diskCaps[device][key.direction][key.measure])
		}
		lines = append(lines, line)
	}
	return strings.Join(lines, "\n")
}

func writeIOMax(_ *Node, g *cgroup, text string) error {
	device, fields, _ := strings.Cut(text, " ")
	for field := range strings.FieldsSeq(fields) {
		name, figureText, _ := strings.Cut(field, "=")
		figure, err := strconv.ParseInt(figureText, 10, 64)
		if figureText == "max" {
			figure, err = policy.Unlimited, nil
		}
		index := slices.IndexFunc(capKeys, func(key capKey) bool { return key.name == name })
		if err != nil || index < 0 || figure <= 1 {
			return unix.EINVAL
		}
		g.setDiskCap(policy.Device(device), capKeys[index], figure)
	}
	return nil
}

// throttleFile is v1's file for one figure, in which 0 is no cap.
func throttleFile(key capKey) *controlFile {
	read := func(_ *Node, g *cgroup) string {
		var lines []string
		for _, device := range slices.Sorted(maps.Keys(g.diskCaps)) {
			if figure := g.diskCaps[device][key.direction][key.measure]; figure != policy.Unlimited {
				lines = append(lines, string(device)+" "+decimal(figure))
			}
		}
		return strings.Join(lines, "\n")
	}
	write := func(_ *Node, g *cgroup, text string) error {
		device, figureText, _ := strings.Cut(text, " ")
		figure, err := strconv.ParseInt(figureText, 10, 64)
		if err != nil || figure < 0 {
			return unix.EINVAL
		}
		if figure == 0 {
			figure = policy.Unlimited
		}
		g.setDiskCap(policy.Device(device), key, figure)
		return nil
	}
	return &controlFile{mount: blkioMount, read: read, write: write}
}
