package cgroupfs

// Kernel is all that this package asks of the cgroup file system. Linux is the real one, and tests simulate another.
// A dir is a whole path, with its mount point. Errors are the kernel's own, such as ENOENT, EINVAL and EBUSY.
// Any goroutine may call it.
type Kernel interface {
	// Mounts says where the controllers are.
	Mounts() (Mounts, error)
	// Read returns a control file's text, without the newline at its end.
	Read(dir, file string) (string, error)
	// Write writes a value to a control file in one call. A lower memory limit can take seconds.
	Write(dir, file, value string) error
	// Open keeps a control file open, so that its first line can be read often.
	Open(dir, file string) (Gauge, error)
	// Subgroups lists the directories in a cgroup. One that has gone has none.
	Subgroups(dir string) []string
	// Inode returns a directory's inode, or 0 if it has gone. Unlike a path, it is not used again.
	Inode(dir string) uint64
	// PossibleCPUs lists every CPU, those that can come online later too.
	PossibleCPUs() string
	// SetIdle moves a thread to the policy SCHED_IDLE, or back. It leaves a real-time thread, and one that has ended.
	SetIdle(thread int, idle bool) (changed bool, err error)
	// Watch starts an inotify instance. It calls deliver from one goroutine of its own, and deliver may block.
	Watch(deliver func([]Notice)) (Watcher, error)
	// CountOOMs counts from now on how often a v1 memory cgroup, or one above it, runs out of memory.
	CountOOMs(dir string) (Counter, error)
	// OnReclaim calls notify from a goroutine of its own whenever a v1 memory cgroup has to reclaim, until stop is called.
	OnReclaim(dir string, notify func()) (stop func(), err error)
}

// Gauge is a control file that stays open.
type Gauge interface {
	// FirstLine fails with ENODEV once the cgroup has gone.
	FirstLine() (string, error)
	Close()
}

// Counter counts events. The cgroup's removal counts as one too.
type Counter interface {
	Total() int64
	Close()
}

// Watcher is one inotify instance.
type Watcher interface {
	// Add watches a directory's entries, and returns a number above zero.
	Add(dir string) (watch int32, err error)
	Remove(watch int32)
	// Close does not wait for a delivery that is under way.
	Close()
}

// Notice is one event in a watched directory.
type Notice struct {
	Watch int32
	Op    Op
	Name  string
}

// Op says what a notice is about.
type Op uint8

// The events. A process hears of its own writes too.
const (
	Created Op = iota + 1
	Deleted
	Modified
	Unwatched  // the kernel has dropped the watch
	Overflowed // notices were lost; it names no watch
)
