package ledger_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/ebbd/ebbd/daemon/ledger"
	"github.com/ebbd/ebbd/daemon/workload"
	"github.com/ebbd/ebbd/policy"
)

func batchIn(namespace string) *workload.Workload {
	return &workload.Workload{Kind: policy.KindBatch, Spec: &policy.Pod{Namespace: namespace}}
}

func TestNamespacesAreBoundedAndTheOldOnesMakeRoom(t *testing.T) {
	l := ledger.New()
	for i := range 1000 {
		l.AddCPU(batchIn(fmt.Sprint("ci-", i)), time.Second)
	}
	totals := l.Totals()
	assert.Len(t, totals.Namespaces, 101)
	assert.InDelta(t, 900, totals.Namespaces["(other)"].CPUSeconds, 0)

	l.Advance(59 * time.Minute)
	l.AddCPU(batchIn("ci-0"), time.Second)
	l.Advance(61 * time.Minute)
	l.AddCPU(batchIn("new"), time.Second)
	totals = l.Totals()
	assert.Len(t, totals.Namespaces, 2)
	assert.InDelta(t, 2, totals.Namespaces["ci-0"].CPUSeconds, 0)
	assert.InDelta(t, 1002, totals.Batch.CPUSeconds, 0)
}
