package evict

import (
	"fmt"
	"strings"
	"time"

	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// killPause keeps a pod that forks and dies without end from flooding the log and the API server.
const killPause = 10 * time.Second

// ReportKill is for when the kernel has killed in a batch workload. bound is the one that it ran into, or Unlimited.
// A kill at a limit of kubelet's is none of ebbd's doing.
func (e *Evictor) ReportKill(w *workload.Workload, bound policy.Bytes) {
	var why string
	switch {
	case bound != policy.Unlimited:
		e.Counts.KilledAtBound++
		why = fmt.Sprintf("it reached its memory bound of %v, which was all that the node could spare", bound)
	case w.EbbdsLimit:
		e.Counts.KilledAtLimit++
		why = "it reached the memory limit that its batch resources set"
	default:
		return
	}

	now := e.Loop.Now()
	if last, reported := e.killedAt[w]; reported && now-last < killPause {
		return
	}
	e.killedAt[w] = now
	message := "The kernel killed a process in it: " + why + "."
	e.Decide(w.Name(), message)
	e.Log.Info().Str("pod", w.Name()).Str("reason", why).Msg("killed")
	// A mistake in the spec can end a pod before its turn for advice has come.
	sentences := []string{message}
	if w.Spec != nil {
		sentences = append(sentences, policy.Hints(w.Spec, w.Tier)...)
	}
	e.Tell(w, "KilledByEbbd", strings.Join(sentences, " "))
}
