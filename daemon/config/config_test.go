package config

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
)

func load(t *testing.T, files map[string]string) (*Config, error) {
	dir := t.TempDir()
	require.NoError(t, os.Mkdir(dir+"/conf.d", 0o700))
	for name, text := range files {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
	}
	return Load(dir + "/ebbd.toml")
}

func TestTheShippedFileShowsEveryDefault(t *testing.T) {
	text, err := os.ReadFile("../../packaging/ebbd.toml")
	require.NoError(t, err)
	shown, err := Default().With("shipped", regexp.MustCompile(`(?m)^#(\w)`).ReplaceAllString(string(text), "$1"))
	require.NoError(t, err)
	for i, entry := range Default().Entries() {
		assert.Equal(t, Entry{Key: entry.Key, Value: entry.Value, Origin: "shipped"}, shown.Entries()[i])
	}
}

func TestLaterFilesWin(t *testing.T) {
	config, err := load(t, map[string]string{
		"ebbd.toml":              "\ufeffmode = 'observe'\r\n[cpu]\r\nsuppress = 'off'\r\n[batch]\r\nlabels = ['a=b', 'c=d']",
		"conf.d/20.toml":         "cpu.suppress = 'quota'",
		"conf.d/10.toml":         "cpu.suppress = 'cpuset'",
		"conf.d/.#20.toml":       "broken",
		"conf.d/30.toml.rpmsave": "broken",
	})
	require.NoError(t, err)
	assert.Equal(t, "observe", config.Mode)
	assert.EqualValues(t, "quota", config.CPU.Suppress)
	assert.True(t, strings.HasSuffix(config.Entries()[1].Origin, "conf.d/20.toml"))

	_, err = config.With("overlay", "batch.labels = ['e=f']")
	require.NoError(t, err)
	assert.Equal(t, []string{"a=b", "c=d"}, config.Batch.Labels, "With must not change its receiver")
}

func TestBandwidthAsPeopleWriteIt(t *testing.T) {
	for _, text := range []string{"12.5Gbit", "12.5 Gbit/s", "12.5gbit", "12.5 GBit", "12.5Gbps", "12.5 Gb/s", " 12500mbit "} {
		config, err := Default().With("file", "network.bandwidth = '"+text+"'")
		require.NoError(t, err, text)
		assert.EqualValues(t, 12500*policy.Mbit, config.Network.Bandwidth, text)
		assert.Equal(t, "network.bandwidth = \"12500Mbit\"\n", config.TOML())
	}
}

func TestErrorsNameTheFileAndTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"[cpu]\nsuppres = 'off'":                                       `unknown key "cpu.suppres"; did you mean "cpu.suppress"?`,
		"[report]\nmode = 'observe'":                                   `did you mean "mode"?`,
		"[cpus]\nidle = 'never'":                                       `did you mean "cpu"?`,
		"cpu.threshold_percent = 650":                                  "cpu.threshold_percent: 650 is out of range: it must be from 0 to 100",
		"cpu.threshold_percent = '65'":                                 "cpu.threshold_percent",
		"cpu.tolerated_wait = 5":                                       "is not a duration with a unit",
		"cpu.tolerated_wait = '5s'":                                    "from 100us to 100ms",
		"mode = 'Observe'":                                             `mode: "Observe" is not one of "enforce", "observe"`,
		"\nmode = observe":                                             "line 2",
		"metrics.address = '9731'":                                     "an address and port",
		"node.log_dir = 'log'":                                         "an absolute path",
		"kubernetes.kubelet_url = 'https://me@node'":                   "a URL such as",
		"kubernetes.kubelet_url = '%'":                                 "a URL such as",
		"cpu.'süppress' = 'off'":                                       `did you mean "cpu.suppress"?`,
		"network.bandwidth = 1000":                                     "is not a rate in bits a second",
		"network.bandwidth = '100M'":                                   "is not a rate in bits a second",
		"network.bandwidth = '100MBps'":                                "is not a rate in bits a second",
		"network.bandwidth = '2,5Gbit'":                                "is not a rate in bits a second",
		"network.bandwidth = '1Mbit'":                                  "from 10 Mbit/s to 10000 Gbit/s",
		"network.devices = ['../eth0']":                                "is not a network device's name",
		"batch.labels = ['batch']":                                     "key=value",
		"batch.units = ['backup']":                                     "is not a unit's name with its type",
		"batch.units = ['*.service']":                                  "matches ebbd.service, which must never be held back",
		"batch.units = ['kube*']":                                      "matches kubelet.service",
		"batch.units = ['db-dump@*.service']":                          `'system-db\x2ddump.slice'`,
		"batch.units = ['job[.service']":                               "syntax error in pattern",
		"batch.cgroups = ['/*']":                                       "matches init.scope",
		"batch.cgroups = ['/a/../system.slice']":                       "is not a cgroup's path",
		"batch.cgroups = ['machine.slice']":                            "is not a cgroup's path",
		"starvation.to_percent = 10":                                   "is below below_percent",
		"batch.core_resources = ['cpu']":                               "with a domain",
		"kubernetes.kubeconfig = '~/conf'":                             "an absolute path",
		"\xff\xfem\x00":                                                "UTF-16",
		strings.Repeat("#\n", 40_000):                                  "larger than 64 KiB",
		"memory = { evict_above_percent = 70, evict_to_percent = 70 }": "is not below",
		"mode = 'observe'\nMode = 'enforce'":                           `did you mean "mode"?`,
	} {
		_, err := load(t, map[string]string{"ebbd.toml": "", "conf.d/bad.toml": text})
		require.ErrorContains(t, err, "conf.d/bad.toml: ")
		assert.ErrorContains(t, err, want)
	}
	_, err := Load(t.TempDir() + "/absent.toml")
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestWhatPolicyIsGiven(t *testing.T) {
	config, err := Default().With("test", `
		cpu = {suppress = "quota", min_percent = 5, idle = "always", tolerated_wait = "2ms"}
		memory.evict_above_percent = 80`)
	require.NoError(t, err)

	assert.Equal(t, policy.CPUSettings{
		Suppress:         policy.SuppressQuota,
		ThresholdPercent: 65,
		MinPercent:       5,
		Floor:            250,
		ToleratedWait:    2 * time.Millisecond,
		Idle:             "always",
	}, config.CPUSettings())
	assert.Equal(t, 78, config.MemorySettings().EvictToPercent)
}
