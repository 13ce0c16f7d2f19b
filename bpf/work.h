/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Each CPU's workspace: a copy of the frame in hand, and what each step knows about it. */
#ifndef XG_BPF_WORK_H
#define XG_BPF_WORK_H

#include "state.h"
#include "xg_kfunc.h"

#define PREFETCH_ROWS 32 /* at a time */
#define UNPACKED_AT_ONCE 32

/* The padding aligns every header after the Ethernet one. */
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
		struct xg_get get;
	};
};

#define HEADER_BYTES_FROM(start) (offsetof(struct frame, body) - offsetof(struct frame, start))
#define HEADER_BYTES (ipv6 ? HEADER_BYTES_FROM(eth6) : HEADER_BYTES_FROM(eth))

XG_INLINE void *start_of(struct frame *frame)
{
	return ipv6 ? &frame->eth6 : &frame->eth;
}

/* forward.h: where the frame goes next. */
struct next_hop {
	__u16 macs[6];
	__u16 port;
	bool routed; /* not bridged, so it needs those MAC addresses */
};

/* An item of the request in hand. */
struct wanted_row {
	__u64 proof;
	struct xg_item item;
	__u32 address;
	__u32 section;
};

/* sections.h: the request in hand. */
struct unpacked {
	__u32 section_count;
	__u32 item_count;
	__u32 items_left; /* in the section being read */
	__u16 generation;
	__u8 words; /* the largest of the sections' hints */
	struct xg_section sections[XG_MAX_SECTIONS];
	struct wanted_row rows[XG_MAX_ITEMS + UNPACKED_AT_ONCE];
};

/* sections.h: the request for the owner, which is written over the frame's body. */
struct packing {
	__u32 items;
	__u32 section; /* the index of the one being written */
	__u32 section_at;
	__u32 end;
};

/* forward.h: one channel of the rank that asks. */
struct requester_config {
	__u32 member;
	__u32 index; /* in the requesters map */
	__u32 first_entry;
	__u32 slot_count;
	__u32 first_page;
	__u32 page_count;
	__u16 back_port;
	bool local;
};

/* request.h: progress through the items of the slot in hand. */
struct request_progress {
	enum {
		ENTRY_UNTRIED,
		ENTRY_LOCKED,
		ENTRY_REFUSED
	} entry;
	__u32 slot_misses;	  /* rows left for the owner to add up */
	__u32 last_miss;	  /* the index of the latest such item */
	__u32 last_miss_at;	  /* and where it was packed */
	__u32 last_miss_count;	  /* how often its row has missed lately */
	struct xg_sum loose_hits; /* the sum of its hits, if it has no entry */
};

/* hits.h: lines that are about to be added to the slot's entry. */
struct deferred_lines {
	__u32 count;
	__u32 indexes[XG_TERMS_AT_ONCE];
	__u32 sequences[XG_TERMS_AT_ONCE];
};

/* park.h: the requester's room that this frame has reserved, and how much of it is used. */
struct parking {
	struct xg_parked_request request;
	bool reserved;
	__u32 item_end;
	__u32 next_section;
	__u32 section_end;
	__u32 latest_section; /* the frame's own index of it */
};

/* load.h: the time that this CPU has lately spent on frames. */
struct load {
	__u64 since;
	__u64 spent;
	__u32 frames;
	bool busy;
};

/* prefetch.h: rows whose sets and lines are about to be needed. */
struct prefetch {
	__u32 rows[PREFETCH_ROWS]; /* which become the indexes of the lines found */
	__u32 absent_sets[PREFETCH_ROWS];
	__u32 rows_noted; /* of a response */
	__u32 lines_found;
	__u32 words; /* of each row */
};

/* switch.bpf.c: the most frequent events, which it adds to the counters once a frame. */
struct frame_counts {
	__u32 hits;
	__u32 merges;
	__s32 entries_opened; /* less those closed; for the requester's open_entries */
	bool lock_failed;
};

/* bulk.h: what this CPU has queued for one port. */
struct bulk {
	__u16 frames; /* since its last carrier reached the port */
	__u8 serial;  /* of the latest broadcast */
	__u8 copies_left;
};

struct work {
	/* parse.h fills these. A copy of the frame needs no bounds check at every access. */
	struct frame frame;
	__u32 body_bytes;
	__u32 cursor; /* the next item or byte, for whichever loop is reading the body */

	/* Set as the frame is admitted, and only read after that. */
	struct xg_job_config job;
	__u32 channel;
	struct requester_config requester;

	struct next_hop hop;
	struct packing packing;
	struct request_progress request;
	struct deferred_lines deferred;
	struct parking parking;
	struct prefetch prefetch;
	struct frame_counts counts;
	struct xg_vector row; /* cache.h: a row on its way out, or a record that the switch makes */
	struct xg_vector
		spilled; /* adder.h: a sum's first vector, on its way into the accumulator */

	struct xg_vector finished;		    /* adder.h: a sum on its way out */
	struct xg_vector widened[XG_TERMS_AT_ONCE]; /* adder.h: vectors of bfloat16, as floats */
	struct unpacked unpacked;

	/* Only these outlast the frame. */
	struct load load;
	struct bulk bulks[XG_MAX_PORTS];
};

/* parse.h: room for the longest frame, with two tags. */
struct bounce {
	__u8 bytes[ETH_HLEN + 8 + XG_MAX_FRAME];
};

DEFINE_MAP(bounces, BPF_MAP_TYPE_PERCPU_ARRAY, struct bounce, 1);
DEFINE_MAP(workspace, BPF_MAP_TYPE_PERCPU_ARRAY, struct work, 1);

XG_INLINE void count(const struct work *work, enum xg_counter counter)
{
	count_for(work->job.index, counter, 1);
}

XG_INLINE struct wanted_row *wanted_at(struct work *work, __u32 index)
{
	return &work->unpacked.rows[xg_at_most(index, XG_MAX_ITEMS)];
}

XG_INLINE struct xg_section *section_at(struct work *work, __u32 index)
{
	return &work->unpacked.sections[xg_at_most(index, XG_MAX_SECTIONS - 1)];
}

XG_INLINE void *body_at(struct work *work, __u32 offset)
{
	return &work->frame.body[xg_at_most(offset, XG_MAX_BODY)];
}

/* Where a record with so many words has its row's address, if it has one. */
XG_INLINE __u32 *address_after(const struct xg_vector *record, __u64 words)
{
	return xg_record_lanes(&record->head) + 2 * xg_at_most(words, XG_VECTOR_WORDS);
}

XG_INLINE __u32 *address_in(const struct xg_vector *record)
{
	return address_after(record, record->head.words);
}

XG_INLINE struct xg_vector *record_at(struct work *work, __u32 offset)
{
	return body_at(work, offset);
}

#endif
