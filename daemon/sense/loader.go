package sense

import (
	"context"
	"runtime/debug"

	"github.com/ebbd/ebbd/daemon/health"
	"github.com/ebbd/ebbd/daemon/loop"
)

// loader loads a BPF program when it comes to be wanted.
type loader[P interface{ Close() }] struct {
	loop   *loop.Loop
	board  *health.Board
	code   health.Code
	part   string // of that problem
	start  func() (P, error)
	loaded func(P) // takes charge of the program

	wanted bool
}

// want leaves it to the caller to close a program that is no longer wanted.
func (l *loader[P]) want(wanted bool) {
	if wanted && !l.wanted {
		l.loop.Go(l.load)
	}
	l.wanted = wanted
	if !wanted {
		l.reportLoad(nil)
		l.reportAttach(nil)
	}
}

func (l *loader[P]) reportLoad(err error) { l.board.SetPart(l.code, l.part, err) }

func (l *loader[P]) reportAttach(err error) { l.board.SetPart(l.code, l.part+" hook", err) }

// load runs in a worker, because the verifier takes a while.
func (l *loader[P]) load(context.Context) {
	program, err := l.start()
	debug.FreeOSMemory() // the kernel's type information is needed no more
	l.loop.Post(func() {
		if l.wanted {
			l.reportLoad(err)
		}
		switch {
		case err != nil:
		case l.wanted:
			l.loaded(program)
		default:
			program.Close()
		}
	})
}
