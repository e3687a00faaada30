package mailbox

import (
	"context"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestDeliverWaitsForTheReaderOrTheContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		box := make(chan int)
		go Deliver(ctx, box, 1)
		time.Sleep(time.Second)
		assert.Equal(t, 1, <-box)

		Deliver(ctx, box, 2)
		assert.ErrorIs(t, ctx.Err(), context.DeadlineExceeded)
	})
}

func TestTheLatestOfferStands(t *testing.T) {
	box := make(chan int, 1)
	Offer(box, 1)
	Offer(box, 2)
	assert.Equal(t, 2, <-box)
	assert.Empty(t, box)
}

// In a bubble, a sender that blocks fails the test as a deadlock.
func TestSendersDoNotBlockEachOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		box := make(chan int, 1)
		var senders sync.WaitGroup
		for range 4 {
			senders.Go(func() {
				for value := range 20_000 {
					Offer(box, value)
				}
			})
		}
		senders.Wait()
		assert.Len(t, box, 1)
	})
}
