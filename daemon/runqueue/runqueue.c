//go:build ignore

// Measures for how long service tasks were runnable while batch held a CPU that they could have used. One hook is
// enough, because the scheduler already notes in each task when it was queued.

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
	const struct cpumask *cpus_ptr;
};
#pragma clang attribute pop

#define MIN(a, b) ({ __u64 x_ = (a), y_ = (b); x_ < y_ ? x_ : y_; })
#define MAX(a, b) ({ __u64 x_ = (a), y_ = (b); x_ > y_ ? x_ : y_; })

#define PF_KTHREAD 0x00200000
#define SCHED_BATCH 3
#define SCHED_IDLE 5
#define NICE_ZERO_PRIO 120
#define BUCKETS 12
#define RUNS 16 // any kernel thread breaks a run, so one wait spans several
#define BACKLOG_FADE 4 // a wait is forgotten after this many times its length
#define NOTICEABLE_NS 250000 // a shorter wait is not worth a look at other CPUs, or more weight
#define SEARCHED_CPUS 64 // the highest ones, since that is where batch is placed

// Set by the daemon.
volatile __u64 system_slice; // its cgroup id
volatile __u32 cpu_count;
volatile __u64 tolerated_ns, tolerated_with_indirect_ns;
volatile __u64 late_alarm_ns, behind_host_alarm_ns; // the totals at which to wake the daemon; 0 for never

// Such waits are rare, so one counter for all CPUs is cheap.
__u64 late_ns;
__u64 host_late_ns; // the part of late_ns that is system.slice's
__u64 host_waited_ns; // system.slice's noticeable waits behind batch, late or not
__u64 behind_host_ns; // other services' waits for a CPU that system.slice held

enum class { BY_BATCH, BY_HOST };

struct run {
	__u64 from, until;
};

// When one class of tasks has held a CPU.
struct holder {
	__u64 from; // 0 unless it holds it now
	__u64 last_run;
	struct run runs[RUNS]; // a ring of its latest unbroken runs
};

// The recent waits on a CPU, and when the last of them ended.
struct backlog {
	__u64 ns, at;
};

struct cpu {
	struct holder batch, host;
	__u64 batch_pod;
	struct backlog direct, with_indirect;
	__u64 waited_ns, indirect_ns;
	__u64 buckets[BUCKETS]; // waits below 64 us, 128 us and so on; the last has no bound
};

struct pod {
	__u64 waited_ns, caused_ns;
	__u64 batch;
};

struct throttle {
	__u64 total, ended_by;
};

// By CPU. Only that CPU writes to an entry. The daemon sets the size.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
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

static __always_inline int in_system_slice(struct cgroup_subsys_state *css)
{
	for (int i = 0; i < MAX_NESTING && css; i++, css = css->parent)
		if (css->cgroup->kn->id == system_slice)
			return 1;
	return 0;
}

static __always_inline void hand_over(struct holder *holder, int holds, __u64 now)
{
	if (holds && !holder->from) {
		holder->from = now;
	} else if (!holds && holder->from) {
		holder->runs[++holder->last_run % RUNS] = (struct run){holder->from, now};
		holder->from = 0;
	}
}

// The functions with long loops are global, so that the verifier goes through each once and not for every path to it.

// Returns for how long a class has held a CPU between two times.
__noinline __u64 held_between(__u32 number, enum class class, __u64 from, __u64 now)
{
	struct cpu *cpu = bpf_map_lookup_elem(&cpus, &number);

	if (!cpu)
		return 0;
	struct holder *holder = class == BY_BATCH ? &cpu->batch : &cpu->host;
	__u64 since = holder->from, held = since ? now - MIN(now, MAX(since, from)) : 0;

	for (int i = 0; i < RUNS; i++) {
		struct run run = holder->runs[(holder->last_run - i) % RUNS];

		if (run.until <= from)
			break;
		held += run.until - MIN(run.until, MAX(run.from, from));
	}
	return held;
}

// Returns the number of a CPU that batch holds now and that is in the mask at this address, or -1.
__noinline __u32 spare_cpu(__u64 mask)
{
	for (__u32 i = 1; i <= SEARCHED_CPUS; i++) {
		__u32 number = cpu_count - i;
		struct cpu *cpu = bpf_map_lookup_elem(&cpus, &number);
		__u64 allowed = 0;

		if (!cpu)
			break;
		if (!cpu->batch.from)
			continue;
		bpf_probe_read_kernel(&allowed, sizeof(allowed), (__u64 *)mask + number / 64);
		if (allowed >> number % 64 & 1)
			return number;
	}
	return -1;
}

