// Package health holds the catalogue of problems that status, doctor, the log and the metrics share.
package health

import (
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/rs/zerolog"
)

// Problem is one occurrence of a kind.
type Problem struct {
	Kind
	Detail string    `json:"detail"`
	Since  time.Time `json:"since,omitzero"`
}

// Board holds the current problems. Any goroutine may use it.
type Board struct {
	log     zerolog.Logger
	mutex   sync.Mutex
	current map[Code]*entry
}

type entry struct {
	causes map[string]string // by the part of ebbd that reported it
	since  time.Time
	logged bool
}

// NewBoard returns a board that logs each problem once when it shows, and once when it ends.
func NewBoard(log zerolog.Logger) *Board { return &Board{log: log, current: map[Code]*entry{}} }

// Describe returns a code's entry in the catalogue.
func Describe(code Code) Kind {
	return Catalogue[slices.IndexFunc(Catalogue, func(kind Kind) bool { return kind.Code == code })]
}

// Set raises a problem, or ends it if err is nil.
func (b *Board) Set(code Code, err error) { b.SetPart(code, "", err) }

// SetPart is Set for a problem that several parts can have. It lasts while any of them has it.
func (b *Board) SetPart(code Code, part string, err error) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	e := b.current[code]
	switch {
	case err != nil && e == nil:
		b.current[code] = &entry{causes: map[string]string{part: err.Error()}, since: time.Now()}
	case err != nil:
		e.causes[part] = err.Error()
	case e != nil:
		delete(e.causes, part)
		if len(e.causes) == 0 {
			b.end(code)
		}
	}
}

// Clear ends problems, whichever parts have them.
func (b *Board) Clear(codes ...Code) {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	for _, code := range codes {
		b.end(code)
	}
}

func (b *Board) end(code Code) {
	if e := b.current[code]; e != nil && e.logged {
		b.log.Info().Str("problem", string(code)).Msg("resolved")
	}
	delete(b.current, code)
}

// Problems returns those that have outlasted their grace, worst first, and logs the new ones among them.
func (b *Board) Problems() []Problem {
	b.mutex.Lock()
	defer b.mutex.Unlock()
	problems := []Problem{}
	for _, kind := range Catalogue {
		e := b.current[kind.Code]
		if e == nil || time.Since(e.since) < kind.grace {
			continue
		}
		problem := Problem{Kind: kind, Since: e.since}
		for _, cause := range e.causes {
			problem.Detail = max(problem.Detail, cause) // any one will do, if it is the same each time
		}
		if !e.logged {
			e.logged = true
			level := zerolog.WarnLevel
			if kind.Severity == Error {
				level = zerolog.ErrorLevel
			}
			b.log.WithLevel(level).Str("problem", string(kind.Code)).Str("detail", problem.Detail).Str("remedy", kind.Remedy).Msg(kind.Title)
		}
		problems = append(problems, problem)
	}
	return problems
}

// ErrorIf describes a problem while its condition holds.
func ErrorIf(condition bool, format string, args ...any) error {
	if !condition {
		return nil
	}
	return fmt.Errorf(format, args...)
}
