/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The switch's maps and its per-CPU workspace. The daemon sizes the maps before it loads them. */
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
 * But a return costs as much as adding a row where the kernel guards against speculation. So loops
 * over items and records are inlined, this many passes to a function that is verified alone.
 */
#define PASSES_PER_CALL 4

#define TOUCHED_ROWS 32 /* at a time; see touch.h */

#define READ_ONCE(x) (*(const volatile typeof(x) *)&(x))

/* The largest body on this fabric's links. */
const volatile __u32 body_limit = XG_MAX_BODY;

/* Whether xgather.ko is loaded. If not, the verifier removes the calls to it. */
const volatile bool use_module;

/* Whether the fabric is one of IPv6. The other family is then like any other traffic. */
const volatile bool ipv6;

/* Whether any port is tagged. */
const volatile bool vlans;

/* A bit for each UDP port that some job uses. */
__u8 udp_ports[65536 / 8];

/* Padded so that all but the Ethernet header is aligned. */
struct frame {
	union {
		struct {
			__u8 pad[26];
			struct ethhdr eth;
			struct iphdr ip;
		};
		struct {
			__u8 pad6[6];
			struct ethhdr eth6;
			struct ipv6hdr ip6;
		};
	};
	struct udphdr udp;
	struct xg_header xg;
	union {
		__u8 body[XG_MAX_BODY + sizeof(struct xg_vector)];
		struct {
			struct xg_get get;
			struct xg_item items[XG_MAX_ITEMS];
		};
	};
};

#define HEADER_BYTES_FROM(start) (offsetof(struct frame, body) - offsetof(struct frame, start))
#define HEADER_BYTES (ipv6 ? HEADER_BYTES_FROM(eth6) : HEADER_BYTES_FROM(eth))

XG_INLINE void *start_of(struct frame *frame)
{
	return ipv6 ? &frame->eth6 : &frame->eth;
}

/* What this CPU has queued for a port; see bulk.h. */
struct bulk {
	__u16 frames; /* since its last carrier reached the port */
	__u8 serial;  /* of the latest broadcast */
	__u8 copies_left;
};

/* The frame in hand. It is worked on in a copy, which needs no bounds check at every access. */
struct work {
	struct frame frame;
	struct xg_line row;	  /* on its way out of the cache */
	struct xg_line spilled;	  /* a sum's first vector, on its way into the accumulator */
	struct xg_sum loose_hits; /* of the slot in hand, if it has no entry */
	struct xg_job_config job;
	struct xg_member requester;
	__u32 requester_member;
	__u32 body_bytes;
	__u32 cursor; /* the next item, or the offset of the next record */
	__u32 items;
	__u32 items_kept;
	/* Counted here, and added to the counters once a frame. */
	__u32 hits;
	__u32 merges;
	/* The misses among the items of the slot in hand. */
	__u32 slot_misses;
	__u32 last_miss;
	__u32 last_miss_sightings;
	__u32 touched[TOUCHED_ROWS];
	__u32 touched_rows;
	__u32 touched_words; /* of each */
	__u32 absent[TOUCHED_ROWS];
	__u32 lines_found;
	__u16 next_macs[6];
	__u16 out_port;
	bool routed;

	struct bulk bulks[XG_MAX_PORTS]; /* these outlast the frame */
};

#define DEFINE_MAP(name, kind, value_type, size) \
	struct {                                 \
		__uint(type, kind);              \
		__uint(max_entries, size);       \
		__type(key, __u32);              \
		__type(value, value_type);       \
	} name SEC(".maps")

/* Only an array that can be mapped starts on a page, so that its elements don't straddle CPU lines.
 */
#define DEFINE_ALIGNED_ARRAY(name, value_type)     \
	struct {                                   \
		__uint(type, BPF_MAP_TYPE_ARRAY);  \
		__uint(map_flags, BPF_F_MMAPABLE); \
		__uint(max_entries, 1);            \
		__type(key, __u32);                \
		__type(value, value_type);         \
	} name SEC(".maps")

DEFINE_MAP(workspace, BPF_MAP_TYPE_PERCPU_ARRAY, struct work, 1);
DEFINE_MAP(counters, BPF_MAP_TYPE_PERCPU_ARRAY, struct xg_counters, XG_MAX_JOBS + 1);
DEFINE_MAP(port_counters, BPF_MAP_TYPE_PERCPU_ARRAY, struct xg_port_counters, XG_MAX_PORTS);
DEFINE_MAP(discards, BPF_MAP_TYPE_PERCPU_ARRAY, __u32, 1);
DEFINE_MAP(heats, BPF_MAP_TYPE_ARRAY, struct xg_heat, XG_MAX_JOBS);
DEFINE_MAP(ports, BPF_MAP_TYPE_HASH, struct xg_port_config, XG_MAX_PORTS);
DEFINE_MAP(jobs, BPF_MAP_TYPE_HASH, struct xg_job_config, XG_MAX_JOBS);
DEFINE_MAP(members, BPF_MAP_TYPE_ARRAY, struct xg_member, 1);
DEFINE_ALIGNED_ARRAY(sets, struct xg_set);
DEFINE_ALIGNED_ARRAY(sketches, struct xg_sketch);
DEFINE_MAP(lines, BPF_MAP_TYPE_ARRAY, struct xg_line, 1);
DEFINE_MAP(entries, BPF_MAP_TYPE_ARRAY, struct xg_entry, 1);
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

XG_INLINE void count(const struct work *work, enum xg_counter counter)
{
	count_for(work->job.index, counter, 1);
}

/* Clang would otherwise test one register and index with another, which the verifier refuses. */
XG_INLINE __u64 at_most(__u64 value, const __u64 limit)
{
	__asm__ volatile("if %0 <= %1 goto +1; %0 = %1" : "+r"(value) : "r"(limit));
	return value;
}

XG_INLINE struct xg_item *item_at(struct work *work, __u32 index)
{
	return &work->frame.items[at_most(index, XG_MAX_ITEMS - 1)];
}

XG_INLINE const struct xg_run *run_at(const struct work *work, __u32 offset)
{
	return (const struct xg_run *)&work->frame.body[at_most(offset, XG_MAX_BODY)];
}

XG_INLINE struct xg_vector *record_at(struct work *work, __u32 offset)
{
	return (struct xg_vector *)&work->frame.body[at_most(offset, XG_MAX_BODY)];
}

#endif
