// Package loop is how the daemon's parts share one goroutine. Whatever can block runs in a worker, which posts its
// result back.
package loop

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/ebbd/ebbd/daemon/mailbox"
)

// Loop is the clock, the workers and the queue of one daemon. Any goroutine may use it.
type Loop struct {
	started time.Time
	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	posted  chan func()
}

// New starts the clock.
func New() *Loop {
	ctx, cancel := context.WithCancel(context.Background())
	return &Loop{started: time.Now(), ctx: ctx, cancel: cancel, posted: make(chan func())}
}

// Close ends the workers and waits for them.
func (l *Loop) Close() {
	l.cancel()
	l.workers.Wait()
}

// Started is the time of day at which the clock was started.
func (l *Loop) Started() time.Time { return l.started }

// Now is the monotonic clock that policy is given. It is above zero, which therefore means "never".
func (l *Loop) Now() time.Duration { return time.Since(l.started) + 1 }

// Go starts a worker, which must return soon after its context ends.
func (l *Loop) Go(work func(ctx context.Context)) {
	l.workers.Go(func() { work(l.ctx) })
}

// Post hands a function to the loop. It waits until the loop takes it, so the loop itself must not call it.
func (l *Loop) Post(function func()) { mailbox.Deliver(l.ctx, l.posted, function) }

// Posted delivers the functions that the loop has to run.
func (l *Loop) Posted() <-chan func() { return l.posted }

const askTimeout = 5 * time.Second

// Ask runs a function in the loop and waits for its result.
func Ask[T any](l *Loop, function func() T) (T, error) {
	result := make(chan T, 1)
	var none T
	select {
	case l.posted <- func() { result <- function() }:
		return <-result, nil
	case <-l.ctx.Done():
		return none, errors.New("ebbd is stopping")
	case <-time.After(askTimeout):
		return none, errors.New("ebbd's loop is stuck")
	}
}

// Periodic remembers when a job last ran.
type Periodic struct{ Last time.Duration }

// Early is half a tick. A job is due that much ahead of its time, so that it does not slip by a whole tick.
const Early = 50 * time.Millisecond

// Due reports whether a period has passed since it last said so.
func (p *Periodic) Due(now, period time.Duration) bool {
	if now-p.Last < period-Early {
		return false
	}
	p.Last = now
	return true
}

// Recent appends to a list that keeps only its newest items.
func Recent[T any](list []T, item T, most int) []T {
	return append(list[max(0, len(list)+1-most):], item)
}
