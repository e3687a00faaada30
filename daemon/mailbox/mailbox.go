// Package mailbox is how the loop and its workers pass values without one holding the other up.
package mailbox

import "context"

// Deliver sends on a channel unless the context ends first.
func Deliver[T any](ctx context.Context, to chan<- T, value T) {
	select {
	case to <- value:
	case <-ctx.Done():
	}
}

// Offer replaces what waits in a channel of capacity one. It never blocks, however many goroutines send.
func Offer[T any](box chan T, value T) {
	for {
		select {
		case box <- value:
			return
		default:
		}
		select {
		case <-box:
		default:
		}
	}
}
