/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The layout of the switch's maps, shared by the BPF program and the daemon. */
#ifndef XG_MAPS_H
#define XG_MAPS_H

#include "xg_wire.h"

/* An upgrade detects a changed layout by itself. Raise this when only a field's meaning changes. */
#define XG_TABLES_VERSION 1

#define XG_MAX_PORTS 256
#define XG_MAX_JOBS 64
#define XG_NO_PORT 0xffff

#define XG_CACHE_WAYS 4
#define XG_SKETCH_CELLS 16 /* for each set */

/* A job's lines are stored way by way. `set` counts from the first set of the first job. */
XG_INLINE __u32 xg_line_index(__u32 first_set, __u32 set_count, __u32 set, __u32 way)
{
	return set + first_set * (XG_CACHE_WAYS - 1) + way * set_count;
}

/* Each port has a devmap for 1, 2, 4 ... copies of a carrier. */
#define XG_FANOUTS 7
#define XG_MAX_COPIES (1 << (XG_FANOUTS - 1))

#define XG_PARKED_ITEMS 8192 /* for each requester */
#define XG_PARKED_SECTIONS 1024
#define XG_PARKED_REQUESTS XG_OPEN_REQUESTS

/* One row of the counters map for each job, and a last one for frames of no job. */
#define XG_COUNTERS(X)                                                          \
	X(PASSED, passed, "frames left to the kernel")                          \
	X(FORWARDED, forwarded, "frames sent on untouched")                     \
	X(MOVED, moved, "frames handed to a CPU that can send")                 \
	X(REQUESTS, requests, "request frames worked on")                       \
	X(REQUESTS_SERVED, requests_served, "requests that went no further")    \
	X(RESPONSES, responses, "response frames worked on")                    \
	X(CACHE_HITS, cache_hits, "rows served from the cache")                 \
	X(PENDING_HITS, pending_hits, "rows that waited for a pending line")    \
	X(CACHE_MISSES, cache_misses, "rows sent on towards their owner")       \
	X(CACHE_FILLS, cache_fills, "lines made valid")                         \
	X(CACHE_EVICTIONS, cache_evictions, "lines given up")                   \
	X(FILLS_REFUSED, fills_refused, "lone rows that no line awaited")       \
	X(ASKED_AGAIN, asked_again, "parked rows whose fill was late")          \
	X(NACKS, nacks, "rows that waited in vain")                             \
	X(VECTORS_MERGED, vectors_merged, "vectors added to another")           \
	X(VECTORS_UNMERGED, vectors_unmerged, "vectors with no entry")          \
	X(ARRIVALS_MERGED, arrivals_merged, "barrier arrivals added to others") \
	X(ENTRIES_ABANDONED, entries_abandoned, "sums given up for a retry")    \
	X(CARRIERS, carriers, "frames made to carry results")                   \
	X(FRAMES_EMITTED, frames_emitted, "carriers that left filled")          \
	X(VECTORS_EMITTED, vectors_emitted, "vectors queued for carriers")      \
	X(BUSY_ACKS, busy_acks, "acks that asked a host to shed work")          \
	X(MODULE_ADDS, module_adds, "vectors added by the kernel module")       \
	X(SIMD_ADDS, simd_adds, "those of them for which it had the FPU")       \
	X(FPU_SECTIONS, fpu_sections, "times that it claimed the FPU")          \
	X(DROP_MALFORMED, drop_malformed, "bad lengths, opcode or body")        \
	X(DROP_VERSION, drop_version, "another wire version")                   \
	X(DROP_CHECKSUM, drop_checksum, "bad IP or xgather checksum")           \
	X(DROP_FRAGMENT, drop_fragment, "IP fragments")                         \
	X(DROP_IP_OPTIONS, drop_ip_options, "IP options or extension headers")  \
	X(DROP_TAGGED, drop_tagged, "not tagged as the port is")                \
	X(DROP_JOB, drop_job, "a key of no job on that UDP port")               \
	X(DROP_SOURCE, drop_source, "a rank or address foreign to the port")    \
	X(DROP_DESTINATION, drop_destination, "a destination outside the job")  \
	X(DROP_BUSY, drop_busy, "another CPU kept a lock")                      \
	X(DROP_OUTBOX, drop_outbox, "records with no room to wait")             \
	X(DROP_REDIRECT, drop_redirect, "frames that could not be resized or sent")

