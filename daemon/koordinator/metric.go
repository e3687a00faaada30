package koordinator

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/kube"
)

type nodeMetric struct {
	kube.Object
	Spec struct {
		MetricCollectPolicy struct {
			ReportIntervalSeconds    int
			AggregateDurationSeconds int
			NodeAggregatePolicy      struct{ Durations []string }
		}
	}
	Status struct{ UpdateTime time.Time }
}

// staleAfter leaves a minute before koord-scheduler gives up on the node.
const staleAfter = 120 * time.Second

const metricStatusPart = "NodeMetric's status"

// reportUsage keeps the NodeMetric's status current. koord-manager creates the object.
func (a *Agent) reportUsage(ctx context.Context, updates <-chan *nodeMetric) {
	var metric *nodeMetric
	var applications []application
	var past history
	var sent time.Time
	started := time.Now()
	for {
		select {
		case <-ctx.Done():
			return
		case metric = <-updates:
		case applications = <-a.applications:
		case usage := <-a.usages:
			past.add(usage, applications, metric.window())
		case <-time.After(staleAfter / 10):
		}
		if metric == nil {
			a.setAccess(metricStatusPart, nil)
			a.board.Set(health.NodeMetricStale, nil)
			continue
		}
		// Surveys come every ten seconds, which also paces the retries.
		if a.writes && len(past.node) > 0 && metric.isDue(sent) {
			err := a.sendStatus(ctx, metric.Metadata.Name, past.status(metric))
			a.setAccess(metricStatusPart, err)
			if err == nil {
				sent = time.Now()
				metric.Status.UpdateTime = sent
			}
		}
		a.board.Set(health.NodeMetricStale, metric.checkAge(started))
	}
}

func (a *Agent) sendStatus(ctx context.Context, name string, status object) error {
	path := metricPath + "/" + url.PathEscape(name) + "/status"
	patch := []object{{"op": "add", "path": "/status", "value": status}}
	return a.client.Send(ctx, http.MethodPatch, path, "application/json-patch+json", patch, nil)
}

// isDue does not make a NodeMetric that has no status yet wait for the interval.
func (m *nodeMetric) isDue(sent time.Time) bool {
	if m.Status.UpdateTime.IsZero() {
		return time.Since(sent) > time.Second
	}
	return time.Since(sent) >= m.interval()
}

// checkAge counts from the agent's start if there has been no report.
func (m *nodeMetric) checkAge(started time.Time) error {
	age := time.Since(cmp.Or(m.Status.UpdateTime, started))
	if age <= max(staleAfter, m.interval()+30*time.Second) {
		return nil
	}
	return fmt.Errorf("its last report is %v old", age.Round(time.Second))
}

// interval is a little short, so that a survey which comes just early is not passed over.
func (m *nodeMetric) interval() time.Duration {
	seconds := cmp.Or(m.Spec.MetricCollectPolicy.ReportIntervalSeconds, 60)
	seconds = max(seconds, 30)
	return time.Duration(seconds-5) * time.Second
}

func (m *nodeMetric) window() time.Duration {
	seconds := 300
	if m != nil {
		seconds = max(cmp.Or(m.Spec.MetricCollectPolicy.AggregateDurationSeconds, seconds), 60)
	}
	return time.Duration(min(seconds, int(maxPodHistory.Seconds()))) * time.Second
}
