// Command workload is the one program inside the lab's container image.
//
//	workload pause                    sleep until signalled (the pod sandbox)
//	workload burn THREADS [SECONDS]   spin
//	workload serve THREADS WORK_US LOAD WARMUP_S SECONDS [BURST_LOAD]
//	                                  an open-loop service, which prints each request's microseconds at the end
//	workload ask CONNECTIONS GAP_US SOCKET WARMUP_S SECONDS REQUEST
//	                                  the same for a server, whose answers must each come in one piece
//	workload send|fetch ADDRESS FLOWS CONGESTION_CONTROL
//	                                  move all that TCP will, and fail if a connection does
//	workload flood ADDRESS MBIT_PER_S send UDP
//	workload hog MIB_PER_S MAX_MIB [AT_ONCE_MIB]
//	                                  allocate and touch memory
//	workload cache MIB                write a file, and keep reading it
//	workload fill MIB                 append to a file in /scratch
//	workload tables MIB               make the kernel hold page tables
//
// With STUBBORN set, it ignores SIGTERM. With HELD set, it waits for SIGUSR1 before it begins.
package main

import (
	"fmt"
	"log"
	"os"
	"os/signal"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

func main() {
	runtime.GOMAXPROCS(64) // scheduling is the kernel's job here, not Go's
	stop := make(chan os.Signal, 1)
	release := make(chan os.Signal, 1)
	signal.Notify(release, syscall.SIGUSR1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	if os.Getenv("STUBBORN") != "" {
		signal.Ignore(syscall.SIGTERM)
	}
	go func() {
		if os.Getenv("HELD") != "" {
			<-release
		}
		switch os.Args[1] {
		case "burn":
			burn(int(arg(2)), seconds(3))
		case "serve":
			serve(int(arg(2)), time.Duration(arg(3)*1e3), arg(4), arg(7), seconds(5), seconds(6))
		case "ask":
			ask(int(arg(2)), time.Duration(arg(3)*1e3), os.Args[4], seconds(5), seconds(6), os.Args[7])
		case "send", "fetch":
			stream(os.Args[1] == "send", os.Args[2], int(arg(3)), os.Args[4])
		case "flood":
			flood(os.Args[2], arg(3))
		case "hog":
			hog(int(arg(2)), int(arg(3)), int(arg(4)))
		case "cache":
			cache(int(arg(2)))
		case "fill":
			fill(int(arg(2)))
		case "tables":
			tables(int(arg(2)))
		default:
			return
		}
		os.Exit(0)
	}()
	<-stop
}

// arg is 0 if it is left out.
func arg(i int) float64 {
	if i >= len(os.Args) {
		return 0
	}
	value, err := strconv.ParseFloat(os.Args[i], 64)
	check(err)
	return value
}

func seconds(i int) time.Duration { return time.Duration(arg(i) * float64(time.Second)) }

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

const forever = 1000 * time.Hour

func burn(threads int, length time.Duration) {
	fmt.Println(time.Now().UnixNano())
	for range threads {
		go func() {
			runtime.LockOSThread()
			spin(forever)
		}()
	}
	if length == 0 {
		length = forever
	}
	time.Sleep(length)
}
