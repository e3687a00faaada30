package cgroupfs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/cgroupfs"
)

// patience is for what the real kernel does, on a machine that may be busy.
const patience = 10 * time.Second

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("nothing came")
	}
	return value
}

func TestInotifyReportsADirectorysEntries(t *testing.T) {
	notices := make(chan cgroupfs.Notice, 16)
	watcher, err := cgroupfs.Linux{}.Watch(func(batch []cgroupfs.Notice) {
		for _, notice := range batch {
			notices <- notice
		}
	})
	require.NoError(t, err)
	defer watcher.Close()

	dir := t.TempDir()
	_, err = watcher.Add(dir + "/missing")
	require.ErrorIs(t, err, fs.ErrNotExist)
	watch, err := watcher.Add(dir)
	require.NoError(t, err)

	const name = "longer than one step of the padding"
	require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte("1"), 0o600))
	require.NoError(t, os.Remove(filepath.Join(dir, name)))
	for _, op := range []cgroupfs.Op{cgroupfs.Created, cgroupfs.Modified, cgroupfs.Deleted} {
		assert.Equal(t, cgroupfs.Notice{Watch: watch, Op: op, Name: name}, receive(t, notices))
	}
	watcher.Remove(watch)
	assert.Equal(t, cgroupfs.Notice{Watch: watch, Op: cgroupfs.Unwatched}, receive(t, notices))
}
