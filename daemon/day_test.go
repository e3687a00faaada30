package daemon_test

import (
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/daemon/control"
	"github.com/ebbd/ebbd/policy"
	"github.com/ebbd/ebbd/scripts/simnode"
)

// day does at random what a node sees in a day. The rig's guard checks each write meanwhile.
type day struct {
	*rig
	random *rand.Rand
	web    *simnode.Pod
	jobs   []*simnode.Pod // batch
	others []*simnode.Pod
}

const (
	mostJobs   = 8
	mostOthers = 4

	// calm outlasts the window of the advertised figure, and then the connection that last changed it.
	calm = 10 * time.Minute
)

func TestADay(t *testing.T) {
	onV2(t, func(t *testing.T, r *rig) {
		d := &day{rig: r, random: rand.New(rand.NewPCG(1, 2)), web: r.service("web")}
		r.guard.allowPins()
		r.critical("kube-proxy").Hold(anonymous(50 * mib))
		d.start(evictAlways, advertise, condition)
		d.wait(calm)
		goroutines := goroutinesInBubbles()

		happenings := []func(){
			d.addJob, d.addJob, d.addJob, d.addOther, d.removePod, d.shiftLoad, d.shiftLoad, d.finishJobs,
			d.hog, d.spike, d.reloadAtRandom, d.holdAWhile, d.drainAWhile, d.observeAWhile, d.outage,
			d.restart, d.stopAndStart, d.ResetByKubelet, d.Overflow,
		}
		for end := time.Now().Add(24 * time.Hour); time.Now().Before(end) && !t.Failed(); {
			pick(d.random, happenings...)()
			d.wait(time.Second + time.Duration(d.random.Int64N(int64(time.Minute))))
			d.jobs = slices.DeleteFunc(d.jobs, func(pod *simnode.Pod) bool { return !pod.Group().Exists() })
		}
		assert.NotZero(t, d.log.count(`"killed"`))
		assert.NotZero(t, d.log.count(`"evicted"`, "memory headroom"))
		assert.NotZero(t, d.log.count(`"evicted"`, "drained"))
		assert.Zero(t, d.log.count("write-failing"))
		ends := slices.DeleteFunc(d.Events(), func(e simnode.Event) bool { return e.Reason != "KilledByEbbd" && e.Reason != "EvictedByEbbd" })
		assert.Equal(t, d.log.count(`"killed"`)+d.log.count(`"evicted"`), len(ends))

		// The last process has to see churn of its own, or it would have nothing to leak.
		d.reload(evictAlways, advertise, condition)
		d.churn(10)
		handles := d.OpenHandles()
		d.churn(200)
		assert.Empty(t, d.problems())
		assert.Len(t, d.pods(), 2)
		assert.Equal(t, 2, d.probes.newest().tracked())
		assert.Equal(t, handles, d.OpenHandles())
		assert.Equal(t, goroutines, goroutinesInBubbles())
		record, err := os.ReadFile(filepath.Join(d.options.RunDir, "undo.jsonl"))
		require.NoError(t, err)
		assert.Less(t, strings.Count(string(record), "\n"), 300)
	})
}

// churn has pods come and go, and leaves none of them.
func (d *day) churn(rounds int) {
	for range rounds {
		d.addJob()
		d.addOther()
		d.wait(time.Second)
		d.removePod()
	}
	d.finishJobs()
	d.wait(calm)
}

