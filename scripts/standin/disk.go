package standin

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// DiskCaps is the text of the group's own caps, and empty if it has none.
func (c Cgroup) DiskCaps() string {
	if c.Mounts.V2 {
		return c.Read("", "io.max")
	}
	var caps []string
	for _, figure := range []string{"read_bps", "write_bps", "read_iops", "write_iops"} {
		if text := c.Read("blkio.throttle."+figure+"_device", ""); text != "" {
			caps = append(caps, figure+" "+text)
		}
	}
	return strings.Join(caps, ", ")
}

// MovedBytes is what the group has read and written so far. On v1 only its living processes count.
func (c Cgroup) MovedBytes() int64 {
	if c.Mounts.V2 {
		return sumOf(`[rw]bytes=(\d+)`, c.Read("", "io.stat"))
	}
	var moved int64
	for _, pid := range c.Processes() {
		text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/io", pid)) // it may have ended
		moved += sumOf(`(?m)^(?:read|write)_bytes: (\d+)`, string(text))
	}
	return moved
}

// DirtyBytes is the page cache that is not on disk yet.
func (c Cgroup) DirtyBytes() int64 {
	return sumOf(`(?m)^(?:total|file)_(?:dirty|writeback) (\d+)`, c.Read("memory.stat", "memory.stat"))
}

func sumOf(pattern, text string) (sum int64) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		figure, _ := strconv.ParseInt(match[1], 10, 64)
		sum += figure
	}
	return sum
}
