package daemon

import (
	"context"
	"errors"
	"fmt"

	"github.com/ebbd/ebbd/cgroupfs"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/workload"
)

// Restore undoes ebbd's changes to the cgroups while no daemon runs, and returns how many it changed. A record that
// is lost is rebuilt first.
func Restore(options Options, scope cgroupfs.Scope) (groups int, err error) {
	layout, pass, recordErr := cgroupfs.Recorded(cgroupfs.Linux{}, options.RunDir)
	absent := errors.Is(recordErr, cgroupfs.ErrNoRecord)
	if recordErr != nil {
		node, found := lookAround(options)
		// With no record, most likely there is nothing to undo, and what the files hold is some other agent's.
		if absent && (!found || scope != cgroupfs.RestoreAll || !node.enforces()) {
			return 0, nil
		}
		if !found {
			return 0, fmt.Errorf("%w, and %s does not say where the cgroups are", recordErr, options.ConfigPath)
		}
		pass = cgroupfs.OnePass(options.RunDir, node.kubelet.Checkpoint, node.settings.UnitPatterns())
		layout, err = cgroupfs.Locate(cgroupfs.Linux{}, node.settings.Node.PodsCgroup)
	}
	if errors.Is(err, cgroupfs.ErrNoTree) {
		return 0, nil
	}
	if err != nil {
		return 0, err
	}

	tree, pods := cgroupfs.Open(layout, pass)
	defer tree.Close()
	if absent {
		tree.Inherit()
	}
	var listErr error
	if tree.Unchecked() && scope != cgroupfs.RestoreIdle {
		listErr = checkAgainstSpecs(options, tree, pods)
	}
	// A restore that follows another must not come to depend on the network.
	if listErr != nil && absent {
		tree.Check()
		listErr = nil
	}
	groups, err = tree.Restore(scope)
	if listErr != nil {
		listErr = fmt.Errorf("limits that the undo record lacks may stay until this is run again with a pod list: %w", listErr)
	}
	return groups, errors.Join(err, listErr)
}

// checkAgainstSpecs plans the pods as the daemon would, from one list.
func checkAgainstSpecs(options Options, tree *cgroupfs.Tree, pods []cgroupfs.Pod) error {
	node, found := lookAround(options)
	if !found {
		return fmt.Errorf("%s cannot be used", options.ConfigPath)
	}
	l := loop.New()
	client := kube.NewClient(node.kubelet.Endpoints)
	defer client.Close()
	defer l.Close()
	updates := make(chan kube.PodUpdate)
	source := kube.NewPodSource(client, node.settings.Batch, node.settings.Kubernetes.PodSource, updates)
	l.Go(func(ctx context.Context) { source.Run(ctx) })
	update := <-updates
	if update.Err != nil {
		return update.Err
	}

	list := workload.NewList()
	list.Update(update)
	table := workload.NewTable(l, tree, list, containerd{}, noFollower{}, func() {})
	table.Configure(workload.Settings{Logs: node.kubelet.Logs, Kubelet: node.kubelet.Traits(nil)})
	table.Adopt(pods)
	tree.Check()
	return nil
}

type noFollower struct{}

func (noFollower) Planned(*workload.Workload) {}
func (noFollower) Removed(*workload.Workload) {}
