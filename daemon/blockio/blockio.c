//go:build ignore

// Counts, for each disk and pod, what has been moved and how long it was waited for. One hook is enough for that,
// because the block layer already notes in each request when it was made. Another sees who waits for a pod's writes.

#include "../bpf/pods.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct gendisk { int major, first_minor; char disk_name[32]; };
struct block_device { struct gendisk *bd_disk; };
struct blkcg { struct cgroup_subsys_state css; };
struct blkcg_gq { struct blkcg *blkcg; };
struct bvec_iter { __u64 bi_sector; };
struct bio {
	struct bio *bi_next;
	struct block_device *bi_bdev;
	unsigned int bi_opf;
	struct blkcg_gq *bi_blkg;
	struct bvec_iter bi_iter;
	struct bio_vec *bi_io_vec;
	void *bi_private;
};
struct request { struct bio *bio; __u64 start_time_ns; };
struct bdi_writeback { struct cgroup_subsys_state *blkcg_css; };
struct inode { struct bdi_writeback *i_wb; };
struct address_space { struct inode *host; };
struct css_set { struct cgroup *dfl_cgrp; };
struct task_struct { struct css_set *cgroups; };
#pragma clang attribute pop

enum req_flag_bits { __REQ_SYNC, __REQ_META };
#define HAS(flags, bit) ((flags) >> bpf_core_enum_value(enum req_flag_bits, bit) & 1)

#define OPERATION_MASK 0xff
#define READ 0
#define WRITE 1
#define MAX_MERGED 256
#define SECTOR_BYTES 512

volatile __u64 tolerated_ns; // set by the daemon

struct user {
	__u64 pod; // its cgroup id; 0 for the host
	__u32 major, minor; // both 0 for an entry that says only that others wait for the pod's writes
};

struct count {
	__u64 bytes[2], operations[2]; // reads, then writes
	__u64 requests, waited_ns, late_ns, longest_ns;
	__u64 last_wait_ns; // of any request, so it shows how long the disk's queue is
	__u64 largest_write_bytes; // in the background, before it was split into requests
	__u8 disk_name[32];
};

// The daemon empties it at each reading, so it holds only what is in use.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 1024);
	__type(key, struct user);
	__type(value, struct count);
} counts SEC(".maps");

static __always_inline struct count *count_of(struct cgroup_subsys_state *css, struct gendisk *disk)
{
	int best_effort;
	struct user user = {.pod = pod_of(css, &best_effort), .major = disk->major, .minor = disk->first_minor};
	struct count *known = bpf_map_lookup_elem(&counts, &user);

	if (known)
		return known;
	struct count fresh = {};
	bpf_probe_read_kernel_str(fresh.disk_name, sizeof(fresh.disk_name), disk->disk_name);
	bpf_map_update_elem(&counts, &user, &fresh, BPF_NOEXIST);
	return bpf_map_lookup_elem(&counts, &user);
}

// The root cgroup's I/O is the kernel's own, such as a journal's, and is as likely to be for batch as for a service.
// Only v1 leaves the host's services there too.
static __always_inline int is_kernels(struct cgroup_subsys_state *css, unsigned int flags)
{
	return !css->parent && (css->cgroup->root->hierarchy_id == 0 || HAS(flags, __REQ_META));
}

// A cap counts operations before they are merged into requests.
static __always_inline __u64 operations_in(struct bio *bio)
{
	__u64 operations = 0;

	for (; bio && operations < MAX_MERGED; bio = bio->bi_next)
		operations++;
	return operations;
}

// A part that was split off a write shares its list of pages, and points to what is left of it: the last part.
static __always_inline __u64 bytes_to_last_part(struct bio *part)
{
	struct bio *last = BPF_CORE_READ(part, bi_private);
	__u64 from = part->bi_iter.bi_sector, to;

	if (!last || BPF_CORE_READ(last, bi_io_vec) != BPF_CORE_READ(part, bi_io_vec) ||
	    BPF_CORE_READ(last, bi_bdev) != BPF_CORE_READ(part, bi_bdev))
		return 0;
	to = BPF_CORE_READ(last, bi_iter.bi_sector);
	return to > from ? (to - from) * SECTOR_BYTES : 0;
}

SEC("tp_btf/block_rq_complete")
int on_complete(__u64 *args)
{
	struct request *request = (struct request *)args[0];
	__u32 bytes = args[2];
	struct bio *bio = request->bio;

	if (!bio || !bio->bi_blkg || !bio->bi_bdev)
		return 0;
	struct cgroup_subsys_state *css = &bio->bi_blkg->blkcg->css;
	unsigned int flags = bio->bi_opf, direction = flags & OPERATION_MASK;

	if (direction > WRITE || is_kernels(css, flags))
		return 0;
	struct count *count = count_of(css, bio->bi_bdev->bd_disk);

	if (!count)
		return 0;
	if (bytes) {
		__sync_fetch_and_add(direction == READ ? &count->bytes[READ] : &count->bytes[WRITE], bytes);
		__sync_fetch_and_add(direction == READ ? &count->operations[READ] : &count->operations[WRITE], operations_in(bio));
	}

	__u64 from = request->start_time_ns, now = bpf_ktime_get_ns(), tolerated = tolerated_ns;

	// A disk whose statistics are off may not note the start.
	if (!from || from > now)
		return 0;
	count->last_wait_ns = now - from;
	// Nobody waits for a write in the background.
	if (direction == WRITE && !HAS(flags, __REQ_SYNC)) {
		__u64 whole = bytes_to_last_part(bio);

		if (whole > count->largest_write_bytes)
			count->largest_write_bytes = whole;
		return 0;
	}
	__sync_fetch_and_add(&count->requests, 1);
	__sync_fetch_and_add(&count->waited_ns, now - from);
	if (now - from > count->longest_ns)
		count->longest_ns = now - from;
	if (now - from > tolerated)
		__sync_fetch_and_add(&count->late_ns, now - from - tolerated);
	return 0;
}

// A sync, a journal's commit and the removal of a file all wait here for pages that are being written. Only cgroup v2
// knows whose those are.
SEC("tp_btf/folio_wait_writeback")
int on_wait(__u64 *args)
{
	struct address_space *file = (struct address_space *)args[1];
	struct task_struct *waiter = bpf_get_current_task_btf();
	int best_effort = 0;

	if (!file)
		return 0;
	struct user owner = {.pod = pod_of(file->host->i_wb->blkcg_css, &best_effort)};

	best_effort = 0;
	if (!owner.pod || pod_of(&waiter->cgroups->dfl_cgrp->self, &best_effort) == owner.pod || best_effort)
		return 0;
	struct count nothing = {};

	bpf_map_update_elem(&counts, &owner, &nothing, BPF_NOEXIST);
	return 0;
}
