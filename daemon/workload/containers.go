package workload

import (
	"context"
	"time"

	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/policy"
)

// Runtime is what the container runtime says of a container before kubelet does.
type Runtime interface {
	ContainerName(id string) string // empty if it does not know
	Created(id string) bool         // it has finished with the container's cgroup
}

// nameContainers tries the runtime's bundle, which is there first, and then the pod's status.
func (t *Table) nameContainers(w *Workload, plan policy.PodPlan) {
	if plan.Containers == nil {
		return
	}
	for _, container := range t.tree.Containers(w.UID) {
		if container.Name != "" {
			continue
		}
		name := t.runtime.ContainerName(container.ID)
		t.tree.NameContainer(container.ID, name)
		if _, planned := plan.Containers[name]; planned {
			t.awaitCreation(container.ID)
		}
	}
	for _, container := range w.Spec.Containers {
		t.tree.ContainerStarted(container.ID, container.Name)
	}
}

// awaitCreation hears from the runtime itself that it is done with a cgroup. Kubelet's log link says so later, and
// not at all while kubelet restarts.
func (t *Table) awaitCreation(id string) {
	t.loop.Go(func(ctx context.Context) {
		began := time.Now()
		for !t.runtime.Created(id) {
			waited := time.Since(began)
			if waited > startGrace || ctx.Err() != nil {
				return
			}
			time.Sleep(max(3*time.Millisecond, waited/20))
		}
		t.loop.Post(func() {
			if !t.closed {
				t.tree.ContainerStarted(id, "")
			}
		})
	})
}

// NameFromLinks reads kubelet's log links, for containers that started while nothing was watching them.
func (t *Table) NameFromLinks() {
	for _, link := range t.settings.Logs.LinkNames() {
		t.tree.ContainerStarted(host.ParseLink(link))
	}
}
