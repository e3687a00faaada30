package config

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/policy"
)

func TestOverlaysInStateFilesAreRead(t *testing.T) {
	var off, disabled, enabled Overlay
	off.CPU.Suppress = policy.SuppressOff
	disabled.CPU.Suppress = policy.SuppressOff
	disabled.Memory.Evict = "never"
	enabled.CPU.Suppress = policy.SuppressQuota
	enabled.CPU.ThresholdPercent = Percent(65)
	enabled.CPU.MinPercent = Percent(0)
	enabled.Memory.Evict = "always"
	enabled.Memory.EvictAbovePercent = Percent(70)
	enabled.Memory.EvictToPercent = Percent(0)

	file, err := Default().With("file", "cpu.min_percent = 20\ncpu.idle = 'never'")
	require.NoError(t, err)
	for text, want := range map[string]Overlay{
		"":                       {},
		"cpu.suppress = 'off'\n": off,
		"cpu.suppress = 'off'\nmemory.evict = 'never'\n": disabled,
		`cpu.suppress = 'quota'
cpu.threshold_percent = 65
cpu.min_percent = 0
memory.evict = 'always'
memory.evict_above_percent = 70
memory.evict_to_percent = 0
`: enabled,
	} {
		parsed, err := ParseOverlay(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, parsed)
		again, err := ParseOverlay(want.TOML())
		require.NoError(t, err, text)
		assert.Equal(t, want, again)

		fromText, err := file.With("NodeSLO", text)
		require.NoError(t, err)
		fromOverlay, err := file.WithOverlay("NodeSLO", want)
		require.NoError(t, err)
		assert.Equal(t, fromText.Entries(), fromOverlay.Entries(), "values and origins")
	}
	assert.Empty(t, Overlay{}.TOML())
}

func TestBadOverlaysAreRefused(t *testing.T) {
	for text, want := range map[string]string{
		"mode = 'observe'":       `an overlay cannot set "mode"`,
		"cpu.min_percent = '10'": `"10" is not an integer`,
		"cpu.suppress =":         "line 1",
	} {
		_, err := ParseOverlay(text)
		assert.ErrorContains(t, err, want)
	}

	overlay, err := ParseOverlay("cpu.threshold_percent = -1")
	require.NoError(t, err)
	_, err = Default().WithOverlay("NodeSLO", overlay)
	assert.EqualError(t, err, "NodeSLO: cpu.threshold_percent: -1 is out of range: it must be from 0 to 100")
}
