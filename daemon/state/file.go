package state

import (
	"context"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/google/renameio/v2"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
)

// file is replaced whole, in a worker, because a disk can stall. The newest text wins.
type file struct {
	loop  *loop.Loop
	board *health.Board
	path  string

	unsaved atomic.Pointer[[]byte]
	saving  sync.Mutex
}

func (f *file) save(text []byte) {
	f.unsaved.Store(&text)
	f.loop.Go(func(context.Context) {
		f.saving.Lock()
		defer f.saving.Unlock()
		if newest := f.unsaved.Swap(nil); newest != nil {
			f.report(f.replace(*newest))
		}
	})
}

func (f *file) replace(text []byte) error {
	dir := filepath.Dir(f.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(f.path, text, 0o600, renameio.WithTempDir(dir))
}

func (f *file) report(err error) { f.board.SetPart(health.StateUnsaved, f.path, err) }
