/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the switch notes for operators and hosts. All of it costs once a frame, never once a row. */
#ifndef XG_BPF_OBSERVE_H
#define XG_BPF_OBSERVE_H

#include "forward.h"

#define UNSAMPLED_FLAGS (XG_FLAG_BYPASS | XG_FLAG_UNCACHED | XG_FLAG_STREAM)

/* Some of the job's counters on this CPU. What a frame adds to them also counts for its port. */
struct port_share {
	__u32 hits;
	__u32 misses;
	__u32 merged;
	__u32 emitted;
};

XG_INLINE struct port_share read_port_share(const struct work *work)
{
	const struct xg_counters *row = lookup(&counters, work->job.index);

	if (!row)
		return (struct port_share){};
	return (struct port_share){ row->value[XG_COUNT_CACHE_HITS],
				    row->value[XG_COUNT_CACHE_MISSES],
				    row->value[XG_COUNT_VECTORS_MERGED],
				    row->value[XG_COUNT_VECTORS_EMITTED] };
}

XG_INLINE void count_port_share(const struct work *work, struct port_share before)
{
	struct xg_port_counters *port = lookup(&port_counters, work->requester.back_port);
	struct port_share after = read_port_share(work);

	if (!port)
		return;
	port->cache_hits += after.hits - before.hits;
	port->cache_misses += after.misses - before.misses;
	port->vectors_merged += after.merged - before.merged;
	port->vectors_emitted += after.emitted - before.emitted;
}

/* Finds hot rows from one random item of each request. Races between CPUs only blur the result. */
VERIFIED_ALONE int sample_request(struct work *work)
{
	struct xg_heat *heat = work ? lookup(&heats, work->job.index) : NULL;
	struct xg_hot_row *place;
	const struct wanted_row *wanted;
	__u32 items, row, table;
	bool current;

	if (!heat || !is_request(work) || work->frame.xg.flags & UNSAMPLED_FLAGS)
		return 0;
	items = work->unpacked.item_count;
	if (!items)
		return 0;
	wanted = wanted_at(work, bpf_get_prandom_u32() % items);
	row = wanted->address;
	table = section_at(work, wanted->section)->table;
	place = &heat->rows[xg_mix(row) % XG_HOT_ROWS];
	if (heat->nonce != work->frame.xg.nonce)
		heat->nonce = work->frame.xg.nonce;
	current = place->run == (__u16)heat->nonce;
	if (current && place->row == row && place->table == table) {
		place->lead += items;
		place->requests += items;
	} else if (current && place->lead > items) {
		place->lead -= items;
		return 0;
	} else {
		*place = (struct xg_hot_row){ .requests = items,
					      .lead = items,
					      .row = row,
					      .table = table,
					      .run = heat->nonce };
	}
	place->proof = wanted->proof;
	return 0;
}

/* Tells the sender what this switch does for its requests. */
VERIFIED_ALONE int stamp_trace(struct xdp_md *ctx, struct work *work)
{
	const struct xg_member *source = work ? member_of(work, work->frame.xg.source) : NULL;
	enum xg_counter verdict;
	struct xg_trace *trace;

	if (!source)
		return XDP_ABORTED;
	trace = (struct xg_trace *)work->frame.body;
	verdict = load_fixed_body(ctx, work, sizeof(*trace));
	if (verdict != ACCEPTED)
		return refuse(work->job.index, verdict);
	trace->switches++;
	trace->caching += source->page_count && work->job.set_count;
	trace->merging += source->page_count && source->slot_count;
	count(work, XG_COUNT_FORWARDED);
	return forward_rewritten(ctx, work);
}

/* The kernel counts the egress program's drops as the driver's. The daemon subtracts these. */
XG_INLINE int note_discard(int verdict)
{
	__u32 *discarded = verdict == XDP_PASS ? NULL : lookup(&discards, 0);

	if (discarded)
		++*discarded;
	return verdict;
}

#endif
