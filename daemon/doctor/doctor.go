// Package doctor checks whether a node can run ebbd. It changes nothing, and needs no daemon.
package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/blockio"
	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/koordinator"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/runqueue"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

// Finding is the result of one check.
type Finding struct {
	Check  string      `json:"check"`
	Result string      `json:"result"` // "ok", "warning" or "error"
	Detail string      `json:"detail"`
	Code   health.Code `json:"code,omitempty"`
	Remedy string      `json:"remedy,omitempty"`
}

type findings []Finding

// add records a check, which passed with the given detail unless there is an error.
func (f *findings) add(check string, code health.Code, err error, detail string) {
	finding := Finding{Check: check, Result: "ok", Detail: detail}
	if err != nil {
		kind := health.Describe(code)
		finding = Finding{Check: check, Result: string(kind.Severity), Detail: err.Error(), Code: code, Remedy: kind.Remedy}
	}
	*f = append(*f, finding)
}

// Examine runs every check.
func Examine(ctx context.Context, configPath, sysfs string) ([]Finding, error) {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil, err
	}
	if os.Geteuid() != 0 {
		return nil, errors.New("doctor needs root to see what the daemon would; try sudo")
	}
	var f findings
	settings, err := config.Load(configPath)
	f.add("configuration", health.ReloadRejected, err, "valid")
	settings = cmp.Or(settings, config.Default())

	neighbours := host.NewCensus(proc).Take()
	f.add("rival agents", health.Rival, health.ErrorIf(neighbours.KoordletPID != 0, "koordlet runs as process %d", neighbours.KoordletPID), "no koordlet runs")
	kubelet := host.FindKubelet("", neighbours.KubeletArgs, settings)
	f.add("kubelet", health.KubeletConfig, kubelet.ConfigErr, describeKubelet(neighbours))
	if hasPods := f.checkKernel(settings, sysfs, proc, kubelet); !hasPods && !kubelet.Expected {
		return f, nil
	}
	client := kube.NewClient(kubelet.Endpoints)
	defer client.Close()
	f.checkAccess(ctx, client, settings)
	return f, nil
}

func describeKubelet(neighbours host.Neighbours) string {
	if neighbours.KubeletPID == 0 {
		return "no process of that name runs, so its files are looked for in the usual places"
	}
	return fmt.Sprintf("runs as process %d, and its configuration can be read", neighbours.KubeletPID)
}

func (f *findings) checkKernel(settings *config.Config, sysfs string, proc procfs.FS, kubelet host.Kubelet) (hasPods bool) {
	machine, err1 := topology.Read(sysfs)
	assigned, err2 := topology.ReadAssignments(kubelet.Checkpoint)
	machine = cmp.Or(machine, &topology.Machine{})
	f.add("CPUs", health.ReadFailing, errors.Join(err1, err2),
		fmt.Sprintf("%d on %d cores, %d of them exclusive", len(machine.CPUs), len(machine.Cores()), assigned.Exclusive.Len()))

	layout, err := cgroupfs.Locate(cgroupfs.Linux{}, settings.Node.PodsCgroup)
	hasPods = err == nil
	if errors.Is(err, cgroupfs.ErrNoTree) && !kubelet.Expected {
		err = nil
	}
	f.add("cgroups", health.NoCgroups, err, fmt.Sprint(layout))
	// As the unit's LimitMEMLOCK does. If it is refused and matters, the load of BPF fails and says so.
	_ = unix.Setrlimit(unix.RLIMIT_MEMLOCK, &unix.Rlimit{Cur: unix.RLIM_INFINITY, Max: unix.RLIM_INFINITY})
	var pods, burstable, bestEffort uint64
	if err == nil {
		pods, burstable, bestEffort = layout.RootIDs()
		f.add("cpu.idle", health.IdleFailing, nil, describeIdle(settings))
		f.add("disks", health.WriteFailing, nil, describeDisks(settings, layout))
		detail, err := checkNetwork(settings, layout, host.Network{Sysfs: sysfs, Proc: proc})
		f.add("network", health.NetworkFailing, err, detail)
	}
	f.add("inotify", health.Unwatched, cgroupfs.CheckWatches(), "a watch can be added")
	if settings.CPU.BPF {
		err := tryProbe(runqueue.Start(pods, burstable, bestEffort, 0))
		if settings.Disk.Protect {
			err = errors.Join(err, tryProbe(blockio.Start(sysfs)))
		}
		f.add("BPF", health.NoBPF, err, "the programs load and attach")
	}
	return hasPods
}

