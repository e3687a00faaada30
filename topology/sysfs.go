package topology

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// ReadOnline reads the online CPUs alone, which is cheap enough to poll for hotplug.
func ReadOnline(sysfs string) (CPUSet, error) {
	return readSet(filepath.Join(sysfs, "devices/system/cpu/online"), ParseCPUSet)
}

// Read reads the layout from a sysfs mount.
func Read(sysfs string) (*Machine, error) {
	dir := filepath.Join(sysfs, "devices/system/cpu")
	online, err := ReadOnline(sysfs)
	if err != nil {
		return nil, err
	}
	if online.IsZero() {
		return nil, fmt.Errorf("%s/online names no CPU", dir)
	}
	isolated, err := readOptionalList(filepath.Join(dir, "isolated"))
	if err != nil {
		return nil, err
	}
	nodeOf, err := readNodes(filepath.Join(sysfs, "devices/system/node"))
	if err != nil {
		return nil, err
	}
	machine := &Machine{Online: online, Isolated: isolated.Intersect(online)}
	cores, sockets, caches := numbering{}, numbering{}, numbering{}
	for id := range online.All() {
		cpuDir := filepath.Join(dir, "cpu"+strconv.Itoa(id))
		threads, threadsErr := readOptionalList(filepath.Join(cpuDir, "topology/thread_siblings_list"))
		socket, socketErr := readSocket(cpuDir)
		cache, cacheErr := readL3(cpuDir)
		if err := errors.Join(threadsErr, socketErr, cacheErr); err != nil {
			return nil, err
		}
		cpu := CPU{
			ID:     id,
			Core:   cores.of(threads.Union(NewCPUSet(id))),
			Socket: sockets.of(socket),
			Node:   nodeOf[id],
			L3:     -1,
		}
		if !cache.IsZero() {
			cpu.L3 = caches.of(cache)
		}
		machine.CPUs = append(machine.CPUs, cpu)
	}
	return machine, nil
}

// numbering numbers keys in the order of their first use.
type numbering map[any]int

func (n numbering) of(key any) int {
	if _, seen := n[key]; !seen {
		n[key] = len(n)
	}
	return n[key]
}

func readNodes(dir string) (map[int]int, error) {
	nodeOf := map[int]int{}
	entries, _ := os.ReadDir(dir) // absent without CONFIG_NUMA
	for _, entry := range entries {
		node, err := strconv.Atoi(strings.TrimPrefix(entry.Name(), "node"))
		if err != nil {
			continue
		}
		cpus, err := readNodeCPUs(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
		for id := range cpus.All() {
			nodeOf[id] = node
		}
	}
	return nodeOf, nil
}

// readNodeCPUs falls back to the mask, which is all that some sysfs dumps of real machines have.
func readNodeCPUs(nodeDir string) (CPUSet, error) {
	cpus, err := readSet(filepath.Join(nodeDir, "cpulist"), ParseCPUSet)
	if errors.Is(err, fs.ErrNotExist) {
		cpus, err = readSet(filepath.Join(nodeDir, "cpumap"), parseMask)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return CPUSet{}, nil
	}
	return cpus, err
}

// readSocket returns a key that the CPUs of one socket share: the package id, or else the set of those CPUs.
func readSocket(cpuDir string) (any, error) {
	id := readWord(filepath.Join(cpuDir, "topology/physical_package_id"))
	if id != "" && id != "-1" {
		return id, nil
	}
	return readOptionalList(filepath.Join(cpuDir, "topology/core_siblings_list"))
}

func readL3(cpuDir string) (CPUSet, error) {
	caches, _ := os.ReadDir(filepath.Join(cpuDir, "cache")) // absent on many arm64 machines
	for _, cache := range caches {
		dir := filepath.Join(cpuDir, "cache", cache.Name())
		if readWord(filepath.Join(dir, "level")) == "3" {
			return readOptionalList(filepath.Join(dir, "shared_cpu_list"))
		}
	}
	return CPUSet{}, nil
}

// readOptionalList takes an absent file for an empty list.
func readOptionalList(path string) (CPUSet, error) {
	set, err := readSet(path, ParseCPUSet)
	if errors.Is(err, fs.ErrNotExist) {
		return CPUSet{}, nil
	}
	return set, err
}

func readSet(path string, parse func(string) (CPUSet, error)) (CPUSet, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return CPUSet{}, err
	}
	set, err := parse(string(text))
	if err != nil {
		return CPUSet{}, fmt.Errorf("%s: %w", path, err)
	}
	return set, nil
}

func readWord(path string) string {
	text, _ := os.ReadFile(path) // an absent file reads as empty
	return trim(string(text))
}