#define XG_COUNTER_ID(id, name, help) XG_COUNT_##id,
enum xg_counter {
	XG_COUNTERS(XG_COUNTER_ID) XG_COUNTER_COUNT
};

struct xg_counters {
	__u64 value[XG_COUNTER_COUNT];
};

/* The last four repeat the job's counters, but only for the requesters behind this port. */
#define XG_PORT_COUNTERS(X)                                         \
	X(rx_frames, "xgather frames received")                     \
	X(rx_bytes, "bytes of xgather frames received")             \
	X(tx_frames, "xgather frames handed to the driver")         \
	X(tx_bytes, "bytes of xgather frames handed to the driver") \
	X(tx_dropped, "frames that the driver did not take")        \
	X(cache_hits, "rows served from the cache")                 \
	X(cache_misses, "rows sent on towards their owner")         \
	X(vectors_merged, "vectors added to another")               \
	X(vectors_emitted, "vectors queued for carriers")

#define XG_PORT_COUNTER_FIELD(name, help) __u64 name;
struct xg_port_counters {
	XG_PORT_COUNTERS(XG_PORT_COUNTER_FIELD)
};

#define XG_HOT_ROWS 512

/* Rows that hash to one place hold a majority vote for it, so the most requested one keeps it. */
struct xg_hot_row {
	__u64 requests; /* estimated, since it took the place */
	__u64 lead;	/* over the other rows' requests */
	__u64 proof;
	__u32 row;
	__u16 table;
	__u16 run;
};

/* One for each job. */
struct xg_heat {
	__u64 nonce; /* of its latest request */
	struct xg_hot_row rows[XG_HOT_ROWS];
};

/* Keyed by interface index. */
struct xg_port_config {
	__u16 index;
	__u8 mac[6];
	__u16 vlan; /* 0 for no tag */
};

/* Keyed by the P_Key, as frames have it. */
struct xg_job_config {
	__u32 index;
	__u32 first_member;
	__u32 rank_count;
	__u32 first_set;
	__u32 set_count; /* 0 turns the cache off */
	__u32 ways;	 /* below XG_CACHE_WAYS only in a cache of one set */
	__u32 channels;
	__u32 udp_port; /* the first */
	__u32 udp_port_count;
};

/* One rank of one job. Its channels have consecutive UDP ports, requesters, entries and pages. */
struct xg_member {
	__u64 entry_ports[XG_MAX_PORTS / 64]; /* where its frames may arrive */
	union {
		__be32 address;
		__be32 address6[4];
	};
	__u32 out_ifindex; /* of the device by which the kernel would route to it */
	__u16 out_port;
	__u16 back_port;
	__u32 requester; /* index into the requesters map, when page_count is set */
	__u32 first_entry;
	__u32 slot_count; /* of each channel, as is page_count */
	__u32 first_page;
	__u32 page_count; /* a power of two; 0 if its frames are only forwarded */
	__u16 udp_port;
	__u8 local; /* all of its requests come through this switch first */
	__u8 back_known;
	__u16 back_macs[6]; /* learnt from its requests, where the box routes */
};

enum xg_line_state {
	XG_LINE_INVALID,
	XG_LINE_PENDING,
	XG_LINE_OVERDUE, /* pending, but its fill is probably lost, so no item waits for it */
	XG_LINE_VALID,
};