func goroutinesInBubbles() int {
	stacks := make([]byte, 1<<20)
	return strings.Count(string(stacks[:runtime.Stack(stacks, true)]), "synctest bubble")
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (d *day) addJob() {
	if len(d.jobs) >= mostJobs {
		return
	}
	spec := pick(d.random, batchSpec("", 100), batchSpec("", 2000), outsideSpec("", 500), limitedSpec(""))
	spec.StepPause = pick(d.random, 0, 30*time.Millisecond)
	job := d.add(policy.KindBatch, spec)
	job.Burn(pick(d.random, 0, 300, flatOut))
	job.SetExitDelay(pick(d.random, time.Second, 20*time.Second))
	d.wait(time.Second)
	d.grow(job, pick(d.random, 10*mib, 200*mib), anonymous)
	d.jobs = append(d.jobs, job)
}

func (d *day) addOther() {
	if len(d.others) >= mostOthers {
		return
	}
	pod := pick(d.random, d.service, d.critical, d.bestEffort)("")
	pod.Burn(pick[policy.Millicores](d.random, 0, 200))
	pod.Hold(anonymous(20 * mib))
	d.others = append(d.others, pod)
}

func (d *day) removePod() {
	list := pick(d.random, &d.jobs, &d.others)
	if len(*list) > 0 {
		(*list)[0].Delete()
		*list = (*list)[1:]
	}
}

func (d *day) finishJobs() {
	for len(d.jobs)+len(d.others) > 0 {
		d.removePod()
	}
}

func (d *day) shiftLoad() {
	d.web.Burn(pick[policy.Millicores](d.random, 0, 500, 2000, 3600))
	d.HostBurn(pick[policy.Millicores](d.random, 50, 300))
	d.probes.newest().addWait(pick(d.random, 0, 200*time.Millisecond))
}

// hog grows a batch pod until it is stopped.
func (d *day) hog() {
	hog := d.busyBatch("")
	hog.SetExitDelay(time.Minute)
	d.wait(time.Second)
	d.grow(hog, 8*gib, anonymous)
	assert.Equal(d.t, 1, hog.Kills())
	d.wait(time.Second)
	hog.Delete()
}

// spike has the service take the reserve, but never more than the machine has.
func (d *day) spike() {
	d.grow(d.web, d.web.Held().Anonymous+d.available()-700*mib, anonymous)
	d.wait(30 * time.Second)
	d.web.Hold(anonymous(pick(d.random, gib, 4*gib)))
}

func (d *day) reloadAtRandom() {
	d.reload(evictAlways, advertise, condition,
		pick(d.random, "cpu.suppress = 'adaptive'", "cpu.suppress = 'quota'", "cpu.suppress = 'cpuset'", "cpu.suppress = 'off'"),
		pick(d.random, "cpu.bpf = true", "cpu.bpf = false"),
		pick(d.random, "", "", koordinator),
	)
}

func (d *day) holdAWhile() {
	d.order(control.Request{Verb: "hold", For: time.Minute})
	d.wait(settling)
	var total float64
	for _, rate := range d.rates(settling, d.jobs...) {
		total += rate
	}
	assert.LessOrEqual(d.t, total, 1.2*float64(floor))
}

func (d *day) drainAWhile() {
	d.RefuseEvictions(pick(d.random, 0, http.StatusTooManyRequests))
	d.order(drainAndEvict)
	d.wait(settling)
	d.RefuseEvictions(0)
	d.wait(time.Minute)
	for _, job := range d.jobs {
		assert.False(d.t, job.Group().Exists(), job.Name())
	}
	d.resume()
}

func (d *day) observeAWhile() {
	d.reload(observe)
	writes := d.Writes()
	d.addJob()
	d.wait(time.Minute)
	assert.Equal(d.t, writes, d.Writes())
	d.reloadAtRandom()
}

func (d *day) outage() {
	d.SetAPIDown(true)
	d.addJob()
	pick(d.random, d.restart, d.removePod)()
	d.wait(time.Minute)
	d.SetAPIDown(false)
	d.wait(time.Minute)
}

func (d *day) stopAndStart() {
	d.stop()
	for _, job := range d.jobs {
		assert.Contains(d.t, []policy.Millicores{noQuota, policy.OneCPU}, job.Group().Quota())
		assert.Contains(d.t, []policy.Bytes{noLimit, 512 * mib}, job.Group().MemoryLimit())
	}
	d.launch()
}
