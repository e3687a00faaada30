package policy

import "math"

// bid is what one bidder would use of a budget, and its right to it.
type bid[K any, T ~int64] struct {
	bidder        K
	request       float64
	least, wanted T
}

type bids[K any, T ~int64] []bid[K, T]

// While all bids fit into the budget, none is left using more of its quota than this.
const satedPercent = 85

// at is the bid's quota when each bidder gets the given multiple of its request.
func (b bid[K, T]) at(level float64, budget T) T {
	return max(b.least, T(min(level*b.request, float64(budget))))
}

func (all bids[K, T]) wanted() (sum T) {
	for _, b := range all {
		sum = add(sum, b.wanted)
	}
	return sum
}

// divide gives each bid what it could have while the others go on as they are. So the quotas can add up to more than
// the budget, but what is used of them does not.
func (all bids[K, T]) divide(budget T, assign func(bidder K, quota T)) {
	if spare := budget - all.wanted(); spare >= 0 {
		for _, b := range all {
			// A quota that is close to a bidder's use would make it look hungry, and so take from the others.
			ample := min(b.wanted*100/satedPercent, budget)
			assign(b.bidder, max(b.least, b.wanted+spare, ample))
		}
		return
	}
	level := all.level(budget)
	for _, b := range all {
		assign(b.bidder, b.at(level, budget))
	}
}

// level searches for the lowest multiple of the requests at which the budget is used up.
func (all bids[K, T]) level(budget T) float64 {
	// Requests span many orders of size, so it is the ratio of the two ends that is halved.
	low, high := 1/float64(Unlimited), float64(budget)
	for range 30 {
		level := math.Sqrt(low * high)
		var used T
		for _, b := range all {
			used += min(b.at(level, budget), b.wanted)
		}
		if used < budget {
			low = level
		} else {
			high = level
		}
	}
	return high
}