/* CPUs update ways without a lock, so a way is only a hint. Readers check the line's own head. */
struct xg_way {
	__u64 proof; /* at epoch 0, as the switch computes it */
	__u32 row;
	__u16 run; /* the low bits of its nonce */
	__u8 state;
	__u8 credit;
};

struct xg_set {
	struct xg_way ways[XG_CACHE_WAYS];
};

/* Recent misses of the rows that a set doesn't hold: a 12-bit fingerprint and a count. */
struct xg_sketch {
	__u16 cells[XG_SKETCH_CELLS];
};

struct xg_line {
	__u32 sequence; /* odd while it is being written */
	__u32 row;
	struct xg_vector vector; /* with the proof that its owner sent */
} __attribute__((aligned(32)));	 /* so that it spans no more than five of the CPU's lines */

/* A sum of floats, held in integers. bpf/accumulator.h explains it. */
struct xg_accumulator {
	__s64 values[XG_VECTOR_LANES];
	__u8 scales[XG_VECTOR_LANES];
	/* A bit for each lane that has met one. */
	__u64 positive_infinities;
	__u64 negative_infinities;
};

/* A sum in progress: a vector as it will leave, unless it is in the accumulator. */
struct xg_sum {
	__u8 in_accumulator;
	__u8 widened; /* from bfloat16, which it will leave as */
	union {
		struct xg_vector vector;
		struct {
			struct xg_record head;
			struct xg_accumulator accumulator;
		};
	};
};

_Static_assert(__builtin_offsetof(struct xg_sum, vector) + sizeof(struct xg_vector) <=
		       __builtin_offsetof(struct xg_sum, accumulator.scales),
	       "a vector leaves the scales alone");

struct xg_lock {
	__u32 held;
};

/* One slot's sum. In TRACI's terms, the rows that have arrived, A, are sum.head.count. */
struct xg_entry {
	__u64 nonce;
	struct xg_lock lock; /* taken before the requester's */
	__s16 waiting;	     /* rows still to come: TRACI's W */
	__u16 open;
	struct xg_sum sum;
} __attribute__((aligned(64)));

struct xg_barrier_entry {
	__u64 nonce;
	struct xg_arrival sum;
};

/* The items of one request that wait for pending lines. */
struct xg_parked_request {
	__u32 sequence;
	__u16 generation;
	__u16 first;
	__u16 count;
	__u8 gso_frames;
	__u32 resets; /* of the requester; the items of an earlier run don't count */
};

struct xg_parked_item {
	__u64 bits : 52; /* as on the wire */
	__u64 section : 12;
};

/* The lock covers the other fields, and also the requester's pages. */
struct xg_requester {
	struct xg_lock lock;
	__s32 open_entries; /* briefly negative if one CPU closes what another has just opened */
	__u64 nonce;
	__u32 page_out;	    /* the next page to leave */
	__u32 page_booked;  /* the first for which no carrier has been made */
	__u32 page_in;	    /* the page being filled */
	__u32 page_used;    /* bytes of it */
	__u32 parked_items; /* back to 0 whenever no request is parked */
	__u32 parked_sections;
	__u32 parked_requests;
	__u32 resets;
	__u8 congested; /* a frame with a CE mark has ended here, and no carrier has passed it on */
	struct xg_barrier_entry barrier;
	struct xg_parked_request requests[XG_PARKED_REQUESTS];
	struct xg_section sections[XG_PARKED_SECTIONS];
	struct xg_parked_item parked[XG_PARKED_ITEMS];
};

/* The frame that xg_wipe() is run on. */
struct xg_wipe {
	__u32 member;
	__u32 channel;
};

/* The body of a response that waits for a carrier. */
struct xg_page {
	__u32 bytes;
	__u8 body[];
};

/* Vectors are copied in whole blocks, so a page has slack after its body. */
XG_INLINE __u32 xg_page_size(__u32 body_limit)
{
	return sizeof(struct xg_page) + body_limit + sizeof(struct xg_vector);
}

#endif
