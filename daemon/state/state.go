// Package state keeps what must hold after a restart even while the API server is away: the operator's orders, and
// the last good NodeSLO.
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

	"github.com/google/renameio/v2"

	"github.com/ebbd/ebbd/daemon/config"
	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
)

// DefaultDir holds what outlasts a reboot.
const DefaultDir = "/var/lib/ebbd"

const (
	fileName    = "state.json"
	fileVersion = 1
)

// saved is the file.
type saved struct {
	Version int            `json:"version"`
	Orders  control.Orders `json:"orders"`  // the verbs' own, beside the Node's annotation
	Overlay string         `json:"overlay"` // the last good NodeSLO, as TOML
}

// Store holds the state. Its methods belong to the loop.
type Store struct {
	loop  *loop.Loop
	board *health.Board
	dir   string

	orders  control.Orders
	overlay config.Overlay

	unsaved atomic.Pointer[saved]
	saving  sync.Mutex
}

// Open reads the state. A file that cannot be read is a problem on the board, and no reason not to start.
func Open(l *loop.Loop, board *health.Board, dir string) *Store {
	s := &Store{loop: l, board: board, dir: dir}
	board.Set(health.StateUnsaved, s.load())
	return s
}

func (s *Store) load() error {
	path := filepath.Join(s.dir, fileName)
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var file saved
	if json.Unmarshal(text, &file) != nil || file.Version != fileVersion {
		return fmt.Errorf("%s is not a state file of version %d, and was passed over", path, fileVersion)
	}
	s.orders = file.Orders
	s.overlay, err = config.ParseOverlay(file.Overlay)
	if err != nil {
		return fmt.Errorf("the NodeSLO in %s was passed over: %w", path, err)
	}
	return nil
}

// Overlay returns the last good NodeSLO.
func (s *Store) Overlay() config.Overlay { return s.overlay }

// SetOverlay reports whether the overlay is new.
func (s *Store) SetOverlay(overlay config.Overlay) (changed bool) {
	if overlay == s.overlay {
		return false
	}
	s.overlay = overlay
	s.save()
	return true
}

// save writes in a worker, because a disk can stall. The newest state wins.
func (s *Store) save() {
	s.unsaved.Store(&saved{Version: fileVersion, Orders: s.orders, Overlay: s.overlay.TOML()})
	s.loop.Go(func(context.Context) {
		s.saving.Lock()
		defer s.saving.Unlock()
		if newest := s.unsaved.Swap(nil); newest != nil {
			s.board.Set(health.StateUnsaved, newest.write(s.dir))
		}
	})
}

func (f *saved) write(dir string) error {
	text, err := json.Marshal(f)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	return renameio.WriteFile(filepath.Join(dir, fileName), text, 0o600, renameio.WithTempDir(dir))
}
