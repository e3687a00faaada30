package koordinator

import (
	"path"
	"time"

	"github.com/ebbd/ebbd/policy"
)

// application is one of the NodeSLO's host applications.
type application struct {
	Name, Priority, QoS string
	CgroupPath          *struct{ Base, ParentDir, RelativePath string }
}

// maxApplications bounds the reads that a NodeSLO can ask for.
const maxApplications = 256

var applicationBases = map[string]policy.Tier{
	"Kubepods":           policy.Guaranteed,
	"KubepodsBurstable":  policy.Burstable,
	"KubepodsBesteffort": policy.BestEffort,
}

// cgroup is in the form of the setting batch.cgroups.
func (a application) cgroup() string {
	switch given := a.CgroupPath; {
	case given != nil:
		return string(applicationBases[given.Base]) + path.Join("/", given.ParentDir, given.RelativePath)
	case a.QoS == "BE":
		return path.Join("/host-best-effort", a.Name)
	default:
		return path.Join("/host-latency-sensitive", a.Name)
	}
}

// ReadCgroup returns the CPU time that a cgroup has used so far, and the memory that it holds.
type ReadCgroup func(name string) (time.Duration, policy.Bytes, error)

// applicationHistory is one application's readings.
type applicationHistory struct {
	application
	cpuTime time.Duration
	used    []policy.Amounts // one a survey
}

// addApplications returns what they have used together since the last survey. It leaves out one that does not run.
func (h *history) addApplications(usage Usage, applications []application) (all policy.Amounts) {
	last := map[string]applicationHistory{}
	for _, each := range h.applications {
		last[each.cgroup()] = each
	}
	h.applications = nil
	for _, app := range applications[:min(len(applications), maxApplications)] {
		cpuTime, memory, err := usage.ReadCgroup(app.cgroup())
		if err != nil {
			continue
		}
		next := applicationHistory{application: app, cpuTime: cpuTime}
		if old, known := last[app.cgroup()]; known {
			used := policy.Amounts{CPU: policy.RateOf(max(0, cpuTime-old.cpuTime), usage.At.Sub(h.last.At)), Memory: memory}
			next.used = tail(append(old.used, used), len(h.surveys))
			all = all.Plus(used)
		}
		h.applications = append(h.applications, next)
	}
	return all
}

func (h *history) applicationUsages() (usages []object) {
	for _, each := range h.applications {
		if len(each.used) > 0 {
			usages = append(usages, object{"name": each.Name, "priority": each.Priority, "qos": each.QoS, "usage": resources(mean(each.used))})
		}
	}
	return usages
}
