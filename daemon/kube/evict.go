package kube

import (
	"context"
	"net/http"
	"net/url"
	"time"

	"github.com/ebbd/ebbd/policy"
)

// Evict asks the API server to evict exactly this pod, within its disruption budget. A grace of 0 keeps the pod's own.
func (c *Client) Evict(ctx context.Context, pod *policy.Pod, grace time.Duration) error {
	options := map[string]any{"preconditions": map[string]string{"uid": pod.UID}}
	if grace > 0 {
		options["gracePeriodSeconds"] = int(grace.Seconds())
	}
	eviction := map[string]any{
		"apiVersion":    "policy/v1",
		"kind":          "Eviction",
		"metadata":      map[string]string{"namespace": pod.Namespace, "name": pod.Name},
		"deleteOptions": options,
	}
	path := namespaced(pod, "pods") + "/" + url.PathEscape(pod.Name) + "/eviction"
	err := c.Send(ctx, http.MethodPost, path, JSON, eviction, nil)
	if StatusCode(err) == http.StatusNotFound {
		return nil
	}
	return err
}

// RecordEvent adds a Warning Event to the pod.
func (c *Client) RecordEvent(ctx context.Context, pod *policy.Pod, reason, message string) error {
	node, err := c.NodeName(ctx)
	if err != nil {
		return err
	}
	now := time.Now().UTC().Format(time.RFC3339)
	event := map[string]any{
		"metadata": map[string]string{"generateName": "ebbd-"},
		"involvedObject": map[string]string{
			"apiVersion": "v1",
			"kind":       "Pod",
			"namespace":  pod.Namespace,
			"name":       pod.Name,
			"uid":        pod.UID,
		},
		"source":         map[string]string{"component": "ebbd", "host": node},
		"type":           "Warning",
		"reason":         reason,
		"message":        message,
		"firstTimestamp": now,
		"lastTimestamp":  now,
		"count":          1,
	}
	return c.Send(ctx, http.MethodPost, namespaced(pod, "events"), JSON, event, nil)
}

func namespaced(pod *policy.Pod, collection string) string {
	return "/api/v1/namespaces/" + url.PathEscape(pod.Namespace) + "/" + collection
}
