// Package owners tells the owners of pods, who have no root on the node, what ebbd does to them. It uses Events.
package owners

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/rs/zerolog"

	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// API is what Events need of the API server.
type API interface {
	HasAPI() bool
	RecordEvent(ctx context.Context, pod *policy.Pod, reason, message string) error
}

const (
	// advicePause is between two Events of advice from one node. Kubelet renews its lease as often, so even a hold
	// on a whole fleet is a load that the API server is sized for.
	advicePause = 10 * time.Second
	// A pod hears that it is held back once that has outweighed the time that it was free by this much.
	heldBackAfter = 30 * time.Second
	// It hears again well before the API server forgets the Event, which by default takes an hour.
	repeatAfter = 30 * time.Minute
)

// Teller records Events. Its methods belong to the loop.
type Teller struct {
	loop *loop.Loop
	log  zerolog.Logger
	api  func() API

	pods      map[*workload.Workload]*standing // the suppressed ones
	advisedAt time.Duration
}

// standing is what a pod's owner has yet to hear.
type standing struct {
	hints    policy.Reasons
	hinted   bool
	heldBack time.Duration
	toldAt   time.Duration // that it is held back; zero if it never was
}

// New does no I/O.
func New(l *loop.Loop, log zerolog.Logger, api func() API) *Teller {
	return &Teller{loop: l, log: log, api: api, pods: map[*workload.Workload]*standing{}}
}

// Planned implements workload.Follower.
func (t *Teller) Planned(w *workload.Workload) {
	if w.Spec == nil || w.Unit || !w.Kind.Suppressed() {
		t.Removed(w)
		return
	}
	if t.pods[w] == nil {
		t.pods[w] = &standing{}
	}
	t.pods[w].hints = policy.Hints(w.Spec, w.Tier)
}

// Removed implements workload.Follower.
func (t *Teller) Removed(w *workload.Workload) { delete(t.pods, w) }

// Advise takes in who has been held back, and tells one owner if it is time. Mistakes come first, and then the pod
// that has gone longest without a word.
func (t *Teller) Advise(held map[string][]policy.Restraint, elapsed time.Duration, plan *policy.Plan, node policy.Millicores) {
	now := t.loop.Now()
	var mistaken, slowed *workload.Workload
	for w, pod := range t.pods {
		if len(pod.hints) > 0 && !pod.hinted && !w.Leaving() {
			mistaken = w
		}
		if len(held[w.UID]) == 0 {
			pod.heldBack = max(0, pod.heldBack-elapsed)
			continue
		}
		pod.heldBack = min(pod.heldBack+elapsed, heldBackAfter)
		due := pod.heldBack == heldBackAfter && (pod.toldAt == 0 || now-pod.toldAt >= repeatAfter)
		if due && (slowed == nil || pod.toldAt < t.pods[slowed].toldAt) {
			slowed = w
		}
	}

	switch {
	case now-t.advisedAt < advicePause:
	case mistaken != nil:
		t.advisedAt = now
		t.pods[mistaken].hinted = true
		t.Tell(mistaken, "SuspectBatchSpec", strings.Join(t.pods[mistaken].hints, " "))
	case slowed != nil:
		t.advisedAt = now
		t.pods[slowed].toldAt = now
		t.Tell(slowed, "HeldBackByEbbd", heldBackMessage(slowed, held[slowed.UID], plan, node))
	}
}

// heldBackMessage names no other pod, since that may be another team's.
func heldBackMessage(w *workload.Workload, restraints []policy.Restraint, plan *policy.Plan, node policy.Millicores) string {
	var sentences policy.Reasons
	sentences.Addf("ebbd is holding this %s pod back (%s).", w.Kind, policy.DescribeRestraints(restraints))
	if policy.Restrains(restraints, policy.ResourceCPU) {
		supply := policy.Supplied(&plan.CPU, node)
		sentences.Addf("It can have at most %v of CPU now, of the %v that all batch on the node shares.", min(plan.Shares.Of(w.UID), supply), supply)
	}
	if w.Kind == policy.KindBestEffort {
		sentences.Addf("If it is a service, give it a request for cpu.")
	}
	return strings.Join(sentences, " ")
}

// Tell records an Event at once. A unit has nowhere to keep one.
func (t *Teller) Tell(w *workload.Workload, reason, message string) {
	api, spec := t.api(), w.Spec
	if spec == nil || spec.Unit || !api.HasAPI() {
		return
	}
	t.loop.Go(func(ctx context.Context) {
		if err := api.RecordEvent(ctx, spec, reason, fmt.Sprintf("%.1024s", message)); err != nil && ctx.Err() == nil {
			t.log.Warn().Str("pod", spec.FullName()).Str("event", reason).Err(err).Msg("an Event was not recorded")
		}
	})
}
