package main

import (
	"io"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

func hog(mibPerSecond, maxMiB, atOnceMiB int) {
	began := time.Now()
	for held := range maxMiB {
		time.Sleep(time.Until(began.Add(time.Duration(held-atOnceMiB) * time.Second / time.Duration(mibPerSecond))))
		_, err := unix.Mmap(-1, 0, 1<<20, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_POPULATE)
		check(err)
	}
	time.Sleep(forever)
}

func cache(mib int) {
	file, err := os.Create("/cache")
	check(err)
	for block := make([]byte, 1<<20); mib > 0; mib-- {
		_, err = file.Write(block)
		check(err)
		if mib%32 == 1 {
			check(file.Sync())
		}
	}
	for ; ; time.Sleep(time.Second) {
		_, err = io.Copy(io.Discard, io.NewSectionReader(file, 0, 1<<62))
		check(err)
	}
}

// fill appends, so that a restarted container frees nothing.
func fill(mib int) {
	file, err := os.OpenFile("/scratch/fill", os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	check(err)
	block := make([]byte, 1<<20)
	for range mib {
		_, err = file.Write(block)
		check(err)
		time.Sleep(time.Millisecond)
	}
	time.Sleep(forever)
}

// tables maps the kernel's shared page of zeros once for each page table, so the tables are all that it is charged.
func tables(mib int) {
	page := os.Getpagesize()
	reach := page / 8 * page // of one table
	area, err := unix.Mmap(-1, 0, (mib<<20)/page*reach, unix.PROT_READ, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	check(err)
	_ = unix.Madvise(area, unix.MADV_NOHUGEPAGE) // refused by a kernel that has no huge pages
	for at := 0; at < len(area); at += reach {
		check(unix.Madvise(area[at:at+page], unix.MADV_POPULATE_READ))
	}
	time.Sleep(forever)
}
