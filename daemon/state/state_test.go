package state

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
	"github.com/ebbd/ebbd/policy"
)

func open(dir string) *Store { return Open(loop.New(), health.NewBoard(zerolog.Nop()), dir, dir) }

// The file in testdata is as version 1 wrote it, and must go on opening in every later release.
func TestStateOfVersion1(t *testing.T) {
	store := open("testdata/v1")
	assert.Empty(t, store.stateFile.board.Problems())
	until := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	assert.Equal(t, control.Orders{Hold: true, HoldUntil: until, Drain: true, Evict: true, Annotation: "drain"}, store.Orders())
	assert.Equal(t, policy.SuppressOff, store.Overlay().CPU.Suppress)

	dir := t.TempDir()
	store.stateFile.path = filepath.Join(dir, fileName)
	store.save()
	store.stateFile.loop.Close()
	again := open(dir)
	assert.Equal(t, store.Orders(), again.Orders())
	assert.Equal(t, store.Overlay(), again.Overlay())
}

func TestPeaksOfVersion1(t *testing.T) {
	peaks := open("testdata/v1").Peaks()
	require.Len(t, peaks, 1)
	assert.Equal(t, time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC), peaks[0].At)
	want := policy.Demand{Host: policy.Amounts{CPU: 100, Memory: policy.MiB}, Services: policy.Amounts{CPU: 2000, Memory: policy.GiB}}
	assert.Equal(t, want, peaks[0].Demand)
}

func TestTheWaysToWriteAnOrder(t *testing.T) {
	until := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	for _, text := range []string{"hold until 2030-01-02T03:04:05Z", " Hold  UNTIL 2030-01-02t03:04:05z\n", "hold until 2030-01-02T04:04:05+01:00"} {
		order, err := parseOrder(text)
		require.NoError(t, err, text)
		assert.Equal(t, "hold", order.verb)
		assert.True(t, until.Equal(order.until), text)
	}
	for _, text := range []string{"hold until", "hold for 30m", "hold until 2030-01-02T03:04:05", "hold until 2030-01-02 03:04:05Z"} {
		_, err := parseOrder(text)
		assert.ErrorContains(t, err, "a time with its zone", text)
	}
}

func TestALaterVersionIsPassedOver(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, fileName), []byte(`{"version":2,"orders":{"hold":true}}`), 0o600))
	store := open(dir)
	assert.Zero(t, store.Orders())
	require.Len(t, store.stateFile.board.Problems(), 1)
	assert.Contains(t, store.stateFile.board.Problems()[0].Detail, "not a state file of version 1")
}