// A starved service waits for one short time slice after another, so waits that follow closely add up.
static __always_inline int is_late(struct backlog *backlog, __u64 tolerated, __u64 from, __u64 now, __u64 waited)
{
	__u64 left = MIN(backlog->ns, tolerated), pause = from - MIN(from, backlog->at);

	backlog->ns = left - MIN(left, pause / BACKLOG_FADE) + waited;
	backlog->at = now;
	return backlog->ns > tolerated;
}

static __always_inline void count(struct cpu *cpu, struct pod *victim, __u64 culprit_id, __u64 waited)
{
	struct pod *culprit = bpf_map_lookup_elem(&pods, &culprit_id);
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

static __always_inline void add_with_alarm(__u64 *total, volatile __u64 *alarm_at, __u64 waited)
{
	if (!waited)
		return;
	__sync_fetch_and_add(total, waited);
	if (*alarm_at && *total >= *alarm_at) {
		*alarm_at = 0;
		bpf_ringbuf_output(&alarms, &waited, sizeof(waited), 0);
	}
}

// Kernel threads and the idle task are no services, and a task that lowered its own priority chose to wait.
static __always_inline int is_service(struct task_struct *task)
{
	return !(task->flags & PF_KTHREAD) && task->static_prio <= NICE_ZERO_PRIO && task->policy != SCHED_IDLE &&
	       task->policy != SCHED_BATCH;
}

SEC("tp_btf/sched_switch")
int on_switch(__u64 *args)
{
	struct task_struct *next = (struct task_struct *)args[2];
	struct cgroup_subsys_state *css = &next->sched_task_group->css;
	struct cfs_rq *queue = next->se.cfs_rq;
	__u64 now = queue->rq->clock, from = next->sched_info.last_queued;
	__u32 number = bpf_get_smp_processor_id();
	struct cpu *cpu = bpf_map_lookup_elem(&cpus, &number);

	if (!cpu)
		return 0;
	int batch = 0;
	__u64 pod_id = pod_of(css, &batch);
	struct pod *pod = pod_id ? bpf_map_lookup_elem(&pods, &pod_id) : 0;
	int host = !pod_id && in_system_slice(css);

	// Only a pod that the daemon has not tracked yet is judged by its path.
	if (pod)
		batch = pod->batch;
	hand_over(&cpu->batch, batch, now);
	hand_over(&cpu->host, host, now);
	if (batch)
		cpu->batch_pod = pod_id;
	if (batch || !from || from >= now || !is_service(next))
		return 0;

	from = MAX(from, throttled_until(queue, now));
	if (!host)
		add_with_alarm(&behind_host_ns, &behind_host_alarm_ns, held_between(number, BY_HOST, from, now));

	__u64 direct = held_between(number, BY_BATCH, from, now), waited = direct, culprit = cpu->batch_pod;

	if (host && direct >= NOTICEABLE_NS)
		__sync_fetch_and_add(&host_waited_ns, direct);

	// The rest of the wait was behind other services. Without batch, the task would have had the spare CPU.
	if (now - from >= waited + NOTICEABLE_NS) {
		__u64 mask = 0;

		bpf_core_read(&mask, sizeof(mask), &next->cpus_ptr);
		number = spare_cpu(mask);
		struct cpu *spare = bpf_map_lookup_elem(&cpus, &number);
		__u64 indirect = spare ? MIN(now - from - waited, held_between(number, BY_BATCH, from, now)) : 0;

		if (spare && !waited)
			culprit = spare->batch_pod;
		cpu->indirect_ns += indirect;
		waited += indirect;
	}
	if (!waited)
		return 0;
	count(cpu, pod, culprit, waited);

	__u64 late = 0;

	if (direct && is_late(&cpu->direct, tolerated_ns, from, now, direct))
		late = direct;
	if (is_late(&cpu->with_indirect, tolerated_with_indirect_ns, from, now, waited))
		late = waited;
	if (host && late)
		__sync_fetch_and_add(&host_late_ns, late);
	add_with_alarm(&late_ns, &late_alarm_ns, late);
	return 0;
}
