package config

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/ebbd/ebbd/policy"
)

const systemSlice = "/system.slice/"

// UnitPatterns returns the patterns of all the cgroups that are batch without being pods.
func (c *Config) UnitPatterns() []string {
	var patterns []string
	if c.Batch.Slice {
		patterns = append(patterns, "/"+policy.BatchSlice+"/*")
	}
	for _, unit := range c.Batch.Units {
		patterns = append(patterns, systemSlice+unit)
	}
	return append(patterns, c.Batch.Cgroups...)
}

// vital are the cgroups that a node cannot do without. A pattern that is wide enough to match one is a mistake.
var vital = []string{
	"/init.scope", "/system.slice", "/user.slice", "/kubepods", "/kubepods.slice",
	systemSlice + "ebbd.service",
	systemSlice + "dbus.service",
	systemSlice + "dbus-broker.service",
	systemSlice + "systemd-journald.service",
	systemSlice + "systemd-logind.service",
	systemSlice + "systemd-networkd.service",
	systemSlice + "systemd-udevd.service",
	systemSlice + "ssh.service",
	systemSlice + "sshd.service",
	systemSlice + "kubelet.service",
	systemSlice + "containerd.service",
	systemSlice + "crio.service",
	systemSlice + "docker.service",
	systemSlice + "k3s.service",
	systemSlice + "k3s-agent.service",
	systemSlice + "rke2-server.service",
	systemSlice + "rke2-agent.service",
}

func checkUnit(pattern string) error {
	hasType := policy.HasUnitType(pattern) || strings.HasSuffix(pattern, "*")
	switch template, _, isInstance := strings.Cut(pattern, "@"); {
	case !hasType || strings.ContainsAny(pattern, "/ "):
		return fmt.Errorf(`%q is not a unit's name with its type, such as "backup.service" or "ci-*.scope"`, pattern)
	case isInstance:
		slice := "system-" + strings.ReplaceAll(template, "-", `\x2d`) + ".slice"
		return fmt.Errorf("%q is an instance of a template. Name the slice that holds those: '%s'", pattern, slice)
	default:
		return checkPattern(pattern, systemSlice+pattern)
	}
}

func checkCgroup(pattern string) error {
	base, inside, _ := strings.Cut(pattern, "/")
	bases := []policy.Tier{"", policy.Guaranteed, policy.Burstable, policy.BestEffort}
	if !slices.Contains(bases, policy.Tier(base)) || inside == "" || path.Clean("/"+inside) != "/"+inside {
		return fmt.Errorf(`%q is not a cgroup's path, such as "/machine.slice" or "BestEffort/agent"`, pattern)
	}
	return checkPattern(pattern, pattern)
}

func checkPattern(given, pattern string) error {
	if _, err := path.Match(strings.ReplaceAll(pattern, `\`, ""), ""); err != nil {
		return fmt.Errorf("%q: %w", given, err)
	}
	for _, cgroup := range vital {
		if policy.MatchUnit(pattern, cgroup) {
			return fmt.Errorf("%q matches %s, which must never be held back", given, path.Base(cgroup))
		}
	}
	return nil
}
