package state

import (
	"os"
	"path/filepath"

	"github.com/ebbd/ebbd/daemon/config"
)

// settingsName is a configuration file like any other, so later releases read it as they read the operator's.
const settingsName = "last-good.toml"

// LoadSettings reads the configuration. If that is bad, it returns the error together with the last good settings,
// or with nil if there are none.
func LoadSettings(configPath, stateDir string) (*config.Config, error) {
	settings, err := config.Load(configPath)
	if err == nil {
		return settings, nil
	}
	path := filepath.Join(stateDir, settingsName)
	text, readErr := os.ReadFile(path)
	if readErr != nil {
		return nil, err
	}
	lastGood, _ := config.Default().With(path, string(text)) // the operator's file is the one to mend
	return lastGood, err
}

// KeepSettings makes these the last good settings.
func (s *Store) KeepSettings(settings *config.Config) {
	s.settingsFile.save([]byte(settings.TOML()))
}
