package state

import (
	"encoding/json"

	"github.com/ebbd/ebbd/daemon/sense"
)

const (
	peaksName    = "peaks.json"
	peaksVersion = 1
)

type savedPeaks struct {
	Version int          `json:"version"`
	Peaks   []sense.Peak `json:"peaks"`
}

// Peaks returns those that an earlier process saw since the boot. Without them, demand is simply measured afresh.
func (s *Store) Peaks() []sense.Peak {
	var saved savedPeaks
	if s.peaksFile.load("a list of peaks", &saved) != nil {
		return nil
	}
	return saved.Peaks
}

// KeepPeaks saves them for the next process.
func (s *Store) KeepPeaks(peaks []sense.Peak) {
	text, _ := json.Marshal(savedPeaks{Version: peaksVersion, Peaks: peaks}) // plain data cannot fail
	s.peaksFile.save(text)
}
