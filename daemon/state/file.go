package state

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/google/renameio/v2"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
)

const retryPause = 2 * time.Second

// file is replaced whole, in a worker, because a disk can stall. The newest text wins.
type file struct {
	loop    *loop.Loop
	board   *health.Board
	path    string
	version int // of its JSON; 0 for a file that is not JSON

	unsaved atomic.Pointer[[]byte]
	revoked atomic.Bool // the file on disk is worse than none, so the next flush removes it if it cannot replace it
	saving  sync.Mutex
}

// load decodes the file. If there is none, it leaves the value as it is.
func (f *file) load(what string, into any) error {
	text, err := os.ReadFile(f.path)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	if err != nil {
		return err
	}
	var found struct{ Version int }
	if json.Unmarshal(text, &found) != nil || found.Version != f.version || json.Unmarshal(text, into) != nil {
		return fmt.Errorf("%s is not %s of version %d, and was passed over", f.path, what, f.version)
	}
	return nil
}

// save keeps trying until the text is saved or a newer one takes over. Its last try is at the exit.
func (f *file) save(text []byte) {
	f.unsaved.Store(&text)
	f.loop.Go(func(ctx context.Context) {
		for f.unsaved.Load() == &text {
			isLastTry := ctx.Err() != nil
			if f.flush() == nil || isLastTry {
				return
			}
			select {
			case <-ctx.Done():
			case <-time.After(retryPause):
			}
		}
	})
}

// flush tries once to write what is unsaved. It waits for the disk, so the loop must not call it.
func (f *file) flush() error {
	f.saving.Lock()
	defer f.saving.Unlock()
	isRevoked := f.revoked.Swap(false)
	text := f.unsaved.Load()
	if text == nil {
		return nil
	}
	err := f.replace(*text)
	// A removal needs no room, and may make enough.
	if err != nil && isRevoked && os.Remove(f.path) == nil {
		err = f.replace(*text)
	}
	if err == nil {
		f.unsaved.CompareAndSwap(text, nil)
	}
	f.report(err)
	return err
}

func (f *file) replace(text []byte) error {
	dir := filepath.Dir(f.path)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	err := renameio.WriteFile(f.path, text, 0o600, renameio.WithTempDir(dir))
	// The temporary file's random name would make each try look like a new problem.
	if cause, is := errors.AsType[syscall.Errno](err); is {
		return fmt.Errorf("%s: %w", f.path, cause)
	}
	return err
}

func (f *file) report(err error) { f.board.SetPart(health.StateUnsaved, f.path, err) }
