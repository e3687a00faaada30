package sense

import (
	"context"
	"time"

	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// Surveyed is one workload's use: its CPU since the survey before, and its anonymous memory.
type Surveyed struct {
	Workload *workload.Workload
	Used     policy.Amounts
}

type surveyReading struct {
	subject *subject
	cpu, at time.Duration
	memory  policy.MemoryUse
	err     error
}

// Survey reads every workload in a worker, services too. It calls done in the loop, with those that have been read
// before. While one survey is under way, it starts no other.
func (s *Sensor) Survey(withMemory bool, done func([]Surveyed)) {
	if s.surveying {
		return
	}
	s.surveying = true
	readings := make([]surveyReading, 0, len(s.subjects))
	for _, each := range s.subjects {
		readings = append(readings, surveyReading{subject: each})
	}
	s.loop.Go(func(context.Context) {
		for i := range readings {
			readings[i].take(s.loop.Now(), withMemory)
		}
		s.loop.Post(func() {
			s.surveying = false
			done(averages(readings))
		})
	})
}

func (r *surveyReading) take(now time.Duration, withMemory bool) {
	r.at = now
	r.cpu, r.err = r.subject.Dir.CPUTime()
	if r.err == nil && withMemory {
		r.memory, r.err = r.subject.Dir.Memory()
	}
}

func averages(readings []surveyReading) []Surveyed {
	var surveyed []Surveyed
	for _, r := range readings {
		if r.err != nil {
			continue
		}
		grown, elapsed := r.subject.surveys.advance(r.cpu, r.at)
		r.subject.average = policy.RateOf(grown, elapsed)
		if elapsed > 0 {
			used := policy.Amounts{CPU: r.subject.average, Memory: r.memory.Anonymous}
			surveyed = append(surveyed, Surveyed{Workload: r.subject.Workload, Used: used})
		}
	}
	return surveyed
}
