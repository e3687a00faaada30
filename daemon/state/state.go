// Package state keeps what must hold after a restart, even with the API server away or a bad configuration: the
// operator's orders, the last good NodeSLO and settings, what was seen of koordlet, and the recent decisions and
// peaks of demand.
package state

import (
	"encoding/json"
	"fmt"
	"path/filepath"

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
	stateFile, settingsFile, peaksFile, koordletFile, decisionsFile *file

	orders  control.Orders
	overlay config.Overlay

	koordletEvicts config.Evictors
}

// Open reads the state. A file that cannot be read is a problem on the board, and no reason not to start.
func Open(l *loop.Loop, board *health.Board, stateDir, runDir string) *Store {
	in := func(dir, name string, version int) *file {
		return &file{loop: l, board: board, path: filepath.Join(dir, name), version: version}
	}
	s := &Store{
		stateFile:     in(stateDir, fileName, fileVersion),
		settingsFile:  in(stateDir, settingsName, 0),
		koordletFile:  in(stateDir, koordletName, koordletVersion),
		decisionsFile: in(stateDir, decisionsName, decisionsVersion),
		peaksFile:     in(runDir, peaksName, peaksVersion),
	}
	s.stateFile.report(s.load())
	s.koordletFile.report(s.loadKoordlet())
	return s
}

func (s *Store) load() error {
	var found saved
	err := s.stateFile.load("a state file", &found)
	if err != nil {
		return err
	}
	s.orders = found.Orders
	s.overlay, err = config.ParseOverlay(found.Overlay)
	if err != nil {
		return fmt.Errorf("the NodeSLO in %s was passed over: %w", s.stateFile.path, err)
	}
	return nil
}

// Overlay returns the last good NodeSLO.
func (s *Store) Overlay() config.Overlay { return s.overlay }

// SetOverlay reports whether the overlay is new.
func (s *Store) SetOverlay(overlay config.Overlay) (changed bool) {
	if overlay.TOML() == s.overlay.TOML() {
		return false
	}
	s.overlay = overlay
	s.save()
	return true
}

func (s *Store) save() {
	text, _ := json.Marshal(saved{Version: fileVersion, Orders: s.orders, Overlay: s.overlay.TOML()}) // plain data cannot fail
	s.stateFile.save(text)
}
