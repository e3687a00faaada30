package state

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestKoordletOfVersion1(t *testing.T) {
	assert.True(t, open("testdata/v1").KoordletEvicts().Memory)
}

func TestADamagedRecordOfKoordletAllowsNoEviction(t *testing.T) {
	dir := t.TempDir()
	require.NoError(t, os.WriteFile(filepath.Join(dir, koordletName), []byte(`{"version":2,"evicts":true}`), 0o600))
	store := open(dir)
	assert.False(t, store.KoordletEvicts().Memory)
	assert.Len(t, store.koordletFile.board.Problems(), 1)
}
