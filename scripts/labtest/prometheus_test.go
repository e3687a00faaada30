//go:build lab

package labtest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const monitoringDir = "/usr/share/ebbd/monitoring/"

// startPrometheus runs the shipped scrape job and rules, with the credentials that a pod would have.
func startPrometheus(t *testing.T) {
	const account = "/var/run/secrets/kubernetes.io/serviceaccount"
	dir := t.TempDir()
	t.Cleanup(func() {
		sh(t, "rm -rf %s; kubectl delete clusterrolebinding,clusterrole,serviceaccount prometheus", account)
	})
	sh(t, `kubectl create serviceaccount prometheus
		kubectl create clusterrole prometheus --verb=list,watch --resource=nodes
		kubectl create clusterrolebinding prometheus --clusterrole=prometheus --serviceaccount=default:prometheus
		mkdir -p %[1]s; kubectl create token prometheus >%[1]s/token; cp /etc/kubernetes/pki/ca.crt %[1]s/`, account)
	settings := "global: {scrape_interval: 2s, evaluation_interval: 2s}\nrule_files: [" + monitoringDir + "alerts.yaml]\n"
	require.NoError(t, os.WriteFile(dir+"/prometheus.yaml", []byte(settings+sh(t, "cat %sscrape.yaml", monitoringDir)), 0o600))
	startUnit(t, "lab-prometheus.service", "-E KUBERNETES_SERVICE_HOST=127.0.0.1 -E KUBERNETES_SERVICE_PORT=6443 /usr/local/bin/prometheus "+
		fmt.Sprintf("--config.file=%[1]s/prometheus.yaml --storage.tsdb.path=%[1]s/data --web.listen-address=127.0.0.1:9090", dir))
}

func askPrometheus[T any](t require.TestingT, path string, query url.Values) T {
	reply, err := http.Get("http://127.0.0.1:9090/api/v1/" + path + "?" + query.Encode())
	require.NoError(t, err)
	defer reply.Body.Close()
	var body struct {
		Error string
		Data  T
	}
	require.NoError(t, json.NewDecoder(reply.Body).Decode(&body))
	require.Empty(t, body.Error, query.Get("query"))
	return body.Data
}

// valuesOf returns every value that an expression has had since the time, oldest first within each series.
func valuesOf(t require.TestingT, expression string, since time.Time) (values []float64) {
	query := url.Values{"query": {expression}, "start": {fmt.Sprint(since.Unix())}, "end": {fmt.Sprint(time.Now().Unix())}, "step": {"1"}}
	for _, series := range askPrometheus[struct{ Result []struct{ Values [][2]any } }](t, "query_range", query).Result {
		for _, sample := range series.Values {
			value, err := strconv.ParseFloat(fmt.Sprint(sample[1]), 64)
			require.NoError(t, err)
			values = append(values, value)
		}
	}
	return values
}

// dashboardQueries returns each panel's, by its title, as Grafana would send them.
func dashboardQueries(t *testing.T) map[string][]string {
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr string }
		}
	}
	require.NoError(t, json.Unmarshal([]byte(sh(t, "cat %sdashboard.json", monitoringDir)), &dashboard))
	variables := strings.NewReplacer("$node", "lab", "$__range_s", "10", "$__range", "10s", "$__rate_interval", "10s", "$core_hour", "3600", "$gib_hour", "0")
	queries := map[string][]string{}
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries[panel.Title] = append(queries[panel.Title], variables.Replace(target.Expr))
		}
	}
	return queries
}

func TestPrometheusAnswersEveryRuleAndPanel(t *testing.T) {
	since := time.Now()
	testLink.build(t)
	settings := testLink.settings() + advertise + "metrics.address = ':9731'\n"
	begin(t, settings+"mode = 'observe'")
	startPrometheus(t)
	queries := dashboardQueries(t)
	recovered := queries["Cores recovered"]
	eventually(t, func(c *check) { assert.NotEmpty(c, valuesOf(c, recovered[1], since), "what could have been used") })

	// Give each panel something to show.
	withdrawLabCapacity(t)
	reload(t, settings+"capacity.cpu_percent = 100")
	eventually(t, func(c *check) { assert.NotEmpty(c, valuesOf(c, `ebbd_capacity_cpu_cores{figure="advertised"}`, since)) })
	resetNode(t) // the pods claim Koordinator's resources, which also raises a warning
	volume := mountVolume(t, slowDisk, "ext4")
	layFile(t, volume)
	pods := startAll(t, greedy("burner"), jobPod("reader"), bulk("send", 1).far(t).pod("sender", smallBatch))
	runIn(t, pods["reader"].container("main"), "cd %s; %s", volume, largeReads.script)
	runIn(t, hostService(t), "while sleep 0.2; do dd if=%s/laid of=/dev/null iflag=direct bs=4k count=1 status=none; done", volume)
	sh(t, "ebbd hold")

	isAboutTheFloor := func(c *check, expression string) {
		values := valuesOf(c, expression, time.Now().Add(-time.Second))
		require.NotEmpty(c, values, expression)
		assert.InDelta(c, 0.25, values[0], 0.06, expression)
	}
	eventually(t, func(c *check) {
		isAboutTheFloor(c, recovered[0])
		isAboutTheFloor(c, queries["Cores recovered, by namespace"][0])
		isAboutTheFloor(c, "("+queries["Worth"][0]+") / 10")
		assert.NotEmpty(c, valuesOf(c, `ALERTS{alertname="EbbdWarning", code="capacity-owned", instance="lab"}`, since))
		for _, resource := range []string{"cpu", "disk", "network"} {
			assert.NotEmpty(c, valuesOf(c, `ebbd_held_back_seconds_total{cause="hold", resource="`+resource+`"} > 2`, since), resource)
		}
	})
	eventually(t, func(c *check) {
		for title, expressions := range queries {
			for _, expression := range expressions {
				assert.NotEmpty(c, valuesOf(c, "("+expression+") >= 0", since), "%s: %s", title, expression)
			}
		}
	})

	type rule struct{ Name, Query, Health string }
	groups := askPrometheus[struct{ Groups []struct{ Rules []rule } }](t, "rules", nil).Groups
	require.Len(t, groups, 1)
	for _, rule := range groups[0].Rules {
		assert.Equal(t, "ok", rule.Health, rule.Name)
		for _, selector := range regexp.MustCompile(`(up|ebbd_\w+)(\{.*?\})?`).FindAllString(rule.Query, -1) {
			assert.NotEmpty(t, valuesOf(t, selector, since), "%s: %s", rule.Name, selector)
		}
	}
}
