package policy

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

// linkModel is a link of a gigabit, outwards. Each sender sends what it wants, up to its share.
type linkModel struct {
	plan     NetworkPlan
	now      time.Duration
	services BitRate
	senders  map[Flow]*sender

	countersPeriod, countedAt time.Duration
	uncounted                 Bytes
}

type sender struct {
	wants, sends BitRate
	request      Millicores
	local        bool
}

func newLinkModel() *linkModel {
	return &linkModel{plan: UnlimitedNetwork(), senders: map[Flow]*sender{}}
}

func (m *linkModel) add(wants BitRate, request Millicores) *sender {
	s := &sender{wants: wants, request: request}
	m.senders[Flow{UID: strconv.Itoa(len(m.senders))}] = s
	return s
}

func (m *linkModel) run(length time.Duration) {
	const step = 25 * time.Millisecond
	bytes := func(rate BitRate) Bytes { return Bytes(float64(rate) * step.Seconds() / 8) }
	for end := m.now + length; m.now < end; {
		m.now += step
		use := LinkUse{Batch: map[Flow]FlowUse{}}
		m.uncounted += bytes(m.services)
		for flow, s := range m.senders {
			s.sends = min(s.wants, m.plan.Directions[Outbound].ShareOf(flow))
			use.Batch[flow] = FlowUse{Bytes: bytes(s.sends), HeldBack: s.sends < s.wants, Request: s.request}
			if !s.local {
				m.uncounted += bytes(s.sends)
			}
		}
		if m.now-m.countedAt >= m.countersPeriod {
			use.Total = m.uncounted
			m.uncounted = 0
			m.countedAt = m.now
		}
		m.plan = PlanNetwork(m.plan, NetworkInput{Now: m.now, Elapsed: step, Bandwidth: Gbit, Directions: [2]LinkUse{Outbound: use}})
	}
}

func assertMegabits(t *testing.T, want float64, have BitRate) {
	t.Helper()
	assert.InEpsilon(t, want, float64(have)/float64(Mbit), 0.02)
}

func TestBatchGetsWhatServicesLeave(t *testing.T) {
	m := newLinkModel()
	job := m.add(2*Gbit, OneCPU)
	m.run(time.Second)
	assertMegabits(t, 902, job.sends)
	assert.True(t, m.plan.Busy())

	m.services = 550 * Mbit
	m.run(50 * time.Millisecond)
	assertMegabits(t, 380, job.sends)
	assertMegabits(t, 902, m.plan.Directions[Inbound].Cap)

	m.services = 3 * Gbit
	m.run(50 * time.Millisecond)
	assertMegabits(t, 5, job.sends)

	m.services = 0
	m.run(1500 * time.Millisecond)
	assertMegabits(t, 902, job.sends)
}

func TestTheLinkIsSharedByRequest(t *testing.T) {
	m := newLinkModel()
	large, small, modest := m.add(Gbit, 3*OneCPU), m.add(Gbit, OneCPU), m.add(102*Mbit, 2*OneCPU)
	m.run(3 * time.Second)
	assertMegabits(t, 600, large.sends)
	assertMegabits(t, 200, small.sends)
	assertMegabits(t, 102, modest.sends)
	assertMegabits(t, 301, m.plan.Directions[Outbound].ShareOf(Flow{UID: "newcomer"}))
}

func TestEveryFlowKeepsALeastRate(t *testing.T) {
	m := newLinkModel()
	m.services = Gbit
	m.add(Gbit, 100*OneCPU)
	tiny := m.add(Gbit, 0)
	m.run(time.Second)
	assertMegabits(t, 1, tiny.sends)
}

func TestTrafficThatMissesTheLinkIsLetGo(t *testing.T) {
	m := newLinkModel()
	m.services = Mbit
	job := m.add(5*Gbit, OneCPU)
	job.local = true
	m.run(2 * time.Second)
	assert.Equal(t, job.wants, job.sends)

	job.local = false
	m.run(50 * time.Millisecond)
	assertMegabits(t, 902, job.sends)
}

func TestCountersThatMoveOnceASecondGiveASteadyCap(t *testing.T) {
	m := newLinkModel()
	m.countersPeriod = time.Second
	m.services = 550 * Mbit
	job := m.add(Gbit, OneCPU)
	m.run(2 * time.Second)
	for range 30 {
		m.run(100 * time.Millisecond)
		assertMegabits(t, 380, job.sends)
	}
}

func TestAnUnknownLinkIsLimitedOnlyByAHold(t *testing.T) {
	held := PlanNetwork(UnlimitedNetwork(), NetworkInput{Held: true})
	assert.Equal(t, NetworkFloor, held.Directions[Inbound].ShareOf(Flow{}))
	resumed := PlanNetwork(held, NetworkInput{})
	assert.EqualValues(t, Unlimited, resumed.Directions[Inbound].ShareOf(Flow{}))
}
