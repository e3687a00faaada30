package loop_test

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/daemon/loop"
)

func TestAskGivesUpOnAStuckLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := loop.Ask(loop.New(), func() int { return 1 })
		assert.EqualError(t, err, "ebbd's loop is stuck")
	})
}

func TestAPeriodicJobDoesNotSlipByATick(t *testing.T) {
	var job loop.Periodic
	assert.False(t, job.Due(900*time.Millisecond, time.Second))
	assert.True(t, job.Due(999*time.Millisecond, time.Second))
	assert.False(t, job.Due(1100*time.Millisecond, time.Second))
}

func TestRecentLeavesAnEarlierCopyAlone(t *testing.T) {
	earlier := loop.Recent(loop.Recent(nil, 1, 2), 2, 2)
	assert.Equal(t, []int{2, 3}, loop.Recent(earlier, 3, 2))
	assert.Equal(t, []int{1, 2}, earlier)
}
