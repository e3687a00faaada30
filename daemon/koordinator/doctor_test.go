package koordinator

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/daemon/kube"
	"github.com/ebbd/ebbd/daemon/kube/kubetest"
)

func TestDoctorNamesWhatIsMissing(t *testing.T) {
	client := kubetest.NewClient(t, func(w http.ResponseWriter, request *http.Request) {
		body, _ := io.ReadAll(request.Body)
		switch request.URL.Path {
		case "/apis/slo.koordinator.sh/v1alpha1":
			fmt.Fprint(w, `{"resources":[{"name":"nodeslos"}]}`)
		case "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews":
			fmt.Fprintf(w, `{"status":{"allowed":%t}}`, !strings.Contains(string(body), `"patch"`))
		case sloPath:
			fmt.Fprint(w, `{"items":[{"spec":{"resourceQOSStrategy":{"beClass":{"memoryQOS":{"enable":true}}}}}]}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	})
	assert.EqualError(t, CheckAccess(t.Context(), client), `missing CRD: nodemetrics.slo.koordinator.sh
missing permission: patch on nodemetrics/status.slo.koordinator.sh
missing CRD: noderesourcetopologies.topology.node.k8s.io
missing permission: patch on noderesourcetopologies.topology.node.k8s.io`)
	assert.EqualError(t, CheckFeatures(t.Context(), client), "beClass.memoryQOS")
}

func TestDoctorReportsAFailingServerOnce(t *testing.T) {
	client := kubetest.NewClient(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	assert.Equal(t, http.StatusServiceUnavailable, kube.StatusCode(CheckAccess(t.Context(), client)))
	assert.NoError(t, CheckFeatures(t.Context(), client))
}
