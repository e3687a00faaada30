package policy

import "time"

// ladder counts the steps of some remedy, and takes them back one by one while they do not seem to be needed.
type ladder struct {
	steps             int
	neededAt, easedAt time.Duration
	patience          time.Duration // how long a calm must last before a step is taken back
}

const (
	// A need that returns this soon after a step was taken back shows that it had never gone.
	relapse    = 4 * time.Second
	maxBackOff = 2 * time.Minute
)

// climb grows more patient with each relapse, so that the remedy does not swing.
func (l *ladder) climb(now, leastPatience time.Duration) {
	easedLast := l.easedAt > l.neededAt
	switch {
	case easedLast && now-l.easedAt < relapse:
		l.patience = min(4*l.patience, maxBackOff)
	case easedLast || l.patience == 0:
		l.patience = leastPatience
	}
	l.steps++
	l.neededAt = now
}

func (l *ladder) ease(now time.Duration) {
	if l.steps > 0 && now-l.neededAt >= l.patience && now-l.easedAt >= time.Second {
		l.steps--
		l.easedAt = now
	}
}