func tryProbe(probe interface {
	SetRunning(bool) error
	Close()
}, err error) error {
	if err != nil {
		return err
	}
	defer probe.Close()
	return probe.SetRunning(true)
}

func describeDisks(settings *config.Config, layout *cgroupfs.Layout) string {
	if !settings.Disk.Protect {
		return "will not be protected: disk.protect is off"
	}
	return cmp.Or(layout.DiskLacks(), "batch can be capped")
}

func describeIdle(settings *config.Config) string {
	plan := policy.ChooseIdle(settings.CPU.Idle, settings.CPU.Suppress)
	if plan.Set {
		return "will be set"
	}
	return "will not be set: " + plan.Why
}

func (f *findings) checkAccess(ctx context.Context, client *kube.Client, settings *config.Config) {
	node, apiErr := client.NodeName(ctx)
	if apiErr == nil {
		_, apiErr = client.GetNode(ctx)
	}
	if !client.HasAPI() {
		f.add("API server", health.NoNode, health.ErrorIf(settings.Report != config.Default().Report, "%w", apiErr), "none: no kubeconfig was found, so kubelet is taken as standalone")
	} else {
		f.add("API server", health.NoNode, apiErr, "answers for Node "+node)
	}
	f.checkPods(ctx, client, settings, node)
	if apiErr == nil {
		f.checkPermissions(ctx, client, settings, node)
	}
}

func (f *findings) checkPods(ctx context.Context, client *kube.Client, settings *config.Config, node string) {
	pods, err := client.KubeletPods(ctx, settings.Batch)
	detail := fmt.Sprintf("kubelet's /pods lists %d", len(pods))
	source := settings.Kubernetes.PodSource
	if source == "api" || (err != nil && source == "auto") {
		detail = "from the API server"
		if kube.StatusCode(err) == http.StatusForbidden {
			detail += "; kubelet's /pods would need get on nodes/pods, from /usr/share/ebbd/rbac-pods.yaml"
		}
		listErr := client.Send(ctx, http.MethodGet, "/api/v1/pods?limit=1&fieldSelector="+url.QueryEscape("spec.nodeName="+node), "", nil, nil)
		err = health.ErrorIf(listErr != nil, "%w", errors.Join(err, listErr))
	}
	f.add("pods", health.NoPodList, err, detail)
}

func (f *findings) checkPermissions(ctx context.Context, client *kube.Client, settings *config.Config, node string) {
	var missing []error
	if settings.Report.Topology {
		missing = append(missing, client.Check(ctx, kube.Permission{Verb: "patch", Resource: "nodes", Name: node}))
	}
	if settings.Report.BatchCapacity || settings.Report.Condition {
		missing = append(missing, client.Check(ctx, kube.Permission{Verb: "patch", Resource: "nodes", Subresource: "status", Name: node}))
	}
	if len(missing) > 0 {
		f.add("reporting", health.ReportFailing, errors.Join(missing...), "the Node may be patched")
	}
	if settings.Koordinator.Enable {
		f.add("Koordinator", health.KoordinatorAPI, koordinator.CheckAccess(ctx, client), "its CRDs and permissions are there")
		f.add("NodeSLO", health.KoordinatorExtra, koordinator.CheckFeatures(ctx, client), "it asks for nothing that ebbd lacks")
	}
}
