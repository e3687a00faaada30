package doctor

import (
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/host"
	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// The checks of the kernel look at the real machine, and are left to the lab.
func TestAccess(t *testing.T) {
	const standalone = "kubernetes.kubeconfig = 'none'\nkubernetes.pod_source = 'auto'\n"
	cases := map[string]struct {
		settings, slo string
		down          bool
		want          map[string]string
	}{
		"a cluster": {
			settings: "report.topology = true\nreport.condition = true",
			want:     map[string]string{"API server": "ok", "pods": "ok", "reporting": "ok"},
		},
		"no answer": {
			settings: "report.condition = true\nkubernetes.pod_source = 'auto'",
			down:     true,
			want:     map[string]string{"API server": "warning", "pods": "error"},
		},
		"a standalone kubelet": {
			settings: standalone,
			want:     map[string]string{"API server": "ok", "pods": "ok"},
		},
		"reports with nowhere to go": {
			settings: standalone + "report.condition = true",
			want:     map[string]string{"API server": "warning", "pods": "ok"},
		},
		"a NodeSLO that asks for more": {
			settings: "koordinator.enable = true",
			slo:      `{"resourceQOSStrategy":{"beClass":{"memoryQOS":{"enable":true}}}}`,
			want:     map[string]string{"API server": "ok", "pods": "ok", "Koordinator": "ok", "NodeSLO": "warning"},
		},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				node := simnode.New(t, simnode.Options{})
				node.SetAPIDown(c.down)
				node.SetNodeSLO(c.slo)
				settings, err := config.Default().With("node", node.Config())
				require.NoError(t, err)
				settings, err = settings.With("case", c.settings)
				require.NoError(t, err)
				client := kube.NewClientThrough(node.Dial, host.FindKubelet("", []string{"kubelet"}, settings).Endpoints)
				defer client.Close()

				var f findings
				f.checkAccess(t.Context(), client, settings)
				results := map[string]string{}
				for _, finding := range f {
					results[finding.Check] = finding.Result
					assert.Equal(t, finding.Result == "ok", finding.Remedy == "", finding.Check)
				}
				assert.Equal(t, c.want, results, "%v", f)
			})
		})
	}
}
