//go:build lab

package labtest

import (
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

// BenchmarkHost has PostgreSQL in a unit beside a compile, on a host without Kubernetes.
func BenchmarkHost(b *testing.B) {
	beginWithoutKubernetes(b, "")
	database := hostService(b)

	const inScope, lowered = "systemd-run -q --scope ", "nice -n 19 ionice -c 3"
	contenders := []hostContender{
		{name: alone},
		{name: "plain, in a unit of its own", launcher: inScope},
		{name: "nice and ionice, in a unit of its own", launcher: inScope + lowered},
		// Where no cgroup has the cpu controller, nice ranks against every process, as it does here.
		{name: "nice and ionice, in the database's cgroup", launcher: lowered},
		{name: "ebbd exec", launcher: "ebbd exec --", daemon: true},
	}
	fmt.Printf("Linux %s\n| Load | Compile | p90, ms | p99, ms | Files compiled a second |\n|---|---|--:|--:|--:|\n", sh(b, "uname -r"))
	for name, load := range map[string]string{"reads": "--builtin=select-only --rate=3000", "writes": "--builtin=simple-update --rate=500"} {
		if !regexp.MustCompile(os.Getenv("LOADS")).MatchString(name) {
			continue
		}
		dir := mountVolume(b, slowDisk, "ext4")
		ask := startPostgresFor(b, database, dir, inScope, load) // this process is outside the lab's cgroups
		all := make([]trials, len(contenders))
		for range setting("REPEATS", 10) {
			for _, i := range rand.Perm(len(contenders)) {
				all[i] = append(all[i], contenders[i].trial(b, database, ask, dir))
			}
		}
		for i, each := range contenders {
			fmt.Printf("| %s | %s | %s | %s | %.1f |\n", name, each.name, all[i].within(0.9), all[i].within(0.99), all[i].mean(func(t trial) float64 { return t.compiled }))
		}
	}
}

// BenchmarkUnits times the daemon and its verbs beside idle units.
func BenchmarkUnits(b *testing.B) {
	beginWithoutKubernetes(b, "")
	b.Cleanup(func() { sh(b, "systemctl stop batch.slice") })
	have := 0
	for _, size := range []int{0, 110, 1100} {
		sh(b, "for ((i = %d; i < %d; i++)); do systemd-run -q -u idle$i --slice=batch.slice sleep 1h; done", have, size)
		have = size
		time.Sleep(6 * time.Second)
		fmt.Printf("%d units\n  idle: %s\n", status(b).Units, footprint(b, mainPID(b, "ebbd"), 20*time.Second))
		for _, line := range []string{"ebbd exec true", "systemd-run -q --scope true", "ebbd pods"} {
			var times []time.Duration
			for range 11 {
				began := time.Now()
				sh(b, "%s", line)
				times = append(times, time.Since(began))
			}
			fmt.Printf("  %s: %s\n", line, spread(times))
		}
	}
}

// hostContender is one way to start a compile.
type hostContender struct {
	name, launcher string
	daemon         bool
}

func (c hostContender) trial(b *testing.B, database standin.Cgroup, ask client, dir string) (t trial) {
	const length = 5 * time.Second
	sh(b, "systemctl stop ebbd; rm -rf %[1]s/made; mkdir %[1]s/made; : >%[1]s/compiled", dir)
	if c.daemon {
		sh(b, "systemctl start ebbd")
		eventually(b, func(check *check) { assert.Equal(check, "bpf", status(check).Disks.Source) })
	}
	if c.launcher != "" {
		// A launcher that makes a scope takes it out of the database's cgroup.
		compile := database.Command("bash", "-c", fmt.Sprintf(`cd %s; exec %s sh -c 'seq 1000000 | xargs -P %d -I N sh -c \
			"gcc -O2 -c -o made/N.o /usr/share/doc/zlib1g-dev/examples/zpipe.c && echo >>compiled"'`, dir, c.launcher, 2*cpus))
		compile.SysProcAttr.Setpgid = true
		require.NoError(b, compile.Start())
		defer func() {
			require.NoError(b, syscall.Kill(-compile.Process.Pid, syscall.SIGKILL))
			require.ErrorContains(b, compile.Wait(), "killed")
		}()
	}
	ask(time.Second)
	before, began := figure(b, "wc -l <%s/compiled", dir), time.Now()
	for _, wait := range ask(length) {
		t.micros = append(t.micros, int(wait.Microseconds()))
	}
	t.compiled = (figure(b, "wc -l <%s/compiled", dir) - before) / time.Since(began).Seconds()
	slices.Sort(t.micros)
	return t
}
