//go:build lab

package labtest

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/ebbd/ebbd/scripts/standin"
)

// The VM's throttled disks. scripts/lab/node has their speeds.
const (
	slowDisk  = "/dev/disk/by-id/virtio-slow"
	otherDisk = "/dev/disk/by-id/virtio-other"
	nvmeDisk  = "/dev/nvme0n1"
)

// mountVolume makes a file system on a device, and returns where it is mounted. The native lab has no devices, and
// gets a directory on the machine's own disk.
func mountVolume(t testing.TB, device, fileSystem string) string {
	dir, err := os.MkdirTemp("/var/tmp", "volume")
	require.NoError(t, err)
	t.Cleanup(func() { sh(t, "! mountpoint -q %[1]s || umount %[1]s; rm -r %[1]s", dir) })
	if emulated {
		// ext4 would otherwise go on zeroing its tables in the background.
		options := map[string]string{"ext4": "-E lazy_itable_init=0,lazy_journal_init=1 -N 100000", "xfs": "-f"}
		sh(t, "wipefs -qa %[1]s; mkfs.%[2]s -q %[3]s %[1]s; mount -t %[2]s %[1]s %[4]s", device, fileSystem, options[fileSystem], dir)
	}
	require.NoError(t, os.Chmod(dir, 0o755))
	return dir
}

// runIn starts a script in a group, and returns the way to end it and all that it has started.
func runIn(t testing.TB, group standin.Cgroup, format string, args ...any) (stop func()) {
	before := group.Processes()
	command := group.Command("bash", "-c", fmt.Sprintf(format, args...))
	command.Stderr = os.Stderr
	require.NoError(t, command.Start())
	stop = sync.OnceFunc(func() {
		_ = command.Process.Kill() // it may have ended
		_ = command.Wait()
		within(t, slow(time.Minute), func(c *check) {
			left := slices.DeleteFunc(group.Processes(), func(pid int) bool { return slices.Contains(before, pid) })
			for _, pid := range left {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
			require.Empty(c, left)
		})
	})
	t.Cleanup(stop)
	return stop
}

// diskLoad is a batch job's use of a disk. Its script runs in a directory that holds the file that layFile makes.
type diskLoad struct {
	name, script string
	buffered     bool
}

const fio = "exec fio --name=job --thread --time_based --runtime=1h --output=/dev/null "

var (
	directWrites   = diskLoad{name: "direct writes", script: fio + "--filename=laid --rw=write --bs=4M --numjobs=2 --direct=1 --ioengine=libaio --iodepth=32"}
	bufferedWrites = diskLoad{name: "buffered writes", script: fio + "--filename=made --rw=write --bs=1M --size=3G --fallocate=none", buffered: true}
	largeReads     = diskLoad{name: "large reads", script: fio + "--filename=laid --rw=read --bs=1M --direct=1 --ioengine=libaio --iodepth=16"}
	smallReads     = diskLoad{name: "small reads", script: fio + "--filename=laid --rw=randread --bs=4k --direct=1 --ioengine=libaio --iodepth=64"}
	unpacking      = diskLoad{name: "unpacking", script: "for ((i = 0; ; i++)); do rm -rf made/$((i - 4)); mkdir -p made/$i; tar -C made/$i -xf /opt/source.tar; done", buffered: true}
)

func layFile(t testing.TB, dir string) {
	sh(t, "dd if=/dev/zero of=%s/laid bs=4M count=64 oflag=direct status=none", dir)
}

func (l diskLoad) start(t testing.TB, group standin.Cgroup, dir string) (stop func()) {
	return runIn(t, group, "cd %s && %s", dir, l.script)
}

// bytesPerSecond measures what a group moves.
func bytesPerSecond(group standin.Cgroup, over time.Duration) float64 {
	before, began := group.MovedBytes(), time.Now()
	time.Sleep(over)
	return float64(group.MovedBytes()-before) / time.Since(began).Seconds()
}

// client asks a service at a fixed rate for some time. It returns how long each answer took from when it was due.
type client func(length time.Duration) []time.Duration

// startRedis runs Redis with appendfsync always. Its client makes 100 writes a second.
func startRedis(t testing.TB, group standin.Cgroup, dir string) client {
	const gap = 10 * time.Millisecond
	socket := dir + "/redis.socket"
	runIn(t, group, "exec redis-server --port 0 --unixsocket %s --dir %s --save '' --appendonly yes --appendfsync always >/dev/null", socket, dir)
	var connection net.Conn
	eventually(t, func(c *check) {
		var err error
		connection, err = net.Dial("unix", socket)
		require.NoError(c, err)
	})
	t.Cleanup(func() { connection.Close() })
	answers := bufio.NewScanner(connection)

	return func(length time.Duration) []time.Duration {
		waits := make([]time.Duration, length/gap)
		began := time.Now()
		due := func(i int) time.Time { return began.Add(time.Duration(i) * gap) }
		go func() {
			for i := range waits {
				time.Sleep(time.Until(due(i)))
				fmt.Fprintf(connection, "SET key%d value\r\n", i)
			}
		}()
		for i := range waits {
			require.True(t, answers.Scan(), answers.Err())
			require.Equal(t, "+OK", answers.Text())
			waits[i] = time.Since(due(i))
		}
		return waits
	}
}

// startPostgres runs PostgreSQL. Its client is pgbench, at 40 transactions a second.
func startPostgres(t testing.TB, group standin.Cgroup, dir string) client {
	return startPostgresFor(t, group, dir, "", "--builtin=simple-update --rate=40")
}

// startPostgresFor takes a command to start pgbench with, and its options for the load.
func startPostgresFor(t testing.TB, group standin.Cgroup, dir, launcher, load string) client {
	const asPostgres = "setpriv --reuid=postgres --regid=postgres --clear-groups"
	programs := sh(t, "echo /usr/lib/postgresql/*/bin")
	data := dir + "/postgres"
	sh(t, "install -d -o postgres %[1]s; cd /; %[2]s %[3]s/initdb -A trust --no-sync %[1]s", data, asPostgres, programs)
	runIn(t, group, "cd / && exec %[2]s %[3]s/postgres -D %[1]s -k %[1]s -c listen_addresses= 2>/dev/null", data, asPostgres, programs)
	pgbench := fmt.Sprintf("PGDATABASE=postgres %s %s/pgbench -h %s -U postgres", launcher, programs, data)
	eventually(t, func(c *check) { sh(c, "%s --initialize --scale=2; sync -f %s", pgbench, data) })

	return func(length time.Duration) (waits []time.Duration) {
		logs, err := os.MkdirTemp("/run", "pgbench")
		require.NoError(t, err)
		defer os.RemoveAll(logs)
		sh(t, "%s --no-vacuum %s --protocol=prepared --client=4 --time=%d --log --log-prefix=%s/log", pgbench, load, int(length.Seconds()), logs)
		for micros := range strings.FieldsSeq(sh(t, "cut -d' ' -f3 %s", filepath.Join(logs, "log*"))) {
			wait, err := strconv.Atoi(micros)
			require.NoError(t, err)
			waits = append(waits, time.Duration(wait)*time.Microsecond)
		}
		return waits
	}
}
