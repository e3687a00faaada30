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

// surroundings are what the daemon would find.
type surroundings struct {
	settings   *config.Config
	guessed    bool // the settings are the defaults, for want of good ones
	neighbours host.Neighbours
	kubelet    host.Kubelet
}

// lookAround finds nothing for a bad file in an unusual place. That can be for any node, so the defaults say nothing of it.
func lookAround(options Options) (s surroundings, found bool) {
	known, _ := state.LoadSettings(options.ConfigPath, options.StateDir) // a bad file must not stop an undo
	if known == nil && options.ConfigPath != config.DefaultPath {
		return s, false
	}
	s = surroundings{settings: cmp.Or(known, config.Default()), guessed: known == nil}
	if proc, err := procfs.NewDefaultFS(); err == nil {
		s.neighbours = host.NewCensus(proc).Take()
	}
	s.kubelet = host.FindKubelet("", s.neighbours.KubeletArgs, s.settings)
	return s, true
}

func (s surroundings) enforces() bool {
	return s.settings.Mode == "enforce" && s.neighbours.KoordletPID == 0
}

// withNode passes over an error if the settings put nothing on the Node.
func withNode(options Options, act func(context.Context, *kube.Client) error) error {
	node, found := lookAround(options)
	if !found {
		return nil
	}
	client := kube.NewClient(node.kubelet.Endpoints)
	defer client.Close()
	if !client.HasAPI() {
		// Only a running kubelet, or the operator, can say that the node is standalone.
		if node.neighbours.KubeletPID == 0 && node.settings.Kubernetes.Kubeconfig == "" && node.settings.Reports() {
			return errors.New("kubelet is not running, and its kubeconfig is in none of the usual places")
		}
		return nil
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastReportTimeout)
	defer cancel()
	if err := act(ctx, client); err != nil && (node.guessed || node.settings.Reports()) {
		return err
	}
	return nil
}
