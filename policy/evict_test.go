package policy

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func names(victims []Candidate) string {
	var list []string
	for _, victim := range victims {
		list = append(list, victim.Pod.Name)
	}
	return strings.Join(list, " ")
}

func TestVictims(t *testing.T) {
	candidate := func(name string, priority int32, request, held Bytes) Candidate {
		pod := &Pod{Name: name, Priority: priority, Containers: []Container{{Batch: both(0, request)}}}
		return Candidate{Pod: pod, Held: held}
	}
	all := []Candidate{
		candidate("high", 5, 1, 900),
		candidate("large", 0, 500, 500),
		candidate("over", 0, 10, 100),
		candidate("empty", -1, 1, 0),
	}
	for release, want := range map[Bytes]string{
		0:    "",
		100:  "over",
		400:  "large",
		550:  "over large",
		700:  "over large high",
		9000: "over large high",
	} {
		assert.Equal(t, want, names(ChooseVictims(all, release)), release)
	}
}

func TestOnlyPlainBatchIsEvictable(t *testing.T) {
	assert.True(t, Evictable(&Pod{Class: "BE"}, Burstable))
	for _, pod := range []*Pod{
		nil,
		{},
		{Class: "BE", Static: true},
		{Class: "BE", DaemonSet: true},
		{Class: "BE", Priority: 2e9},
		{Class: "BE", RefusesEviction: true},
	} {
		assert.False(t, Evictable(pod, BestEffort), pod)
	}
}
