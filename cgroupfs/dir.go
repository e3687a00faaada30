package cgroupfs

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/ebbd/ebbd/policy"
)

// Dir is one cgroup, in every hierarchy. It is a plain value that any goroutine may read through.
type Dir struct {
	layout *Layout
	path   string
}

func (d Dir) String() string { return d.path }

func (d Dir) child(name string) Dir { return Dir{layout: d.layout, path: d.path + "/" + name} }

func (d Dir) base() string { return path.Base(d.path) }

func (d Dir) parent() Dir { return Dir{layout: d.layout, path: path.Dir(d.path)} }

func (d Dir) in(c controller) string { return d.layout.Dirs[c] + d.path }

func (d Dir) read(c controller, file string) (string, error) {
	return d.layout.kernel.Read(d.in(c), file)
}

func (d Dir) write(c controller, file, value string) error {
	return d.layout.kernel.Write(d.in(c), file, value)
}

func (d Dir) subgroups(c controller) []string { return d.layout.kernel.Subgroups(d.in(c)) }

func (d Dir) exists(c controller) bool { return d.layout.kernel.Inode(d.in(c)) != 0 }

// inode is the cgroup's id in the cpu hierarchy, or 0 if it has gone. Unlike a path, it is not used again.
func (d Dir) inode() uint64 { return d.layout.kernel.Inode(d.in(cpuController)) }

// missing reports whether the error says that a file is not there. Its directory may still be.
func missing(err error) bool { return errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENODEV) }

func (d Dir) hasTasks() bool {
	tasks, _ := d.read(cpuController, procsFile)
	if tasks != "" {
		return true
	}
	return slices.ContainsFunc(d.subgroups(cpuController), func(name string) bool { return d.child(name).hasTasks() })
}

func (d Dir) readInt(c controller, file string) (int64, error) {
	text, err := d.read(c, file)
	if err != nil {
		return 0, err
	}
	number, err := parseInt(text)
	return number, d.naming(c, file, err)
}

// readKeys reads a file of "key value" lines. A missing key is an error, never a zero.
func (d Dir) readKeys(c controller, file string, keys ...string) ([]int64, error) {
	values := make([]int64, len(keys))
	text, err := d.read(c, file)
	if err != nil {
		return values, err
	}
	for i, key := range keys {
		field, found := lineWith(text, key)
		if !found {
			return values, d.naming(c, file, fmt.Errorf("no %s", key))
		}
		values[i], err = parseInt(field)
		if err != nil {
			return values, d.naming(c, file, err)
		}
	}
	return values, nil
}

// naming adds the file's path to an error, if there is one.
func (d Dir) naming(c controller, file string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s/%s: %w", d.in(c), file, err)
}

// lineWith returns the rest of the line whose first word is key.
func lineWith(text, key string) (rest string, found bool) {
	for line := range strings.Lines(text) {
		word, rest, _ := strings.Cut(line, " ")
		if word == key {
			return strings.TrimSpace(rest), true
		}
	}
	return "", false
}

// v1 shows "no limit" on memory as the largest whole number of pages.
const v1Unlimited = 1 << 62

func parseInt(text string) (int64, error) {
	if text == "max" || text == "-1" {
		return policy.Unlimited, nil
	}
	number, err := strconv.ParseInt(text, 10, 64)
	if err == nil && number >= v1Unlimited {
		return policy.Unlimited, nil
	}
	return number, err
}
