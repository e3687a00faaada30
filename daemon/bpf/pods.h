// What the BPF programs share: finding the pod or the unit that a cgroup is in.

#include <linux/bpf.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_core_read.h>

// The few kernel fields that are read. The loader finds their offsets in the running kernel's BTF.
#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct kernfs_node { __u64 id; };
struct cgroup_root { int hierarchy_id; };
struct cgroup;
struct cgroup_subsys_state { struct cgroup *cgroup; struct cgroup_subsys_state *parent; };
struct cgroup { struct cgroup_subsys_state self; struct kernfs_node *kn; struct cgroup_root *root; };
#pragma clang attribute pop

#define MAX_NESTING 8

// Set by the daemon. On cgroup v1 each controller has ids of its own.
volatile __u64 pods_root, burstable_root, besteffort_root;

volatile __u32 unit_count; // spares a node without units the look-ups

// The cgroup ids of the batch units.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, __u8);
} units SEC(".maps");

// Returns the cgroup id of the pod or unit, or 0. Going by one controller's own state works on v1 and v2 alike.
static __always_inline __u64 pod_of(struct cgroup_subsys_state *css, int *best_effort)
{
	__u64 below = 0;

	for (int i = 0; i < MAX_NESTING && css; i++, css = css->parent) {
		__u64 id = css->cgroup->kn->id;

		if (unit_count && bpf_map_lookup_elem(&units, &id)) {
			*best_effort = 1;
			return id;
		}
		if (id == besteffort_root || id == burstable_root || id == pods_root) {
			*best_effort = id == besteffort_root;
			return below;
		}
		below = id;
	}
	return 0;
}

// The kernel lets only GPL-compatible programs read its structures.
char LICENSE[] SEC("license") = "Dual MIT/GPL";
