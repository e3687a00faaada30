package kube

import (
	"context"
	"net/http"
	"os"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// patience only keeps a broken test from hanging.
const patience = 10 * time.Second

const pluginUser = "{exec: {command: ./plugin}}"

// Each of these scripts adds its process id to plugin.pids once it hangs.
var hangingPlugins = map[string]string{
	"alone":                          "#!/bin/sh\necho $$ >>$0.pids\nexec sleep 60",
	"with a child that holds stdout": "#!/bin/sh\nsleep 60 &\necho $! >>$0.children\necho $$ >>$0.pids\nwait",
}

func newPluginRig(t *testing.T, script string) rig {
	r := newRig(t, pluginUser, func(http.ResponseWriter, *http.Request) {})
	r.write("plugin", script)
	t.Cleanup(func() {
		for _, child := range r.pids("plugin.children") {
			_ = syscall.Kill(child, syscall.SIGKILL)
		}
	})
	return r
}

func (r rig) pids(file string) []int {
	text, _ := os.ReadFile(r.dir + "/" + file) // absent until the plugin runs
	var pids []int
	for field := range strings.FieldsSeq(string(text)) {
		pid, _ := strconv.Atoi(field)
		pids = append(pids, pid)
	}
	return pids
}

func (r rig) awaitPlugin() (pid int) {
	require.Eventually(r, func() bool { return len(r.pids("plugin.pids")) > 0 }, patience, time.Millisecond)
	return r.pids("plugin.pids")[0]
}

func isRunning(pid int) bool { return syscall.Kill(pid, 0) == nil }

func inBackground(work func() error) <-chan error {
	result := make(chan error, 1)
	go func() { result <- work() }()
	return result
}

func await(t *testing.T, result <-chan error) error {
	t.Helper()
	select {
	case err := <-result:
		return err
	case <-time.After(patience):
		require.FailNow(t, "the call is blocked")
		return nil
	}
}

func (r rig) askName(ctx context.Context) <-chan error {
	return inBackground(func() error {
		_, err := r.NodeName(ctx)
		return err
	})
}

func TestAHungPluginHoldsUpNoCallerWhoseContextEnds(t *testing.T) {
	for name, script := range hangingPlugins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newPluginRig(t, script)
			first, cancelFirst := context.WithCancel(t.Context())
			firstResult := r.askName(first)
			plugin := r.awaitPlugin()

			second, cancelSecond := context.WithTimeout(t.Context(), 10*time.Millisecond)
			defer cancelSecond()
			assert.ErrorIs(t, await(t, r.askName(second)), context.DeadlineExceeded)
			cancelFirst()
			assert.ErrorIs(t, await(t, firstResult), context.Canceled)
			assert.True(t, isRunning(plugin), "the next caller may still want its answer")
			assert.Len(t, r.pids("plugin.pids"), 1)
		})
	}
}

func TestCloseEndsAHungPlugin(t *testing.T) {
	for name, script := range hangingPlugins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newPluginRig(t, script)
			caller := r.askName(t.Context())
			plugin := r.awaitPlugin()

			require.NoError(t, await(t, inBackground(func() error {
				r.Close()
				return nil
			})))
			require.ErrorContains(t, await(t, caller), "exec plugin ./plugin")
			assert.False(t, isRunning(plugin))

			r.write("plugin", "#!/bin/sh\necho '{\"status\":{\"token\":\"t\"}}'")
			assert.NoError(t, r.get(), "a closed client can be used again")
		})
	}
}

func TestAHungPluginIsKilledInTime(t *testing.T) {
	for name, script := range hangingPlugins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newPluginRig(t, script)
			require.Equal(t, 30*time.Second, r.loginTimeout)
			r.loginTimeout = 300 * time.Millisecond // a synctest clock stands still while a process runs
			require.ErrorContains(t, await(t, r.askName(t.Context())), "exec plugin ./plugin")
			for _, plugin := range r.pids("plugin.pids") {
				assert.False(t, isRunning(plugin))
			}
		})
	}
}

func TestCallersShareOnePluginRun(t *testing.T) {
	r := newPluginRig(t, `#!/bin/sh
echo $$ >>$0.pids
until [ -e $0.go ]; do sleep 0.01; done
echo '{"status":{"token":"t"}}'`)
	starter, cancel := context.WithCancel(t.Context())
	starterResult := r.askName(starter)
	r.awaitPlugin()
	others := []<-chan error{inBackground(r.get), inBackground(r.get), r.askName(t.Context())}
	cancel()
	require.ErrorIs(t, await(t, starterResult), context.Canceled)

	r.write("plugin.go", "")
	for _, result := range others {
		assert.NoError(t, await(t, result))
	}
	assert.Len(t, r.pids("plugin.pids"), 1)
}
