package kube

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/mailbox"
	"github.com/ebbd/ebbd/policy"
)

// Source names where pods come from.
type Source string

// The sources.
const (
	FromKubelet Source = "kubelet"
	FromAPI     Source = "api"
)

// PodUpdate is news from the pod source. With an error it brings no pods, and the last list stands.
type PodUpdate struct {
	Source  Source
	Pods    []*policy.Pod
	Whole   bool // Pods is the whole list
	Deleted bool // Pods have been deleted
	Err     error
}

// PodSource feeds pods from kubelet's /pods, or from a watch at the API server while that is refused.
type PodSource struct {
	client  *Client
	batch   config.Batch
	only    Source // or "auto"
	updates chan<- PodUpdate
	wanted  chan struct{}
	known   knownPods // belongs to Run
}

const (
	kubeletPoll = time.Minute
	// A fetch costs kubelet and ebbd about the same, and grows with the pods. Pausing in proportion bounds both.
	minFetchPause = 10 * time.Millisecond
	// After a failure, not even Hasten brings the next try sooner.
	minRetryPause = 200 * time.Millisecond
)

// NewPodSource does no I/O.
func NewPodSource(client *Client, batch config.Batch, only string, updates chan<- PodUpdate) *PodSource {
	return &PodSource{
		client:  client,
		batch:   batch,
		only:    Source(only),
		updates: updates,
		wanted:  make(chan struct{}, 1),
		known:   knownPods{},
	}
}

// Hasten asks for a fresh list soon. Calls that come together cause one fetch.
func (s *PodSource) Hasten() { mailbox.Offer(s.wanted, struct{}{}) }

// Run feeds updates until the context ends.
func (s *PodSource) Run(ctx context.Context) {
	watch := s.newFeed(ctx)
	asksKubelet := s.only != FromAPI
	asksAPI := s.only == FromAPI || (s.only != FromKubelet && s.client.HasAPI())
	for ctx.Err() == nil {
		var kubeletErr, apiErr error
		if asksKubelet {
			kubeletErr = s.pollKubelet(ctx)
			if kubeletErr == nil {
				watch.version = ""
				watch.backoff.Reset()
				continue
			}
		}
		// Kubelet is asked again each time the watch ends, which is every five to ten minutes.
		if asksAPI {
			apiErr = watch.run(ctx)
			if apiErr == nil {
				continue
			}
		}
		if kubeletErr != nil && apiErr != nil && kubeletErr.Error() == apiErr.Error() {
			kubeletErr = nil // the credentials failed both
		}
		s.deliver(ctx, PodUpdate{Err: errors.Join(kubeletErr, apiErr)})
		s.awaitRetry(ctx, &watch.backoff, apiErr)
	}
}

func (s *PodSource) newFeed(ctx context.Context) *feed[podObject, *podObject, *policy.Pod] {
	return &feed[podObject, *podObject, *policy.Pod]{
		client:  s.client,
		path:    "/api/v1/pods",
		field:   "spec.nodeName",
		convert: func(o *podObject) *policy.Pod { return o.toPod(s.batch, FromAPI, s.known) },
		replace: func(pods []*policy.Pod) {
			s.deliver(ctx, PodUpdate{Source: FromAPI, Pods: pods, Whole: true})
		},
		connected: func() { s.deliver(ctx, PodUpdate{Source: FromAPI}) },
		change: func(pod *policy.Pod, deleted bool) {
			s.deliver(ctx, PodUpdate{Source: FromAPI, Pods: []*policy.Pod{pod}, Deleted: deleted})
		},
	}
}

// pollKubelet delivers one list, and then waits until the next is due.
func (s *PodSource) pollKubelet(ctx context.Context) error {
	began := time.Now()
	pods, err := s.client.kubeletPods(ctx, s.batch, s.known)
	if err != nil {
		return err
	}
	s.deliver(ctx, PodUpdate{Source: FromKubelet, Pods: pods, Whole: true})
	sleep(ctx, max(minFetchPause, 2*time.Since(began)), nil)
	sleep(ctx, kubeletPoll, s.wanted)
	return nil
}

// awaitRetry takes a new pod's cgroup for a sign that the servers are back, unless the API server asked for a pause.
func (s *PodSource) awaitRetry(ctx context.Context, backoff *Backoff, apiErr error) {
	wake := s.wanted
	if StatusCode(apiErr) == http.StatusTooManyRequests {
		wake = nil
	}
	sleep(ctx, minRetryPause, nil)
	sleep(ctx, backoff.Next(apiErr), wake)
}

func (s *PodSource) deliver(ctx context.Context, update PodUpdate) {
	s.known.update(update)
	mailbox.Deliver(ctx, s.updates, update)
}
