//go:build ignore

// Counts what a batch workload's sockets exchange with other machines, and holds that to the workload's rate.
//
// A cgroup's program has no queue, so it can only pass a packet or drop it. Each flow of a workload has a clock that
// runs ahead by the time that its bytes take at its rate. How far ahead it is, is the flow's debt.

#include <linux/bpf.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <bpf/bpf_helpers.h>
#include <bpf/bpf_endian.h>

#define MS 1000000LL

// What a flow can save up. It comes all at once, so it can stand in the link's queue for as long.
#define CREDIT_NS (2 * MS)
// With nothing in flight to wake it, TCP stalls for this long. So it may owe as much, and pay that off in one stall.
#define STALL_NS (200 * MS)
// From here on, only sockets' floors pass.
#define MOST_DEBT_NS (300 * MS)
// Those can run a debt up this far, and no further.
#define DEEPEST_DEBT_NS (2000 * MS)

// Each socket's floor is 8 kB a second, of which it can save up enough for a TLS handshake.
#define FLOOR_NS_PER_BYTE 125000LL
#define FLOOR_CREDIT_NS (16384 * FLOOR_NS_PER_BYTE)

// Smaller windows than these make for stalls, and for many small packets that cost CPU.
#define LEAST_SEGMENTS_OUT 8
#define BYTES_BETWEEN_LOSSES 131072
#define ROUND_TRIPS_BETWEEN_LOSSES 6 // a smaller window takes a few to pay the debt off

#define QUEUE_US 1000 // a round trip that has grown by this much has met a queue
#define HEADERS_BYTES 100 // of IPv6 and TCP, at their longest
#define DNS_PORT 53
#define LOOPBACK 1

#define DROP 0
#define PASS 1
// A plain drop would fail the sender's system call. This one counts as congestion, which also slows TCP down.
#define DROP_AS_CONGESTED 2

enum direction { INBOUND, OUTBOUND };

struct flow {
	__u64 picoseconds_per_byte; // set by the daemon; 0 for no limit
	__s64 clock_ns;
	__u64 bytes; // that have used the link
	__u64 dropped_packets;
};

struct workload {
	struct flow flows[2][2]; // by direction, and then TCP and the rest
};

// The daemon maps it into its memory, and so reads and writes it with no system call.
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 4097);
	__type(key, __u32);
	__type(value, struct workload);
} workloads SEC(".maps");

// Each cgroup's place in that array. It is 0, which has no limit, until the daemon has written it.
struct {
	__uint(type, BPF_MAP_TYPE_CGROUP_STORAGE);
	__type(key, __u64);
	__type(value, __u32);
} slots SEC(".maps");

struct address {
	__u32 words[4]; // IPv4 is mapped into IPv6
};

// The addresses of the node and its pods.
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(max_entries, 16384);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct address);
	__type(value, __u8);
} local SEC(".maps");

struct socket_state {
	__s64 floor_clock_ns[2]; // by direction
	// Until it is past both of these, it is still answering its last loss.
	__s64 spared_bytes;
	__s64 spared_to_ns;
};

// Only for the sockets that have met a debt.
struct {
	__uint(type, BPF_MAP_TYPE_SK_STORAGE);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, int);
	__type(value, struct socket_state);
} sockets SEC(".maps");

// The daemon keeps moving this on, so the limits end when it is frozen.
volatile __s64 lease_ends_ns;

struct header {
	struct address peer;
	__u32 bytes; // 0 for a packet that is too short
	int is_tcp;
};

static __always_inline void read_header(struct __sk_buff *skb, enum direction direction, struct header *header)
{
	void *start = (void *)(long)skb->data, *end = (void *)(long)skb->data_end;
	struct ipv6hdr *ipv6 = start;
	struct iphdr *ipv4 = start;

	if ((void *)(ipv4 + 1) > end)
		return;
	if (ipv4->version == 4) {
		header->peer.words[2] = bpf_htonl(0xffff);
		header->peer.words[3] = direction == INBOUND ? ipv4->saddr : ipv4->daddr;
		header->bytes = ipv4->ihl * 4;
		header->is_tcp = ipv4->protocol == IPPROTO_TCP;
	} else if ((void *)(ipv6 + 1) <= end) {
		__builtin_memcpy(&header->peer, direction == INBOUND ? &ipv6->saddr : &ipv6->daddr, sizeof(header->peer));
		header->bytes = sizeof(*ipv6);
		header->is_tcp = ipv6->nexthdr == IPPROTO_TCP;
	}
}

static __always_inline int is_dns(struct __sk_buff *skb, struct header *header)
{
	__be16 ports[2] = {}; // source and destination

	bpf_skb_load_bytes(skb, header->bytes, ports, sizeof(ports));
	return ports[0] == bpf_htons(DNS_PORT) || ports[1] == bpf_htons(DNS_PORT);
}

// Before its first measurement the kernel has the largest number there.
static __always_inline __s64 round_trip_ns(struct bpf_tcp_sock *tcp)
{
	__s64 least = tcp->rtt_min * 1000LL;

	return least < STALL_NS ? least : STALL_NS;
}

