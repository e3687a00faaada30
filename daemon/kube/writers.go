package kube

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// checkWriters returns an error if anyone but root and this user can change what an absolute path leads to.
func checkWriters(path string) error {
	if _, err := os.Stat(path); err != nil {
		return err // this rules out a loop of links
	}
	// The path is not cleaned, because after a link only the kernel knows where ".." leads.
	dir := "/"
	for name := range strings.SplitSeq(path, "/") {
		if err := checkEntry(dir, name); err != nil {
			return err
		}
		if name != "" {
			dir += name + "/"
		}
	}
	return nil
}

func checkEntry(dir, name string) error {
	path := dir + name
	info, err := os.Lstat(path)
	if err != nil {
		return err
	}
	stat, _ := info.Sys().(*syscall.Stat_t)
	if stat.Uid != 0 && int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("user %d owns %s", stat.Uid, path)
	}
	if info.Mode()&fs.ModeSymlink != 0 {
		target, err := os.Readlink(path)
		if err != nil {
			return err
		}
		if !filepath.IsAbs(target) {
			target = dir + target
		}
		return checkWriters(target)
	}
	// In a sticky directory, only an entry's owner can replace it. The group's bits also show what an ACL allows.
	sticky := info.IsDir() && info.Mode()&fs.ModeSticky != 0
	if info.Mode()&0o022 != 0 && !sticky {
		return fmt.Errorf("users other than its owner may write %s", path)
	}
	return nil
}
