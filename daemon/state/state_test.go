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

func open(dir string) *Store { return Open(loop.New(), health.NewBoard(zerolog.Nop()), dir) }

// The file in testdata is as version 1 wrote it, and must go on opening in every later release.
func TestStateOfVersion1(t *testing.T) {
	store := open("testdata/v1")
	assert.Empty(t, store.board.Problems())
	until := time.Date(2030, 1, 2, 3, 4, 5, 0, time.UTC)
	assert.Equal(t, control.Orders{Hold: true, HoldUntil: until, Drain: true, Evict: true, Annotation: "drain"}, store.Orders())
	assert.Equal(t, policy.SuppressOff, store.Overlay().CPU.Suppress)

	store.dir = t.TempDir()
	store.save()
	store.loop.Close()
	again := open(store.dir)
	assert.Equal(t, store.Orders(), again.Orders())
	assert.Equal(t, store.Overlay(), again.Overlay())
}

func TestALaterVersionIsPassedOver(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, fileName), []byte(`{"version":2,"orders":{"hold":true}}`), 0o600))
	store := open(dir)
	assert.Zero(t, store.Orders())
	require.Len(t, store.board.Problems(), 1)
	assert.Contains(t, store.board.Problems()[0].Detail, "not a state file of version 1")
}
