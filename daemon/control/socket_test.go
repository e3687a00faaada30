package control_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
)

// serveEcho answers a request with itself.
func serveEcho(t *testing.T, dir string) {
	socket, err := control.Serve(dir, func(request control.Request) (any, error) {
		if request.Verb == "fail" {
			return request, errors.New("it failed")
		}
		return request, nil
	})
	require.NoError(t, err)
	t.Cleanup(func() { socket.Close() })
}

func TestAsk(t *testing.T) {
	dir := t.TempDir()
	serveEcho(t, dir)
	request := control.Request{Verb: "hold", Pod: "job", For: time.Minute, Evict: true}
	answer, err := control.Ask[control.Request](dir, request)
	require.NoError(t, err)
	assert.Equal(t, request, answer)

	answer, err = control.Ask[control.Request](dir, control.Request{Verb: "fail"})
	assert.EqualError(t, err, "it failed")
	assert.Zero(t, answer)

	_, err = control.Ask[int](dir, request)
	assert.ErrorContains(t, err, "ebbd did not answer")

	_, err = control.Ask[control.Request](dir, control.Request{Pod: strings.Repeat("x", 5000)})
	assert.Error(t, err, "a request has a greatest size")
}

func TestTheSocketReplacesAStaleOneAndIsPrivate(t *testing.T) {
	dir := t.TempDir()
	_, err := control.Ask[any](dir, control.Request{})
	assert.ErrorIs(t, err, control.ErrNotRunning)

	path := filepath.Join(dir, "control.sock")
	require.NoError(t, os.WriteFile(path, nil, 0o666))
	_, err = control.Ask[any](dir, control.Request{})
	assert.ErrorIs(t, err, control.ErrNotRunning)

	serveEcho(t, dir)
	info, err := os.Stat(path)
	require.NoError(t, err)
	assert.Equal(t, os.ModeSocket|0o700, info.Mode())
}

func TestServeNeedsItsDirectory(t *testing.T) {
	_, err := control.Serve(filepath.Join(t.TempDir(), "absent"), nil)
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestTheLockAdmitsOneAtATime(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "run")
	first, err := control.Lock(dir)
	require.NoError(t, err)
	_, err = control.Lock(dir)
	assert.ErrorIs(t, err, control.ErrRunning)

	require.NoError(t, first.Close())
	second, err := control.Lock(dir)
	require.NoError(t, err)
	assert.NoError(t, second.Close())
}
