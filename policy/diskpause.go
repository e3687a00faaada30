package policy

import "time"

// diskPause holds batch at its floor until a disk's queue is empty. Under a cap just below the disk's rate, emptying
// it would take minutes.
type diskPause struct {
	since         time.Duration // zero outside a pause
	rate          DiskRate      // batch's average, until the queue was empty
	before, after DiskWaits     // services', until then and since

	movedAt, queue time.Duration // when batch last finished a request, and how long that had taken
	emptyAt        time.Duration // zero while the queue is not empty
}

const (
	// Even an empty queue can take this long over one large request.
	shortQueue = 100 * time.Millisecond
	// A disk on which batch has finished nothing for this long has nothing of batch's in its queue.
	diskStill = 300 * time.Millisecond
)

// observe follows the queue. Requests are counted as they finish, so while any from before the pause are left, batch
// seems to go on as it did.
func (p *diskPause) observe(r diskReading) {
	length, gap := r.now-p.since, r.now-p.movedAt
	empty := p.emptyAt != 0 || gap >= min(2*p.queue, diskStill)
	if r.batch != (DiskRate{}) {
		p.movedAt = r.now
		p.queue = r.queue
		empty = r.queue < max(shortQueue, length/4) && r.batch.within(p.rate.percent(75).atLeast(DiskFloor()))
	}
	switch {
	case !empty:
		p.emptyAt = 0
		p.before = p.before.Plus(r.services)
		p.rate = p.rate.blend(r.batch, r.elapsed.Seconds()/(diskSmoothing+length).Seconds())
	case p.emptyAt == 0:
		p.emptyAt = r.now
	default:
		p.after = p.after.Plus(r.services)
	}
}

// calm reports whether the queue is empty and services are well again. Those that stay silent may be waiting for a
// write of batch's, through the file system's journal, so that ends a pause too.
func (p *diskPause) calm(r diskReading) bool {
	onTime := r.services.Requests > 0 && r.services.Late <= r.elapsed/diskLateParts
	silent := p.after.Requests == 0 && r.now-p.emptyAt >= diskStill
	return p.emptyAt != 0 && (onTime || silent)
}

// helped reports whether services, though still late, are much less so.
func (p *diskPause) helped() bool { return 2*p.after.latePerRequest() < p.before.latePerRequest() }
