package host

import (
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/policy"
)

func TestQuotaSettings(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/config", "cpuCFSQuota: no\ncpuCFSQuotaPeriod: 50ms")
	write(t, dir+"/d/10.conf", `{"cpuCFSQuotaPeriod": "20ms"}`)
	file := "--config=" + dir + "/config "
	for flags, want := range map[string]policy.Kubelet{
		"":                                  {},
		"--cpu-cfs-quota=0":                 {NoQuotas: true},
		"--cpu-cfs-quota --v=2":             {},
		file:                                {NoQuotas: true, QuotaPeriod: 50 * time.Millisecond},
		file + "--config-dir=" + dir + "/d": {NoQuotas: true, QuotaPeriod: 20 * time.Millisecond},
		file + "--cpu-cfs-quota --cpu-cfs-quota-period 10ms": {QuotaPeriod: 10 * time.Millisecond},
	} {
		k := FindKubelet("", strings.Fields("kubelet "+flags), config.Default())
		require.NoError(t, k.ConfigErr, flags)
		want.ReadsBack = policy.MayReadBack
		assert.Equal(t, want, k.Traits(nil), flags)
	}
}

func TestABadFileIsNamedAndTheLastGoodReadingStays(t *testing.T) {
	for _, name := range []string{"/config", "/d/10.conf"} {
		for _, bad := range []string{
			"", "port: [", "port: {a: 1}", "words", "port: 1\nport: 2", "reservedSystemCPUs: x", "kubeReserved: {cpu: x}",
			"systemReserved: {memory: x}", "cpuCFSQuota: maybe", "cpuCFSQuotaPeriod: 50",
		} {
			dir := t.TempDir()
			write(t, dir+"/config", "cpuCFSQuotaPeriod: 50ms")
			write(t, dir+"/d/10.conf", "cpuCFSQuota: false")
			args := []string{"kubelet", "--config=" + dir + "/config", "--config-dir=" + dir + "/d"}
			k := FindKubelet("", append(args, "--cpu-cfs-quota-period=1ms"), config.Default())

			write(t, dir+name, bad)
			for range 2 {
				k.Refresh("", append(args, "--kubeconfig=/new"), config.Default())
				require.ErrorContains(t, k.ConfigErr, dir+name, bad)
				assert.NotContains(t, k.ConfigErr.Error(), "\n")
				assert.Equal(t, "50ms", k.CPUCFSQuotaPeriod, "the old flag should be gone")
				assert.Equal(t, "false", k.CPUCFSQuota)
				assert.Equal(t, "/new", k.Endpoints.Kubeconfig)
			}

			write(t, dir+name, "port: 7")
			k.Refresh("", args, config.Default())
			require.NoError(t, k.ConfigErr)
			assert.Equal(t, "7", k.Port)
		}
	}
}

func TestAMissingFileIsAnErrorOnlyIfKubeletNamesIt(t *testing.T) {
	root := t.TempDir()
	for _, flag := range []string{"--config=", "--config-dir="} {
		k := FindKubelet(root, []string{"kubelet", flag + root + "/absent"}, config.Default())
		require.ErrorIs(t, k.ConfigErr, os.ErrNotExist, flag)
	}

	write(t, root+"/var/lib/kubelet/kubeconfig", "")
	require.NoError(t, FindKubelet(root, nil, config.Default()).ConfigErr)
	write(t, root+"/etc/kubernetes/kubelet/config.json", "{")
	assert.Error(t, FindKubelet(root, nil, config.Default()).ConfigErr)
}
