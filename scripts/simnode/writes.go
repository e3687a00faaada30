package simnode

import (
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// write applies a value by the kernel's rules, whoever wrote it.
func (n *Node) write(g *cgroup, name, value string) error {
	file := n.files[name]
	if g == nil || file == nil {
		return unix.ENOENT
	}
	if file.write == nil || g == n.root {
		return unix.EINVAL
	}
	if err := file.write(n, g, strings.TrimSpace(value)); err != nil {
		return err
	}
	if strings.HasPrefix(name, "cpu") {
		n.staleSince = n.now
	}
	n.notifyFile(g, name)
	return nil
}

func (n *Node) notifyFile(g *cgroup, name string) {
	mount := n.files[name].mount
	if n.options.V2 {
		mount = mountPoint
	}
	n.notify(location{group: g, mount: mount}, cgroupfs.Modified, name)
}

// parseNumber leaves the target alone unless the number is within bounds.
func parseNumber(text string, least, most int64, target *int64) error {
	number, err := strconv.ParseInt(text, 10, 64)
	if err != nil || number < least || number > most {
		return unix.EINVAL
	}
	*target = number
	return nil
}

func writeShares(_ *Node, g *cgroup, text string) error {
	var shares int64
	if g.idle || parseNumber(text, 0, policy.Unlimited, &shares) != nil {
		return unix.EINVAL
	}
	g.weight = min(max(shares, int64(policy.MinShares)), int64(policy.MaxShares))
	return nil
}

func writeWeight(_ *Node, g *cgroup, text string) error {
	var weight int64
	switch err := parseNumber(text, 0, policy.Unlimited, &weight); {
	case err != nil:
		return err
	case weight < 1 || weight > 10000:
		return unix.ERANGE
	case g.idle:
		return unix.EINVAL
	}
	g.weight = weight
	return nil
}

// writeIdle forgets the weight: a group that stops being idle has the default.
func writeIdle(n *Node, g *cgroup, text string) error {
	switch text {
	case flag(g.idle):
	case "0":
		g.idle = false
		g.weight = n.initialWeight()
	case "1":
		g.idle = true
		g.weight = n.weightOf(idleShares)
	default:
		return unix.EINVAL
	}
	return nil
}

// bandwidth is a group's CPU limit, in microseconds.
type bandwidth struct{ quota, period, burst int64 }

// cpus is infinite, in effect, for no quota.
func (b bandwidth) cpus() float64 { return float64(b.quota) / float64(b.period) }

func (b bandwidth) limited() bool { return b.quota != policy.Unlimited }

func writeQuota(n *Node, g *cgroup, text string) error {
	next := g.bandwidth
	if err := parseNumber(text, -policy.Unlimited, policy.Unlimited, &next.quota); err != nil {
		return err
	}
	if next.quota < 0 {
		next.quota = policy.Unlimited
	}
	return n.setBandwidth(g, next)
}

func writePeriod(n *Node, g *cgroup, text string) error {
	next := g.bandwidth
	if err := parseNumber(text, 0, policy.Unlimited, &next.period); err != nil {
		return err
	}
	return n.setBandwidth(g, next)
}

func writeBurst(n *Node, g *cgroup, text string) error {
	next := g.bandwidth
	if err := parseNumber(text, 0, policy.Unlimited, &next.burst); err != nil {
		return err
	}
	return n.setBandwidth(g, next)
}

func writeCPUMax(n *Node, g *cgroup, text string) error {
	next := g.bandwidth
	quota, period, hasPeriod := strings.Cut(text, " ")
	next.quota = policy.Unlimited
	if quota != "max" && parseNumber(quota, 0, policy.Unlimited, &next.quota) != nil {
		return unix.EINVAL
	}
	if hasPeriod && parseNumber(period, 0, policy.Unlimited, &next.period) != nil {
		return unix.EINVAL
	}
	return n.setBandwidth(g, next)
}

func (n *Node) setBandwidth(g *cgroup, next bandwidth) error {
	const least = int64(policy.MinQuota)
	if next.quota < least || next.period < least || next.period > microsPerSecond || next.burst > next.quota {
		return unix.EINVAL
	}
	if !n.options.V2 && next.limited() && !g.nests(next.cpus()) {
		return unix.EINVAL
	}
	g.bandwidth = next
	return nil
}

// nests reports whether a quota lies between those above the group and those inside it, as v1 demands.
func (g *cgroup) nests(cpus float64) bool {
	for above := g.parent; above != nil; above = above.parent {
		if cpus > above.bandwidth.cpus() {
			return false
		}
	}
	fits := true
	g.walk(func(inside *cgroup) {
		if inside != g && inside.bandwidth.limited() && inside.bandwidth.cpus() > cpus {
			fits = false
		}
	})
	return fits
}

func writeCPUs(n *Node, g *cgroup, text string) error {
	cpus, err := topology.ParseCPUSet(text)
	leftOutside := func(child *cgroup) bool { return !isSubset(child.cpus, cpus) }
	switch {
	case err != nil:
		return unix.EINVAL
	case !isSubset(cpus, n.online):
		return unix.ERANGE
	case !n.options.V2 && slices.ContainsFunc(g.children, leftOutside):
		return unix.EBUSY
	case !n.options.V2 && !isSubset(cpus, g.parent.cpus):
		return unix.EACCES
	case cpus.IsZero() && !g.cpus.IsZero() && g.populated():
		return unix.ENOSPC
	}
	g.cpus = cpus
	return nil
}

func isSubset(some, all topology.CPUSet) bool { return some == all || some.Minus(all).IsZero() }

// parseBytes leaves the target alone unless the text is a limit.
func (n *Node) parseBytes(text string, target *policy.Bytes) error {
	bytes := int64(policy.Unlimited)
	if text != n.limitText(policy.Unlimited) && parseNumber(text, 0, policy.Unlimited, &bytes) != nil {
		return unix.EINVAL
	}
	*target = wholePages(policy.Bytes(bytes))
	if *target == wholePages(policy.Unlimited) {
		*target = policy.Unlimited
	}
	return nil
}

// writeV1MemoryLimit drops cache even when it then fails.
func writeV1MemoryLimit(n *Node, g *cgroup, text string) error {
	var limit policy.Bytes
	if err := n.parseBytes(text, &limit); err != nil {
		return err
	}
	n.reclaim(g, limit)
	if g.held.total() > limit {
		return unix.EBUSY
	}
	g.memoryMax = limit
	return nil
}

func writeMemoryMax(n *Node, g *cgroup, text string) error {
	if err := n.parseBytes(text, &g.memoryMax); err != nil {
		return err
	}
	n.makeRoom(g)
	n.findAboveHigh()
	return nil
}

func writeMemoryHigh(n *Node, g *cgroup, text string) error {
	if err := n.parseBytes(text, &g.memoryHigh); err != nil {
		return err
	}
	n.reclaim(g, g.memoryHigh)
	n.findAboveHigh()
	return nil
}

func writeSoftLimit(n *Node, g *cgroup, text string) error { return n.parseBytes(text, &g.softMax) }

func writeIOWeight(_ *Node, g *cgroup, text string) error {
	return parseNumber(strings.TrimPrefix(text, "default "), 1, 10000, &g.ioWeight)
}

func writeBFQWeight(_ *Node, g *cgroup, text string) error {
	return parseNumber(strings.TrimPrefix(text, "default "), 1, 1000, &g.bfqWeight)
}

// writeSubtreeControl only causes a notice, since every controller is always on. HideFile stands in for one that is off.
func writeSubtreeControl(_ *Node, g *cgroup, _ string) error {
	if g.pid != 0 {
		return unix.EBUSY
	}
	return nil
}
