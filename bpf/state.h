/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The switch's settings and maps, which the daemon fills in and sizes before it loads them. */
#ifndef XG_BPF_STATE_H
#define XG_BPF_STATE_H

#include <linux/bpf.h>
#include <linux/if_ether.h>
#include <linux/in.h>
#include <linux/ip.h>
#include <linux/ipv6.h>
#include <linux/udp.h>
#include <stdbool.h>
#include <stddef.h>

#include <bpf/bpf_endian.h>
#include <bpf/bpf_helpers.h>

#include "xg_maps.h"
#include "xg_vector.h"

/*
 * The verifier checks a global function once, rather than once for each pass of the loop that calls
 * it. In return the function must test its pointers for NULL.
 */
#define VERIFIED_ALONE __attribute__((noinline))

/*
 * Calls are dear, though: where the kernel guards returns against speculation, one costs tens of
 * nanoseconds. So a loop over items or records handles this many in each call of such a function.
 */
#define PASSES_PER_CALL 4

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))

/* The largest body of a request or response on this fabric's links, and of any other frame. */
const volatile __u32 body_limit = XG_MAX_BODY;
const volatile __u32 forwarded_body_limit = XG_MAX_BODY;

/* Whether xgather.ko is loaded. If not, the verifier removes the calls to it. */
const volatile bool use_module;

/* Whether the fabric is one of IPv6. The other family is then like any other traffic. */
const volatile bool ipv6;

/* Whether any port is tagged. */
const volatile bool vlans;

/* Some drivers send only from CPUs below their number of queues. 0 if any CPU will do. */
const volatile __u32 sending_cpus;

/* A bit for each UDP port that some job uses. */
__u8 udp_ports[65536 / 8];

/* Whether frames are only checked, and then left to the kernel. */
bool standing_aside;

#define DEFINE_MAP(name, kind, value_type, size) \
	struct {                                 \
		__uint(type, kind);              \
		__uint(max_entries, size);       \
		__type(key, __u32);              \
		__type(value, value_type);       \
	} name SEC(".maps")

/* A mappable array starts on a page boundary, so its elements don't straddle CPU cache lines. */
#define DEFINE_ALIGNED_ARRAY(name, value_type)     \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, 1);            \
		__type(key, __u32);                \
		__type(value, value_type);         \
	} name SEC(".maps")

DEFINE_MAP(counters, BPF_MAP_TYPE_PERCPU_ARRAY, struct xg_counters, XG_MAX_JOBS + 1);
DEFINE_MAP(port_counters, BPF_MAP_TYPE_PERCPU_ARRAY, struct xg_port_counters, XG_MAX_PORTS);
DEFINE_MAP(discards, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, 1);
DEFINE_MAP(heats, BPF_MAP_TYPE_ARRAY, struct xg_heat, XG_MAX_JOBS);
DEFINE_MAP(ports, BPF_MAP_TYPE_HASH, struct xg_port_config, XG_MAX_PORTS);
DEFINE_MAP(jobs, BPF_MAP_TYPE_HASH, struct xg_job_config, XG_MAX_JOBS);
DEFINE_MAP(members, BPF_MAP_TYPE_ARRAY, struct xg_member, 1);
DEFINE_ALIGNED_ARRAY(sets, struct xg_set);
DEFINE_ALIGNED_ARRAY(sketches, struct xg_sketch);
DEFINE_ALIGNED_ARRAY(lines, struct xg_line);
DEFINE_ALIGNED_ARRAY(entries, struct xg_entry);
DEFINE_MAP(requesters, BPF_MAP_TYPE_ARRAY, struct xg_requester, 1);

/* The size of a struct xg_page depends on the MTU. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct xg_page));
} pages SEC(".maps");

struct devmap {
	__uint(type, BPF_MAP_TYPE_DEVMAP);
	__uint(max_entries, XG_MAX_PORTS);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct bpf_devmap_val));
} tx_ports SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_CPUMAP);
	__uint(max_entries, 1);
	__uint(key_size, sizeof(__u32));
	__uint(value_size, sizeof(struct bpf_cpumap_val));
} senders SEC(".maps");

/* For each port and each fan-out, a devmap whose entries all name that port. */
struct {
	__uint(type, BPF_MAP_TYPE_ARRAY_OF_MAPS);
	__uint(max_entries, XG_MAX_PORTS *XG_FANOUTS);
	__type(key, __u32);
	__array(values, struct devmap);
} fanouts SEC(".maps");

XG_INLINE void *lookup(void *map, __u32 key)
{
	return bpf_map_lookup_elem(map, &key);
}

XG_INLINE void count_for(__u32 job, enum xg_counter counter, __u32 amount)
{
	struct xg_counters *row = lookup(&counters, job);

	if (row && counter < XG_COUNTER_COUNT)
		row->value[counter] += amount;
}

#endif
