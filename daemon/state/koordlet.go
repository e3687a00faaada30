package state

import "encoding/json"

const (
	koordletName    = "koordlet.json"
	koordletVersion = 1
)

type savedKoordlet struct {
	Version int  `json:"version"`
	Evicts  bool `json:"evicts"`
}

func (s *Store) loadKoordlet() error {
	var found savedKoordlet
	if err := s.koordletFile.load("a record of koordlet", koordletVersion, &found); err != nil {
		return err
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
