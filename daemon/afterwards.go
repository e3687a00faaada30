package daemon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/prometheus/procfs"

	"github.com/ebbd/ebbd/daemon/advertise"
	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/report"
	"github.com/ebbd/ebbd/daemon/state"
	"github.com/ebbd/ebbd/topology"
)

// What this file does to the Node is for when no daemon runs.

// closedMarker keeps a daemon that fails at each start from asking the API server each second.
const closedMarker = "closed"

// CloseAfterFailure takes the offer off the Node, and marks ebbd's condition as failed.
func CloseAfterFailure(options Options) error {
	marker := filepath.Join(options.RunDir, closedMarker)
	if _, err := os.Stat(marker); err == nil {
		return nil
	}
	err := withNode(options, func(ctx context.Context, client *kube.Client) error {
		return report.Close(ctx, client, advertise.FailedCondition(options.Version))
	})
	if err != nil {
		return fmt.Errorf("the Node may still offer room for batch: %w", err)
	}
	return os.WriteFile(marker, nil, 0o600)
}

// EraseFromNode takes everything of ebbd's off the Node.
func EraseFromNode(options Options) error {
	machine, err := topology.Read(options.Sysfs)
	if err != nil {
		return err
	}
	err = withNode(options, func(ctx context.Context, client *kube.Client) error {
		return report.Erase(ctx, client, report.Topology(machine))
	})
	if err != nil {
		return fmt.Errorf("the Node keeps what ebbd put on it: %w", err)
	}
	return nil
}

// withNode finds the API server as the daemon would. It passes over an error if the settings put nothing on the Node.
func withNode(options Options, act func(context.Context, *kube.Client) error) error {
	known, _ := state.LoadSettings(options.ConfigPath, options.StateDir) // a bad file must not keep the Node open
	if known == nil && options.ConfigPath != config.DefaultPath {
		return nil // such a file can be for any node, so the defaults say nothing of it
	}
	settings := cmp.Or(known, config.Default())
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return err
	}
	neighbours := host.NewCensus(proc).Take()
	kubelet := host.FindKubelet("", neighbours.KubeletArgs, settings)
	client := kube.NewClient(kubelet.Endpoints)
	defer client.Close()
	if !client.HasAPI() {
		// Only a running kubelet, or the operator, can say that the node is standalone.
		if neighbours.KubeletPID == 0 && settings.Kubernetes.Kubeconfig == "" && settings.Reports() {
			return errors.New("kubelet is not running, and its kubeconfig is in none of the usual places")
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastReportTimeout)
	defer cancel()
	if err := act(ctx, client); err != nil && (known == nil || known.Reports()) {
		return err
	}
	return nil
}
