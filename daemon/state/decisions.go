package state

import (
	"encoding/json"

	"github.com/ebbd/ebbd/daemon/control"
)

const (
	decisionsName    = "decisions.json"
	decisionsVersion = 1
)

type savedDecisions struct {
	Version   int                `json:"version"`
	Decisions []control.Decision `json:"decisions"`
}

// Decisions returns those that earlier processes made about pods and units.
func (s *Store) Decisions() ([]control.Decision, error) {
	var saved savedDecisions
	if err := s.decisionsFile.load("a list of decisions", &saved); err != nil {
		return nil, err
	}
	return saved.Decisions, nil
}

// KeepDecisions saves them for the next process.
func (s *Store) KeepDecisions(decisions []control.Decision) {
	text, _ := json.Marshal(savedDecisions{Version: decisionsVersion, Decisions: decisions}) // plain data cannot fail
	s.decisionsFile.save(text)
}
