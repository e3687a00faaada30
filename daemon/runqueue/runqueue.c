//go:build ignore

// Measures for how long service tasks were runnable while batch held their CPU. One hook is enough, because the
// scheduler already notes in each task when it was queued.

#include "../bpf/pods.h"

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)
struct task_group { struct cgroup_subsys_state css; };
struct rq { __u64 clock; };
struct cfs_rq { struct rq *rq; __u64 throttled_clock_pelt_time; };
struct cfs_rq___before_5_19 { __u64 throttled_clock_task_time; };
struct sched_entity { struct cfs_rq *cfs_rq; };
struct sched_info { unsigned long long last_queued; };
struct task_struct {
	unsigned int flags, policy;
	int static_prio;
	struct sched_entity se;
	struct sched_info sched_info;
	struct task_group *sched_task_group;
};
#pragma clang attribute pop

#define MIN(a, b) ({ __u64 x_ = (a), y_ = (b); x_ < y_ ? x_ : y_; })
#define MAX(a, b) ({ __u64 x_ = (a), y_ = (b); x_ > y_ ? x_ : y_; })

#define PF_KTHREAD 0x00200000
#define SCHED_BATCH 3
#define SCHED_IDLE 5
#define NICE_ZERO_PRIO 120
#define BUCKETS 12
#define RUNS 16 // any kernel thread breaks a run of batch, so one wait spans several
#define BACKLOG_FADE 4 // a wait is forgotten after this many times its length

// Set by the daemon.
volatile __u64 tolerated_ns;
volatile __u64 alarm_at_ns; // the value of late_ns at which to wake the daemon; 0 for never

// The sum of the late waits. They are rare, so one counter for all CPUs is cheap.
__u64 late_ns;

struct run {
	__u64 from, until;
};

struct cpu {
	__u64 batch_from; // when batch took the CPU; 0 unless it holds it now
	__u64 batch_pod;
	__u64 last_run;
	struct run runs[RUNS]; // a ring of batch's latest unbroken runs
	__u64 backlog_ns, backlog_at; // the recent waits, and when the last of them ended
	__u64 waited_ns;
	__u64 buckets[BUCKETS]; // waits below 64 us, 128 us and so on; the last has no bound
};

struct pod {
	__u64 waited_ns, caused_ns;
	__u64 batch;
};

struct throttle {
	__u64 total, ended_by;
};

struct {
	__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct cpu);
} cpus SEC(".maps");

// By cgroup id. Only the daemon adds and removes entries.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 4096);
	__type(key, __u64);
	__type(value, struct pod);
} pods SEC(".maps");

// By the address of a group's run queue on one CPU.
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 8192);
	__type(key, __u64);
	__type(value, struct throttle);
} throttles SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_RINGBUF);
	__uint(max_entries, 65536); // a whole page on every architecture
} alarms SEC(".maps");

// Returns a time by which the group's last throttling had ended: a wait for its own quota is not batch's fault.
static __always_inline __u64 throttled_until(struct cfs_rq *queue, __u64 now)
{
	struct throttle seen = {.ended_by = now}, *known;
	__u64 key = (__u64)queue;

	if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
		seen.total = queue->throttled_clock_pelt_time;
	else
		seen.total = ((struct cfs_rq___before_5_19 *)queue)->throttled_clock_task_time;
	if (!seen.total)
		return 0;
	known = bpf_map_lookup_elem(&throttles, &key);
	if (known && known->total == seen.total)
		return known->ended_by;
	bpf_map_update_elem(&throttles, &key, &seen, BPF_ANY);
	return now;
}

// Returns for how long batch has held the CPU since a time.
static __always_inline __u64 held_since(struct cpu *cpu, __u64 from)
{
	__u64 held = 0;

	for (int i = 0; i < RUNS; i++) {
		struct run *run = &cpu->runs[(cpu->last_run - i) % RUNS];

		if (run->until <= from)
			break;
		held += run->until - MAX(run->from, from);
	}
	return held;
}

// A starved service waits for one short time slice after another, so waits that follow closely add up.
static __always_inline int is_late(struct cpu *cpu, __u64 from, __u64 now, __u64 waited)
{
	__u64 backlog = MIN(cpu->backlog_ns, tolerated_ns), pause = from - MIN(from, cpu->backlog_at);

	cpu->backlog_ns = backlog - MIN(backlog, pause / BACKLOG_FADE) + waited;
	cpu->backlog_at = now;
	return cpu->backlog_ns > tolerated_ns;
}

static __always_inline void count(struct cpu *cpu, struct pod *victim, __u64 waited)
{
	struct pod *culprit = bpf_map_lookup_elem(&pods, &cpu->batch_pod);
	__u32 bucket = 0;

	for (__u64 bound = 64000; waited >= bound && bucket < BUCKETS - 1; bound *= 2)
		bucket++;
	cpu->buckets[bucket]++;
	cpu->waited_ns += waited;
	if (victim)
		__sync_fetch_and_add(&victim->waited_ns, waited);
	if (culprit)
		__sync_fetch_and_add(&culprit->caused_ns, waited);
}

static __always_inline void count_late(__u64 waited)
{
	__sync_fetch_and_add(&late_ns, waited);
	if (alarm_at_ns && late_ns >= alarm_at_ns) {
		alarm_at_ns = 0;
		bpf_ringbuf_output(&alarms, &waited, sizeof(waited), 0);
	}
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *next = (struct task_struct *)args[2];
	struct cfs_rq *queue = next->se.cfs_rq;
	__u64 now = queue->rq->clock, from = next->sched_info.last_queued, pod_id, waited;
	struct pod *pod = 0;
	int batch = 0;
	__u32 zero = 0;
	struct cpu *cpu = bpf_map_lookup_elem(&cpus, &zero);

	if (!cpu)
		return 0;
	pod_id = pod_of(&next->sched_task_group->css, &batch);
	if (pod_id)
		pod = bpf_map_lookup_elem(&pods, &pod_id);
	// Only a pod that the daemon has not tracked yet is judged by its path.
	if (pod)
		batch = pod->batch;
	if (batch) {
		if (!cpu->batch_from)
			cpu->batch_from = now;
		cpu->batch_pod = pod_id;
		return 0;
	}
	if (cpu->batch_from) {
		cpu->runs[++cpu->last_run % RUNS] = (struct run){cpu->batch_from, now};
		cpu->batch_from = 0;
	}

	// Kernel threads and the idle task are no services, and a task that lowered its own priority chose to wait.
	if (!from || from >= cpu->runs[cpu->last_run % RUNS].until || next->flags & PF_KTHREAD ||
	    next->static_prio > NICE_ZERO_PRIO || next->policy == SCHED_IDLE || next->policy == SCHED_BATCH)
		return 0;
	from = MAX(from, throttled_until(queue, now));
	waited = held_since(cpu, from);
	if (!waited)
		return 0;
	count(cpu, pod, waited);
	if (is_late(cpu, from, now, waited))
		count_late(waited);
	return 0;
}
