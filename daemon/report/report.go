// Package report keeps ebbd's annotation, batch resources and condition on the Node.
package report

import (
	"context"
	"net/http"
	"time"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/policy"
)

// Names on the Node.
const (
	TopologyAnnotation = "node.koordinator.sh/cpu-topology"
	ConditionType      = "EbbdHealthy"
)

// Wanted is what the Node should say. Each part that is left out is left alone, but for the condition.
type Wanted struct {
	Node      *kube.Node
	Topology  string
	Capacity  *policy.CapacityPlan
	Condition *kube.Condition // nil removes it
}

// echoTimeout is how long the watch gets to bring back a patch, before the same version is patched again.
const echoTimeout = 10 * time.Second

// Run mends the Node until the context ends. The loop offers what is wanted once a second.
func Run(ctx context.Context, client *kube.Client, offers <-chan Wanted, board *health.Board) {
	var backoff kube.Backoff
	var notBefore time.Time
	var patchedVersion string
	for {
		var wanted Wanted
		select {
		case <-ctx.Done():
			return
		case wanted = <-offers:
		}
		version := wanted.Node.Metadata.ResourceVersion
		awaitsEcho := version == patchedVersion && time.Since(notBefore) < echoTimeout
		if awaitsEcho || time.Now().Before(notBefore) {
			continue
		}
		wrote, err := Mend(ctx, client, wanted)
		board.Set(health.ReportFailing, err)
		switch {
		case err != nil:
			notBefore = time.Now().Add(backoff.Next(err))
		case wrote:
			notBefore = time.Now()
			patchedVersion = version
			backoff.Reset()
		}
	}
}

// Mend patches what differs, and only that.
func Mend(ctx context.Context, client *kube.Client, wanted Wanted) (wrote bool, err error) {
	path := wanted.Node.Path()
	if patch := statusPatch(wanted); patch != nil {
		wrote = true
		err = client.Send(ctx, http.MethodPatch, path+"/status", kube.StrategicPatch, patch, nil)
	}
	if err != nil {
		return wrote, err
	}
	if patch := topologyPatch(wanted); patch != nil {
		wrote = true
		err = client.Send(ctx, http.MethodPatch, path, kube.MergePatch, patch, nil)
	}
	return wrote, err
}
