package sense

import (
	"context"

	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

// Surveyed is one workload's use: its CPU since the survey before, and its anonymous memory.
type Surveyed struct {
	Workload *workload.Workload
	Used     policy.Amounts
}

// Survey reads every workload's CPU, services' too. It returns those that have been read before, without their memory.
func (s *Sensor) Survey() []Surveyed {
	now := s.loop.Now()
	surveyed := make([]Surveyed, 0, len(s.subjects))
	for _, each := range s.subjects {
		total, err := each.meter.CPUTime()
		if err != nil {
			continue
		}
		grown, elapsed := each.surveys.advance(total, now)
		each.average = policy.RateOf(grown, elapsed)
		if elapsed > 0 {
			surveyed = append(surveyed, Surveyed{Workload: each.Workload, Used: policy.Amounts{CPU: each.average}})
		}
	}
	return surveyed
}

// SurveyMemory fills in the memory, which takes long enough for a worker, and then calls done in the loop.
func (s *Sensor) SurveyMemory(surveyed []Surveyed, done func()) {
	s.loop.Go(func(context.Context) {
		for i := range surveyed {
			memory, _ := surveyed[i].Workload.Dir.Memory() // a group that has gone holds nothing
			surveyed[i].Used.Memory = memory.Anonymous
		}
		s.loop.Post(done)
	})
}
