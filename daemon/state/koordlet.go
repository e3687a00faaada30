package state

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

const (
	koordletName    = "koordlet.json"
	koordletVersion = 1
)

type savedKoordlet struct {
	Version int  `json:"version"`
	Evicts  bool `json:"evicts"`
}

func (s *Store) loadKoordlet() error {
	path := s.koordletFile.path
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	var found savedKoordlet
	if json.Unmarshal(text, &found) != nil || found.Version != koordletVersion {
		return fmt.Errorf("%s is not a record of koordlet of version %d, and was passed over", path, koordletVersion)
	}
	s.koordletEvicts = found.Evicts
	return nil
}

// KoordletEvicts says whether the last koordlet seen on this node acted on the NodeSLO's memory thresholds.
func (s *Store) KoordletEvicts() bool { return s.koordletEvicts }

// SetKoordletEvicts records what was seen of a running koordlet.
func (s *Store) SetKoordletEvicts(evicts bool) {
	if evicts == s.koordletEvicts {
		return
	}
	s.koordletEvicts = evicts
	text, _ := json.Marshal(savedKoordlet{Version: koordletVersion, Evicts: evicts}) // plain data cannot fail
	s.koordletFile.save(text)
}
