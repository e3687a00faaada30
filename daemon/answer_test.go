package daemon_test

import (
	"os"
	"path/filepath"
	"regexp"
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
		assert.ErrorContains(t, err, `no pod or batch unit "other" is on this node`)
		assert.ErrorContains(t, err, "report.batch_capacity is off")
	})
}

func TestExplainTakesTheStartOfAName(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		for _, name := range []string{"web", "web-1", "crunch-x7k2", "a1", "a2", "a3", "a4", "a5", "a6", "a7"} {
			r.batch(name)
		}
		r.start()
		for text, want := range map[string]string{"web": "web", "web-": "web-1", "cr": "crunch-x7k2", "default/c": "crunch-x7k2"} {
			assert.Equal(t, want, ask[control.Explanation](r, control.Request{Verb: "explain", Pod: text}).Pod.Name, text)
		}
		_, err := r.daemon.Answer(control.Request{Verb: "explain", Pod: "a"})
		assert.Regexp(t, `^"a" could be default/a1 .* or default/a5 \S+ or 2 more$`, err)
	})
}

func TestExplainKnowsAPodThatHasNotStarted(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		spec := batchSpec("job", 8)
		spec.Refused = true
		r.add(policy.KindBatch, spec)
		r.start()
		explanation := ask[control.Explanation](r, control.Request{Verb: "explain", Pod: "job"})
		assert.Contains(t, explanation.Findings[0], "kubelet has made no cgroup for it yet")
		assert.Contains(t, explanation.Hints[0], "for 8 CPUs write 8000")
	})
}

func TestExplainNamesTheBatchBehindEachResource(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		web := r.service("web")
		r.busyBatch("burner")
		r.batch("hog").Hold(anonymous(gib))
		r.fillDisk(r.batch("writer"), web)
		r.fillLink(r.batch("sender"))
		r.start(gigabit)
		r.wait(30 * time.Second)

		explanation := ask[control.Explanation](r, control.Request{Verb: "explain", Pod: "web"})
		require.Len(t, explanation.Findings, 4)
		for i, pattern := range []string{"^CPU: .*default/burner", "^Memory: .*default/hog", "^Disks: .*default/writer", "^Network: .*default/sender"} {
			assert.Regexp(t, pattern, explanation.Findings[i])
		}

		explanation = ask[control.Explanation](r, control.Request{Verb: "explain", Pod: "burner"})
		require.Len(t, explanation.Containers, 1, "the sandbox is no container")
		assert.Equal(t, "main", explanation.Containers[0].Name)
	})
}

func TestPodsShowWhatWasAskedAndWhyItIsLess(t *testing.T) {
	onBothVersions(t, func(t *testing.T, r *rig) {
		r.add(policy.KindBatch, limitedSpec("job")).Burn(flatOut)
		r.start()
		r.wait(settling)
		assert.Empty(t, r.pods()[0].Restraints, "its own limit is no restraint")

		r.hold()
		r.wait(settling)
		job := r.pods()[0]
		asked := policy.Amounts{CPU: policy.OneCPU, Memory: 512 * mib}
		assert.Equal(t, &policy.Resources{Request: asked, Limit: asked}, job.Asked)
		assert.Equal(t, floor, job.Actual.Quota.Millicores())
		assert.Equal(t, []policy.Restraint{{Resource: policy.ResourceCPU, Cause: policy.BoundHold}}, job.Restraints)
	})
}

func TestTheBudgetsDecisionsChain(t *testing.T) {
	for _, mode := range []string{"adaptive", "cpuset", "quota"} {
		t.Run(mode, func(t *testing.T) {
			onV2(t, func(t *testing.T, r *rig) {
				web := r.service("web")
				r.busyBatch("job")
				r.start("cpu.suppress = '" + mode + "'")
				for _, load := range []policy.Millicores{500, 3900, 1500, 3700, 0, 2500} {
					web.Burn(load)
					r.wait(40 * time.Second)
					r.hold()
					r.wait(time.Second)
					r.resume()
				}
				moves := regexp.MustCompile(`budget went from (\w+) to (\w+)`).FindAllStringSubmatch(r.explain(""), -1)
				require.Greater(t, len(moves), 5)
				last := "4000m"
				for _, move := range moves {
					assert.Equal(t, last, move[1])
					assert.NotEqual(t, last, move[2])
					last = move[2]
				}
			})
		})
	}
}

func TestARestartRemembersEvictions(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.batch("job-x7k2")
		r.start()
		r.order(control.Request{Verb: "drain", Evict: true})
		r.wait(time.Minute)
		assert.EqualValues(t, 1, r.counter("ebbd_ends_total", "drain"))
		r.restart()
		assert.Regexp(t, "(?s)no longer runs.*Evicted it: the node is being drained", r.explain("job"))

		r.stop()
		require.NoError(t, os.WriteFile(filepath.Join(r.options.StateDir, "decisions.json"), []byte(`{"version":1,"deci`), 0o600))
		r.start()
		assert.Equal(t, 1, r.log.count("decisions.json"))
		assert.Empty(t, r.problems())
	})
}

func TestAnUnknownVerbIsRefused(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		r.start()
		_, err := r.daemon.Answer(control.Request{Verb: "dance"})
		assert.EqualError(t, err, `the running ebbd, test, has no verb "dance"`)
	})
}
