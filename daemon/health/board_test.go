package health_test

import (
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/health"
)

var errBroken = errors.New("broken")

func TestAProblemLastsWhileAnyPartHasIt(t *testing.T) {
	board := health.NewBoard(zerolog.Nop())
	board.SetPart(health.BadAnnotation, "one", errors.New("first"))
	board.SetPart(health.BadAnnotation, "two", errors.New("second"))
	board.SetPart(health.BadAnnotation, "two", nil)
	require.Len(t, board.Problems(), 1)
	assert.Equal(t, "first", board.Problems()[0].Detail)

	board.Clear(health.BadAnnotation)
	assert.Empty(t, board.Problems())
}

func TestAProblemShowsAfterItsGraceAndIsLoggedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		board := health.NewBoard(zerolog.New(&log))
		board.Set(health.ReadFailing, errBroken)
		assert.Empty(t, board.Problems())
		board.Set(health.ReadFailing, nil)
		assert.Empty(t, log.String())

		for range 5 {
			board.Set(health.ReadFailing, errBroken)
			time.Sleep(time.Second)
			board.Problems()
		}
		assert.Len(t, board.Problems(), 1)
		board.Set(health.ReadFailing, nil)
		assert.Equal(t, 1, strings.Count(log.String(), `"level":"error"`))
		assert.Equal(t, 1, strings.Count(log.String(), "resolved"))
	})
}

func TestTheWorstProblemComesFirst(t *testing.T) {
	board := health.NewBoard(zerolog.Nop())
	board.Set(health.NoBPF, errBroken)
	board.Set(health.Rival, errBroken)
	assert.Equal(t, health.Rival, board.Problems()[0].Code)

	warned := false
	for _, kind := range health.Catalogue {
		assert.Equal(t, kind, health.Describe(kind.Code))
		assert.False(t, warned && kind.Severity == health.Error, "%s follows a warning", kind.Code)
		warned = warned || kind.Severity == health.Warning
	}
}
