// Command demo runs the real daemon on scratch cgroups, with real processes and a stand-in for kubelet.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"syscall"
	"time"

	"github.com/ebbd/ebbd/scripts/standin"
)

func main() {
	log.SetFlags(0)
	if len(os.Args) != 2 || os.Geteuid() != 0 {
		log.Fatal("The demo makes cgroups, so it needs root: sudo make demo")
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	node, err := standin.New()
	if err == nil {
		d := &demo{node: node, binary: os.Args[1]}
		err = errors.Join(d.run(ctx), node.Close())
	}
	stop()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("\nThe daemon has stopped, and the scratch cgroups are gone.")
}

type demo struct {
	node   *standin.Node
	binary string
}

func (d *demo) run(ctx context.Context) error {
	daemon := d.node.Ebbd(d.binary, "run")
	daemon.Stderr = os.Stderr
	if err := daemon.Start(); err != nil {
		return err
	}
	err := d.play(ctx)
	return errors.Join(err, daemon.Process.Signal(syscall.SIGTERM), daemon.Wait())
}

func (d *demo) play(ctx context.Context) error {
	cpus := runtime.NumCPU()
	fmt.Printf("ebbd runs on the scratch cgroup %s. This machine has %dm of CPU.\n", d.node.Root.Path, 1000*cpus)
	service, err := d.node.AddPod("service", map[string]string{"cpu": fmt.Sprint(cpus)})
	if err != nil {
		return err
	}
	var batch []standin.Cgroup
	startBatch := func(name string, millicores int) error {
		pod, err := d.node.AddPod(name, standin.Batch(millicores, "128Mi"))
		if err != nil {
			return err
		}
		batch = append(batch, pod.Cgroup)
		return pod.Burn(cpus)
	}
	steps := []step{
		{
			title: "A batch pod that asks for batch-cpu: 300 tries to use every CPU.",
			act:   func() error { return startBatch("small", 300) },
			verb:  "pods",
		},
		{
			title: "A large batch pod takes what is idle.",
			act:   func() error { return startBatch("large", 1000*cpus) },
		},
		{
			title: "The service needs every CPU.",
			act:   func() error { return service.Burn(cpus) },
			verb:  "status",
		},
		{
			title: "The service is idle again.",
			act: func() error {
				service.Container.Signal(syscall.SIGKILL)
				return nil
			},
		},
	}

	var used []int64 // by batch, after each step
	for i, step := range steps {
		fmt.Printf("\n%d. %s\n", i+1, step.title)
		if err := errors.Join(context.Cause(ctx), step.act()); err != nil {
			return err
		}
		time.Sleep(3 * time.Second)
		used = append(used, measure(service.Cgroup, batch))
		if step.verb != "" {
			output, _ := d.node.Ebbd(d.binary, step.verb).CombinedOutput() // a failure shows in the output
			fmt.Printf("\n$ ebbd %s\n%s", step.verb, output)
		}
	}
	limited := used[0] <= 350
	gaveWay := used[2] < used[1]
	cameBack := used[3] > used[2]
	if !limited || !gaveWay || !cameBack {
		return fmt.Errorf("batch was not limited, did not give way or did not come back: it used %v millicores", used)
	}
	return nil
}

// step is one scene of the demo.
type step struct {
	title string
	act   func() error
	verb  string // of ebbd, to show afterwards
}

// measure prints the pods' use of CPU, and returns the batch pods' in all.
func measure(service standin.Cgroup, batch []standin.Cgroup) (total int64) {
	used := standin.Millicores(2*time.Second, append([]standin.Cgroup{service}, batch...)...)
	for _, millicores := range used[1:] {
		total += millicores
	}
	fmt.Printf("   Measured: batch %dm, service %dm.\n", total, used[0])
	return total
}
