package daemon_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
)

func TestPodsAreListedByKind(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.service("web")
		r.critical("cni")
		r.bestEffort("shell")
		job := r.add(policy.KindBatch, limitedSpec("job"))
		job.Burn(flatOut)
		job.Hold(anonymous(100 * mib))
		r.start()
		r.wait(30 * time.Second)

		pods := r.pods()
		var listed []string
		for _, pod := range pods {
			listed = append(listed, string(pod.Kind)+" "+pod.Name)
		}
		require.Equal(t, []string{"batch job", "best-effort shell", "critical cni", "service web"}, listed)
		assert.Equal(t, policy.Amounts{CPU: policy.OneCPU, Memory: 100 * mib}, pods[0].Used)
		assert.Equal(t, 512*mib, pods[0].Wanted.Memory)
		assert.Equal(t, 512*mib, pods[0].Actual.Memory)
	})
}

func TestExplainFindsAPodByAnyOfItsNames(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		job := r.add(policy.KindBatch, limitedSpec("job"))
		job.Burn(flatOut)
		r.start()
		r.wait(time.Second)
		for _, name := range []string{"job", "default/job", job.UID()} {
			assert.Contains(t, r.explain(name), "Container main has run into its own CPU limit")
		}

		r.batch(job.UID())
		_, err := r.daemon.Answer(control.Request{Verb: "explain", Pod: job.UID()})
		assert.ErrorContains(t, err, "could be default/")
		_, err = r.daemon.Answer(control.Request{Verb: "explain", Pod: "other"})
		assert.ErrorContains(t, err, `no pod or batch unit "other" runs on this node`)
	})
}

func TestAnUnknownVerbIsRefused(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.start()
		_, err := r.daemon.Answer(control.Request{Verb: "dance"})
		assert.EqualError(t, err, `the running ebbd, test, has no verb "dance"`)
	})
}
