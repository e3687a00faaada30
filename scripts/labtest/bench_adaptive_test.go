//go:build lab

package labtest

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

func BenchmarkAdaptiveAnswer(b *testing.B) {
	begin(b, "")
	burner := start(b, greedy("burner"))
	capped := func() bool { return burner.cgroup().QuotaMicros() < wholeNodeMicros }
	floored := func() bool { return burner.cgroup().QuotaMicros() <= floorMicros }
	weighed := func() bool { return hostWeight() > usualHostWeight() }
	restricted := func() bool { return weighed() || capped() || burner.container("main").CPUs() != podsRoot.CPUs() }
	// A new process has not learnt from the last spike to keep a restriction for longer.
	calm := func() bool {
		if restricted() {
			sh(b, "systemctl stop ebbd; systemctl start ebbd; sleep 2")
		}
		return !restricted()
	}
	modest := start(b, service("modest", "pause").withRequest("2m")).container("main")
	fmt.Println("batch capped after a spike in a pod that weighs no more than it:", timeSpikes(b, 10, modest, calm, capped))

	inPod := start(b, service("service", "pause")).container("main")
	onHost := hostService(b)
	fmt.Println("its weight raised after a spike in system.slice:", timeSpikes(b, 10, onHost, calm, weighed))
	fmt.Println("batch at its floor after such a spike:", timeSpikes(b, 5, onHost, calm, floored))
	// The weights alone answer a spike in a pod with a usual request.
	timeUntil(time.Now(), calm)
	spike := inPod.Command("workload", "burn", fmt.Sprint(cpus), "1")
	began, err := spike.StdoutPipe()
	require.NoError(b, errors.Join(err, spike.Start()))
	_, err = began.Read(make([]byte, 64))
	fmt.Printf("batch's use in the first 50 ms of a spike in a pod: %d millicores\n", standin.Millicores(50*time.Millisecond, bestEffort)[0])
	require.NoError(b, errors.Join(err, spike.Wait()))

	printProbeCosts(b, func() { require.NoError(b, inPod.Command("workload", "serve", "4", "20", "0.05", "0", "5").Run()) })
	fmt.Println("daemon beside saturating batch:", footprint(b, mainPID(b, "ebbd"), 20*time.Second))
}
