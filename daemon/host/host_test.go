package host

import (
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/topology"
)

func write(t *testing.T, path, text string) {
	require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
}

func TestEachDistributionsKubeconfigIsFound(t *testing.T) {
	for _, path := range []string{
		"/etc/kubernetes/kubelet.conf", "/var/lib/rancher/k3s/agent/kubelet.kubeconfig",
		"/var/lib/rancher/rke2/agent/kubelet.kubeconfig", "/var/lib/kubelet/kubeconfig",
	} {
		root := t.TempDir()
		write(t, root+path, "")
		assert.Equal(t, root+path, FindKubelet(root, nil, config.Default()).Endpoints.Kubeconfig)
		assert.Empty(t, FindKubelet(root, []string{"kubelet"}, config.Default()).Endpoints.Kubeconfig, "this kubelet is standalone")
	}
}

func TestFlagsWinOverDropInsOverTheFile(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/config", "port: 1\naddress: 127.0.0.9\nkubeReserved: {cpu: 1, memory: 1Gi}\nevictionSoft: {memory.available: 10%}")
	write(t, dir+"/d/20-nested/10.conf", `{"port": 2, "readOnlyPort": 3}`)
	args := []string{"kubelet", "--config", dir + "/config", "--config-dir=" + dir + "/d",
		"--system-reserved=cpu=500m", "--root-dir=/data", "--hostname-override=Node-1"}
	assert.Equal(t, "http://127.0.0.9:3", FindKubelet("", args, config.Default()).Endpoints.KubeletURL)

	k := FindKubelet("", append(args, "--kubeconfig=/k", "--address=::"), config.Default())
	assert.Equal(t, "https://127.0.0.1:2", k.Endpoints.KubeletURL)
	assert.Equal(t, "node-1", k.Endpoints.Hostname)
	assert.Equal(t, "/data/cpu_manager_state", k.Checkpoint)
	assert.Equal(t, policy.Amounts{CPU: 1500, Memory: policy.GiB}, k.Reserved())
	assert.Equal(t, 5*policy.GiB, k.MemoryThreshold(50*policy.GiB))
}

func TestFlagsAsKubeletReadsThem(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/config", "tlsCertFile: pki/serving.crt")
	k := FindKubelet("", []string{
		"kubelet", "--config", dir + "/config", "--eviction_hard=nodefs.available<10%, memory.available < 1Gi",
		"--eviction-hard=pid.available<9",
		"--kube-reserved=cpu=100m", "--kube-reserved=memory=2Gi", "--reserved-cpus=0,1",
	}, config.Default())
	assert.Equal(t, policy.GiB, k.MemoryThreshold(50*policy.GiB))
	assert.Equal(t, policy.Amounts{CPU: 2000, Memory: 2 * policy.GiB}, k.Reserved())
	assert.Equal(t, dir+"/pki/serving.crt", k.Endpoints.KubeletCertificate)
}

func TestLogs(t *testing.T) {
	id, name := ParseLink("web-0_kube-system_side-car-0123abcd.log")
	assert.Equal(t, "0123abcd", id)
	assert.Equal(t, "side-car", name)

	dir := t.TempDir()
	write(t, dir+"/config", "podLogsDir: "+dir)
	write(t, dir+"/ns_etcd_hash/x", "")
	logs := FindKubelet("", []string{"kubelet", "--config", dir + "/config"}, config.Default()).Logs
	assert.Equal(t, "/var/log/containers", logs.Links)
	assert.True(t, logs.Vouches(&policy.Pod{Namespace: "ns", Name: "etcd", UID: "hash"}))
	assert.False(t, logs.Vouches(&policy.Pod{Namespace: "ns", Name: "forged", UID: "hash"}))
	assert.False(t, logs.Vouches(&policy.Pod{Namespace: "ns", Name: "forged", UID: "/../ns_etcd_hash"}))
}

func TestTheCPUClockAgreesWithProcfs(t *testing.T) {
	clock, err := OpenCPUClock()
	require.NoError(t, err)
	defer clock.Close()
	proc, err := procfs.NewDefaultFS()
	require.NoError(t, err)
	online, err := topology.ReadOnline("/sys")
	require.NoError(t, err)

	before, _, err1 := clock.Busy(topology.CPUSet{})
	stat, err2 := proc.Stat()
	after, onAll, err3 := clock.Busy(online)
	require.NoError(t, errors.Join(err1, err2, err3))
	total := stat.CPUTotal.User + stat.CPUTotal.Nice + stat.CPUTotal.System + stat.CPUTotal.IRQ + stat.CPUTotal.SoftIRQ
	assert.True(t, before.Seconds() <= total+0.001 && total <= after.Seconds()+0.001, "%v, %v, %v", before, total, after)
	assert.InDelta(t, after.Seconds(), onAll.Seconds(), 0.05*float64(online.Len()))
}

func TestLinksAreListed(t *testing.T) {
	logs := Logs{Links: t.TempDir()}
	write(t, logs.Links+"/nodash.log", "")
	assert.Equal(t, []string{"nodash.log"}, logs.LinkNames())
	assert.Empty(t, Logs{Links: logs.Links + "/absent"}.LinkNames())
	_, name := ParseLink("nodash.log")
	assert.Empty(t, name)
}

func TestBundlesNameContainers(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir()}
	write(t, dirs[0]+"/a/config.json", `{"annotations":{"io.kubernetes.cri.container-type":"sandbox"}}`)
	write(t, dirs[1]+"/b/config.json", `{"annotations":{"io.kubernetes.cri.container-name":"web"}}`)
	write(t, dirs[1]+"/b/init.pid", "7")
	write(t, dirs[0]+"/half-written/config.json", `{"annot`)
	for id, want := range map[string]string{"a": Sandbox, "b": "web", "half-written": "", "absent": ""} {
		assert.Equal(t, want, nameFromBundle(dirs, id), id)
		assert.Equal(t, id == "b", created(dirs, id), id)
	}
}
