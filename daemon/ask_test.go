package daemon_test

import (
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/metrics"
	"github.com/ebbd/ebbd/scripts/simnode"
)

func ask[T any](r *rig, request control.Request) T {
	r.t.Helper()
	answer, err := r.daemon.Answer(request)
	require.NoError(r.t, err)
	return answer.(T)
}

func (r *rig) status() control.Status { return ask[control.Status](r, control.Request{Verb: "status"}) }

func (r *rig) pods() []control.Pod { return ask[[]control.Pod](r, control.Request{Verb: "pods"}) }

func (r *rig) order(request control.Request) control.Orders { return ask[control.Orders](r, request) }

func (r *rig) hold() { r.order(control.Request{Verb: "hold"}) }

func (r *rig) resume() { r.order(control.Request{Verb: "resume"}) }

// explain returns all the text of the answer.
func (r *rig) explain(name string) string {
	r.t.Helper()
	explanation := ask[control.Explanation](r, control.Request{Verb: "explain", Pod: name})
	var lines []string
	lines = append(lines, explanation.Findings...)
	lines = append(lines, explanation.Reasons...)
	for _, decision := range explanation.Decisions {
		lines = append(lines, decision.Text)
	}
	return strings.Join(lines, "\n")
}

func (r *rig) problems() []health.Code {
	var codes []health.Code
	for _, problem := range r.status().Problems {
		codes = append(codes, problem.Code)
	}
	return codes
}

// counter returns the value of the series with that value for its one label.
func (r *rig) counter(name, label string) float64 {
	status := r.status()
	families, err := metrics.NewRegistry(func() (control.Status, error) { return status, nil }).Gather()
	require.NoError(r.t, err)
	for _, family := range families {
		for _, metric := range family.GetMetric() {
			if family.GetName() == name && metric.GetLabel()[0].GetValue() == label {
				return metric.GetCounter().GetValue()
			}
		}
	}
	require.FailNow(r.t, "no such series", "%s %s", name, label)
	return 0
}

// eventsOf returns the reasons of a pod's Events.
func (r *rig) eventsOf(pod *simnode.Pod) []string {
	var reasons []string
	for _, event := range r.Events() {
		if event.Pod == pod.Name() {
			reasons = append(reasons, event.Reason)
		}
	}
	return reasons
}
