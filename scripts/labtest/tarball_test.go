//go:build lab

package labtest

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

// cloudConfig is the part of cloud-init's format that the example uses.
type cloudConfig struct {
	WriteFiles []struct{ Path, Content string } `yaml:"write_files"`
	Commands   [][]string                       `yaml:"runcmd"`
}

// apply does what cloud-init would, with the example's two blanks filled in.
func (config cloudConfig) apply(t *testing.T, url, sha256 string) (output string, err error) {
	for _, file := range config.WriteFiles {
		require.NoError(t, os.MkdirAll(filepath.Dir(file.Path), 0o755))
		require.NoError(t, os.WriteFile(file.Path, []byte(file.Content), 0o644))
	}
	require.Len(t, config.Commands, 1)
	var args []string
	for _, arg := range config.Commands[0] {
		arg = regexp.MustCompile(`https://\S+`).ReplaceAllString(arg, url)
		args = append(args, strings.ReplaceAll(arg, "SHA256", sha256))
	}
	text, err := exec.Command(args[0], args[1:]...).CombinedOutput()
	return string(text), err
}

func TestTheCloudInitExampleInstallsTheTarball(t *testing.T) {
	begin(t, "")
	var config cloudConfig
	require.NoError(t, yaml.Unmarshal([]byte(sh(t, "cat /usr/share/ebbd/examples/cloud-init.yaml")), &config))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFile(w, r, "/root/ebbd.tar.gz") }))
	defer server.Close()
	sha256 := sh(t, "sha256sum /root/ebbd.tar.gz | cut -d' ' -f1")
	t.Cleanup(func() {
		// As the manual has it.
		sh(t, `systemctl disable --now ebbd; /opt/ebbd/bin/ebbd restore
			rm -r /opt/ebbd /etc/ebbd /var/lib/ebbd /etc/systemd/system/{ebbd.service,batch.slice,batch-controllers.slice}
			systemctl daemon-reload`)
		sh(t, "dpkg -i /root/ebbd.deb")
	})

	output, err := config.apply(t, server.URL, sha256)
	require.Error(t, err)
	assert.Contains(t, output, "ebbd's package is installed")
	sh(t, "dpkg -P ebbd; rm -r /opt/ebbd")
	_, err = config.apply(t, server.URL, strings.Repeat("0", 64))
	require.Error(t, err)
	assert.NoDirExists(t, "/opt/ebbd", "after a wrong checksum")

	output, err = config.apply(t, server.URL, sha256)
	require.NoError(t, err, output)
	job := start(t, halfCPUPod("job", "pause"))
	expectHalfCPU(t, job)
	eventually(t, func(c *check) { assert.Equal(c, "True", node(c).Condition("EbbdHealthy").Status) })
	assert.Contains(t, sh(t, "/opt/ebbd/bin/ebbd exec cat /proc/self/cgroup"), "/batch.slice/")
	assert.Equal(t, "enabled", sh(t, "systemctl is-enabled ebbd"))

	sh(t, "/opt/ebbd/bin/ebbd hold")
	expectFloor(t, job)
	before := mainPID(t, "ebbd")
	output, err = config.apply(t, server.URL, sha256)
	require.NoError(t, err, output)
	assert.NotEqual(t, before, mainPID(t, "ebbd"), "an upgrade restarts it")
	expectFloor(t, job)
}