// A packet that is dropped on its way out is not lost: TCP sends it when the next acknowledgement comes.
static __always_inline int holds_outbound(struct bpf_tcp_sock *tcp, __s64 debt)
{
	int queued = tcp->srtt_us / 8 > tcp->rtt_min + QUEUE_US; // the kernel keeps the mean in eighths

	// Many small windows still make a queue, so some of them stall. By chance, so that they take turns.
	return tcp->packets_out >= LEAST_SEGMENTS_OUT || (queued && debt >= STALL_NS && bpf_get_prandom_u32() % 16 == 0);
}

// One loss in a while makes most senders shrink their window, and more would stall them. BBR takes no notice until it
// loses a fifth. It runs up a deep debt, and its packets are large, so it then does.
static __always_inline int holds_inbound(struct bpf_tcp_sock *tcp, struct socket_state *state, __u32 bytes, __s64 now, __s64 debt)
{
	if (state->spared_bytes > 0 || (now < state->spared_to_ns && debt < STALL_NS / 2)) {
		state->spared_bytes -= bytes;
		return 0;
	}
	state->spared_bytes = BYTES_BETWEEN_LOSSES;
	state->spared_to_ns = now + ROUND_TRIPS_BETWEEN_LOSSES * round_trip_ns(tcp);
	return 1;
}

// The floor carries heartbeats and handshakes. Without it TCP would also give up, after 15 vain tries to send.
static __always_inline int fits_floor(__s64 *clock, __u32 bytes, __s64 now)
{
	__s64 next = (*clock > now - FLOOR_CREDIT_NS ? *clock : now - FLOOR_CREDIT_NS) + bytes * FLOOR_NS_PER_BYTE;

	if (next > now)
		return 0;
	*clock = next;
	return 1;
}

// Decides on a packet whose flow is in debt.
static __always_inline int judge(struct __sk_buff *skb, enum direction direction, __s64 now, __s64 debt)
{
	struct bpf_sock *socket = skb->sk;

	if (!socket || !(socket = bpf_sk_fullsock(socket)))
		return PASS;
	// TCP is slowed down rather than stopped, while the debt allows.
	struct bpf_tcp_sock *tcp = debt < MOST_DEBT_NS ? bpf_tcp_sock(socket) : NULL;

	// On a long path a window comes in a rush, and then nothing does. That alone is no excess.
	if (tcp && debt < round_trip_ns(tcp) / 2)
		return PASS;
	if (tcp && direction == OUTBOUND && !holds_outbound(tcp, debt))
		return PASS;
	// A stream of new sockets must not get round the limit, so in deep debt they start with nothing saved.
	__s64 start = debt < DEEPEST_DEBT_NS / 2 ? 0 : now;
	struct socket_state fresh = {.floor_clock_ns = {start, start}};
	struct socket_state *state = bpf_sk_storage_get(&sockets, socket, &fresh, BPF_SK_STORAGE_GET_F_CREATE);

	if (!state || (tcp && direction == INBOUND && !holds_inbound(tcp, state, skb->len, now, debt)))
		return PASS;
	return fits_floor(&state->floor_clock_ns[direction], skb->len, now) ? PASS : DROP;
}

// Two CPUs can both reset the clock, which loses the price of one packet.
static __always_inline void charge(struct flow *flow, __s64 price_ns, __s64 now)
{
	if (flow->clock_ns < now - CREDIT_NS)
		flow->clock_ns = now - CREDIT_NS;
	if (flow->clock_ns < now + DEEPEST_DEBT_NS)
		__sync_fetch_and_add(&flow->clock_ns, price_ns);
}

static __always_inline int limit(struct __sk_buff *skb, enum direction direction)
{
	struct header header = {};

	read_header(skb, direction, &header);
	// Handshakes and acknowledgements always pass. They are left to count with the services.
	if (!header.bytes || (header.is_tcp && skb->len <= HEADERS_BYTES))
		return PASS;
	if (skb->ifindex == LOOPBACK || bpf_map_lookup_elem(&local, &header.peer))
		return PASS;
	struct workload *workload = bpf_map_lookup_elem(&workloads, bpf_get_local_storage(&slots, 0));

	if (!workload)
		return PASS;
	struct flow *flow = header.is_tcp ? &workload->flows[direction][0] : &workload->flows[direction][1];
	__u64 price = flow->picoseconds_per_byte;
	__s64 now = price ? bpf_ktime_get_ns() : 0, debt = flow->clock_ns - now;
	int limited = price && now < lease_ends_ns, verdict = PASS;

	if (limited && debt > 0 && judge(skb, direction, now, debt) == DROP && !is_dns(skb, &header)) {
		verdict = DROP;
		__sync_fetch_and_add(&flow->dropped_packets, 1);
	}
	// What comes in has used the link, even if it is dropped.
	if (verdict == PASS || direction == INBOUND) {
		__sync_fetch_and_add(&flow->bytes, skb->len);
		if (limited)
			charge(flow, skb->len * price / 1000, now);
	}
	return verdict;
}

SEC("cgroup_skb/ingress")
int on_receive(struct __sk_buff *skb)
{
	return limit(skb, INBOUND);
}

SEC("cgroup_skb/egress")
int on_send(struct __sk_buff *skb)
{
	return limit(skb, OUTBOUND) == PASS ? PASS : DROP_AS_CONGESTED;
}

char LICENSE[] SEC("license") = "Dual MIT/GPL";
