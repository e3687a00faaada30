package host

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/policy"
)

func TestUnknownFlagsHideNoKnownOne(t *testing.T) {
	want := kubeletFlags{kubeconfig: "/k", rootDir: "/r"}
	for _, other := range []string{
		"--fail-swap-on", "--fail-swap-on=false", "--node-ip 10.0.0.1", "--node-labels=", "--node-labels=a=--port",
		"-v=2", "-v 2", "-v2", "--v 2", "--oom-score-adj -999", "--help=false", "--provider-id -high",
		"--kubeconfig=/earlier",
	} {
		line := "/usr/bin/kubelet " + other + " --kubeconfig /k --unknown --root_dir=/r --last"
		assert.Equal(t, want, parseFlags(strings.Fields(line)), line)
	}
	assert.Equal(t, want, parseFlags(strings.Fields("kubelet --kubeconfig=/k --root-dir /r --config")))
}

func TestEveryFlagReachesItsSetting(t *testing.T) {
	k := FindKubelet("", strings.Fields(`kubelet --address 10.0.0.1 --port 1 --read-only-port 0 --cert-dir /pki
		--topology-manager-policy restricted --topology-manager-scope pod --eviction-soft memory.available<1Gi
		--cpu-manager-policy-options a=true,b=false --kube-reserved=`), config.Default())
	assert.Equal(t, "https://10.0.0.1:1", k.Endpoints.KubeletURL)
	assert.Equal(t, "/pki/kubelet.crt", k.Endpoints.KubeletCertificate)
	assert.Equal(t, "restricted", k.TopologyManagerPolicy)
	assert.Equal(t, "pod", k.TopologyManagerScope)
	assert.Equal(t, map[string]string{"memory.available": "1Gi"}, k.EvictionSoft)
	assert.Equal(t, map[string]string{"a": "true", "b": "false"}, k.CPUManagerOptions)
	assert.Nil(t, k.KubeReserved)

	args := []string{"kubelet", "--kubeconfig=/k", "--read-only-port=2", "--tls-cert-file=/c"}
	settings := config.Default()
	settings.Kubernetes.Kubeconfig = "none"
	k = FindKubelet("", args, settings)
	assert.Empty(t, k.Endpoints.Kubeconfig)
	assert.Equal(t, "http://127.0.0.1:2", k.Endpoints.KubeletURL)
	assert.Equal(t, "/c", k.Endpoints.KubeletCertificate)
}

func TestOnlyTheDistributionsOwnDropInsAreRead(t *testing.T) {
	root := t.TempDir()
	write(t, root+"/etc/kubernetes/kubelet.conf", "")
	write(t, root+"/var/lib/kubelet/config.yaml", "port: 1")
	write(t, root+"/etc/other.conf", "port: 2")
	assert.Equal(t, "1", FindKubelet(root, nil, config.Default()).Port)
}

func TestMemoryThresholds(t *testing.T) {
	for text, want := range map[string]policy.Bytes{
		"":      100 * policy.MiB,
		"100%":  100 * policy.MiB,
		"12.5%": policy.GiB,
		"500Mi": 500 * policy.MiB,
		"1Ti":   8 * policy.GiB,
	} {
		k := Kubelet{EvictionHard: map[string]string{"memory.available": text}}
		assert.Equal(t, want, k.MemoryThreshold(8*policy.GiB), text)
	}
}
