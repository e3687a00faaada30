package state

import (
	"encoding/json"

	"github.com/ebbd/ebbd/daemon/config"
)

const (
	koordletName    = "koordlet.json"
	koordletVersion = 1
)

type savedKoordlet struct {
	Version int `json:"version"`
	config.Evictors
}

func (s *Store) loadKoordlet() error {
	var found savedKoordlet
	if err := s.koordletFile.load("a record of koordlet", &found); err != nil {
		return err
	}
	s.koordletEvicts = found.Evictors
	return nil
}

// KoordletEvicts says which evictors the last koordlet seen on this node had on.
func (s *Store) KoordletEvicts() config.Evictors { return s.koordletEvicts }

// SetKoordletEvicts records what was seen of a running koordlet.
func (s *Store) SetKoordletEvicts(evicts config.Evictors) {
	if evicts == s.koordletEvicts {
		return
	}
	s.koordletEvicts = evicts
	text, _ := json.Marshal(savedKoordlet{Version: koordletVersion, Evictors: evicts}) // plain data cannot fail
	s.koordletFile.save(text)
}
