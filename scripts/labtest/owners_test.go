//go:build lab

package labtest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestOwnersAndOperatorsAreToldWhatHappens(t *testing.T) {
	begin(t, noCap)
	unpullable := simplePod("unpullable", smallBatch, "pause")
	unpullable.main()["image"] = "localhost/absent:1"
	create(t, unpullable)
	pods := startAll(t, greedy("crunch-x7k2"), simplePod("typo", batch(8, "128Mi"), "pause"), service("web", "pause"))
	sh(t, "ebbd hold")
	eventsOf := func(c require.TestingT, name string) string {
		return sh(c, `kubectl get events --field-selector involvedObject.uid=%s,source=ebbd -o jsonpath='{range .items[*]}{.reason}: {.message}{"\n"}{end}'`,
			pods[name].Metadata.UID)
	}
	within(t, slow(time.Minute), func(c *check) {
		time.Sleep(slow(time.Second))
		assert.Regexp(c, `^HeldBackByEbbd: .*cpu.*: an operator has put batch on hold.* at most 2\d\dm of CPU.*$`, eventsOf(c, "crunch-x7k2"))
	})
	assert.Regexp(t, `^SuspectBatchSpec: .* for 8 CPUs write 8000.$`, eventsOf(t, "typo"))
	assert.Empty(t, eventsOf(t, "web"))

	listed := sh(t, "ebbd pods")
	t.Log("\n" + listed)
	assert.Regexp(t, `default/crunch-x7k2 +batch +\d000m +2\d\dm .* cpu.*: an operator has put batch on hold`, listed)
	assert.Contains(t, sh(t, "ebbd explain unpull"), "container main is in ErrImageNeverPull")
	assert.Contains(t, sh(t, "ebbd explain elsewhere || true"), "report.batch_capacity is off")
	explained := sh(t, "ebbd explain web")
	t.Log("\n" + explained)
	assert.Regexp(t, `(?s)CPU: .*default/crunch-x7k2.*Memory: .*Disks: .*Network: `, explained)
	assert.Regexp(t, `\n +pod .*\n +container main .*\n\n`, sh(t, "ebbd explain crunch"), "the sandbox is no container")

	sh(t, "ebbd drain --evict --wait --timeout 3m")
	eventually(t, func(c *check) { assert.NotContains(c, sh(c, "ebbd pods"), "crunch") })
	sh(t, "systemctl restart ebbd")
	assert.Contains(t, sh(t, "ebbd explain crunch"), "Evicted it: the node is being drained")
}
