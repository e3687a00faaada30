//go:build lab

package labtest

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const withMetrics = "metrics.address = '127.0.0.1:9731'\n"

// awaitRestart outlasts a stall at the soft bound.
func awaitRestart(t *testing.T, p *pod) {
	t.Helper()
	within(t, byVersion(45*time.Second, 4*time.Minute), func(c *check) {
		statuses := p.refreshed(c).Status.ContainerStatuses
		require.NotEmpty(c, statuses)
		assert.Positive(c, statuses[0].RestartCount, "%s should be killed", p.Metadata.Name)
	})
}

// killCount is 0 if the metric is not there.
func killCount(t require.TestingT, cause string) int {
	pattern := regexp.MustCompile(fmt.Sprintf(`(?m)^ebbd_ends_total\{cause="%s"\} (\d+)$`, cause))
	match := pattern.FindStringSubmatch(sh(t, "curl -sf http://127.0.0.1:9731/metrics"))
	if match == nil {
		return 0
	}
	count, err := strconv.Atoi(match[1])
	require.NoError(t, err)
	return count
}

// killsLogged returns the times of the journal's lines, in seconds.
func killsLogged(t require.TestingT, p *pod, since time.Time) (times []float64) {
	pattern := regexp.MustCompile(`: killed .*\bpod="?default/` + p.Metadata.Name + `\b`)
	for line := range strings.Lines(sh(t, "journalctl -q -o short-unix --since @%d _COMM=ebbd", since.Unix())) {
		if pattern.MatchString(line) {
			at, err := strconv.ParseFloat(strings.Fields(line)[0], 64)
			require.NoError(t, err)
			times = append(times, at)
		}
	}
	return times
}

func killEvents(t require.TestingT, p *pod) string {
	return sh(t, "kubectl get events -o name --field-selector reason=KilledByEbbd,involvedObject.uid=%s", p.Metadata.UID)
}

func expectKillReport(t *testing.T, p *pod, cause string, since time.Time) {
	t.Helper()
	eventually(t, func(c *check) {
		assert.NotEmpty(c, killsLogged(c, p, since), "the journal")
		assert.Positive(c, killCount(c, cause), "the metric")
		assert.NotEmpty(c, killEvents(c, p), "the Event")
		assert.Contains(c, sh(c, "ebbd explain %s", p.Metadata.Name), "The kernel killed a process in it")
	})
}

func TestAKillAtOneContainersLimitIsReported(t *testing.T) {
	since := time.Now()
	begin(t, withMetrics+noCap)
	sidecar := container("sidecar", batch(100, "256Mi"), "pause")
	finished := create(t, podOf("finished", container("main", batch(500, "64Mi"), "burn 0 1"), sidecar).spec("restartPolicy", "Never"))
	job := create(t, podOf("job", container("main", batch(500, "64Mi"), "hog 200 200"), sidecar).spec("restartPolicy", "Never"))
	expectKillReport(t, job, "limit", since)
	removeAllPods(t)
	assert.Empty(t, killsLogged(t, finished, since))
}

func TestAKillAtABatchLimitIsReported(t *testing.T) {
	since := time.Now()
	begin(t, withMetrics+noCap)
	// Its limit is kubelet's, so its death is none of ebbd's doing.
	native := create(t, simplePod("native", stringMap{"memory": "64Mi"}, "hog 50 200"))
	awaitRestart(t, native)
	job := create(t, simplePod("job", batch(500, "64Mi"), "hog 50 200"))
	awaitRestart(t, job)
	expectKillReport(t, job, "limit", since)

	// Kubelet restarts a container at once the first time, so it dies again within a few seconds.
	time.Sleep(slow(3 * time.Second))
	times := killsLogged(t, job, since)
	for i := 1; i < len(times); i++ {
		assert.Greater(t, times[i]-times[i-1], 9.0, "the seconds between two reports")
	}
	assert.Zero(t, killCount(t, "bound"))
	assert.Empty(t, killsLogged(t, native, since))
	assert.Empty(t, killEvents(t, native))
}
