/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A request on its way to the owner: hits are taken out, and the misses move up. */
#ifndef XG_BPF_REQUEST_H
#define XG_BPF_REQUEST_H

#include "response.h"

#define TOUCHES_PER_CALL 16

XG_INLINE void keep_miss(struct work *work, struct xg_item *item, __u64 proof, bool cached)
{
	int sightings = cached ? 0 : cache_sight(work, item->row, proof);

	if (item->fill) {
		cache_reserve(work, item->row, proof, sightings);
		item->fill += item->fill < XG_MAX_FILL;
	} else if (sightings >= XG_SIGHTINGS_TO_FILL &&
		   cache_reserve(work, item->row, proof, sightings)) {
		item->fill = 1;
	} else {
		work->slot_misses++;
		work->last_miss = work->items_kept;
		work->last_miss_sightings = sightings;
	}
	*item_at(work, work->items_kept++) = *item;
}

VERIFIED_ALONE int send_loose_hits(struct work *work, struct xg_requester *requester)
{
	if (!work || !requester || !work->loose_hits.vector.head.count)
		return 0;
	count(work, XG_COUNT_VECTORS_UNMERGED);
	outbox_add(work, requester, &work->loose_hits.vector);
	work->loose_hits.vector.head.count = 0;
	return 0;
}

/* The switch stands in for the owner, and like it sends one vector for the slot. */
VERIFIED_ALONE int serve_without_entry(struct work *work, struct xg_requester *requester,
				       const struct xg_item *item)
{
	struct xg_vector *hits;

	if (!work || !requester || !item)
		return 0;
	hits = &work->loose_hits.vector;
	address_row(work, item);
	if (item->fill) {
		outbox_add(work, requester, &work->row.vector);
	} else if (hits->head.count && can_add(&hits->head, &work->row.vector.head)) {
		add_vector(work, hits, &work->row.vector);
		hits->head.row = 0;
	} else {
		send_loose_hits(work, requester);
		xg_vector_copy(hits, &work->row.vector);
	}
	return 0;
}

XG_INLINE void take_item(struct work *work, struct xg_requester *requester, struct xg_item *item)
{
	struct xg_entry *entry = NULL;
	__u64 proof;
	int state;

	if (work->requester.local)
		item->fill = 0;
	/* A row that an earlier switch wants on its own joins no sum here. */
	if (!item->fill)
		entry = open_entry(work, requester, item);
	if (entry && !work->requester.local)
		entry->waiting++;

	proof = xg_row_proof(work->frame.get.key, item->row);
	state = cache_read(work, item->row, proof);
	if (state == XG_LINE_VALID && entry)
		deliver_row(work, requester, entry, item);
	else if (state == XG_LINE_VALID && outbox_has_room(work, requester))
		serve_without_entry(work, requester, item);
	else if (state != XG_LINE_PENDING || !park(work, requester, item))
		keep_miss(work, item, proof, state == XG_LINE_VALID);
}

/* A slot's only miss comes back on its own anyway, so it may fill a line for free. */
XG_INLINE void fill_from_lone_miss(struct work *work)
{
	struct xg_item *lone = item_at(work, work->last_miss);
	__u64 proof = xg_row_proof(work->frame.get.key, lone->row);

	lone->fill = cache_reserve(work, lone->row, proof, work->last_miss_sightings);
}

XG_INLINE void take_next_item(struct work *work, struct xg_requester *requester)
{
	struct xg_item item = *item_at(work, work->cursor++);

	take_item(work, requester, &item);
	if (work->cursor < work->items && item_at(work, work->cursor)->slot == item.slot)
		return;
	if (work->slot_misses == 1)
		fill_from_lone_miss(work);
	work->slot_misses = 0;
	if (work->loose_hits.vector.head.count)
		send_loose_hits(work, requester);
	release_entry(work, requester, item.slot, item.generation);
}

VERIFIED_ALONE int touch_some_rows(struct work *work, __u32 first)
{
	if (!work)
		return 0;
#pragma nounroll
	for (__u32 i = 0; i < TOUCHES_PER_CALL && first + i < work->items; i++)
		cache_touch(work, item_at(work, first + i)->row);
	return 0;
}

VERIFIED_ALONE int take_some_items(struct work *work, struct xg_requester *requester)
{
	if (!work || !requester)
		return 0;
#pragma nounroll
	for (int i = 0; i < PASSES_PER_CALL && work->cursor < work->items; i++)
		take_next_item(work, requester);
	return 0;
}

/* Returns whether the switch has answered it, so that the owner needn't see it. */
VERIFIED_ALONE int take_request(struct work *work, struct xg_requester *requester)
{
	if (!work || !requester)
		return false;
	count(work, XG_COUNT_REQUESTS);
	work->items_kept = 0;
	work->slot_misses = 0;
	if (work->items)
		begin_parking(work, requester);
	work->cursor = 0;
	for (__u32 i = 0; i < XG_MAX_ITEMS && i < work->items; i += PASSES_PER_CALL) {
		if (i % TOUCHES_PER_CALL == 0)
			touch_some_rows(work, i);
		take_some_items(work, requester);
	}
	count_for(work->job.index, XG_COUNT_CACHE_MISSES, work->items_kept);
	work->body_bytes = sizeof(struct xg_get) + work->items_kept * sizeof(struct xg_item);
	if (work->items_kept || work->frame.xg.flags & XG_FLAG_FENCE)
		return false;
	count(work, XG_COUNT_REQUESTS_SERVED);
	work->row.vector.head = xg_receipt(&work->frame.xg);
	take_receipt(work, requester, &work->row.vector);
	return true;
}

VERIFIED_ALONE int cancel_item(struct work *work, struct xg_requester *requester, __u32 index)
{
	const struct xg_item *item;
	struct xg_entry *entry;

	if (!work || !requester)
		return 0;
	item = item_at(work, index);
	entry = open_entry(work, requester, item);
	if (entry)
		close_entry(requester, entry);
	if (work->frame.xg.flags & XG_FLAG_EVICT &&
	    cache_demote(work, item->row, xg_row_proof(work->frame.get.key, item->row),
			 XG_LINE_VALID, XG_LINE_INVALID))
		count(work, XG_COUNT_CACHE_EVICTIONS);
	return 0;
}

/* A retry that bypasses the tables clears what the earlier attempts left in them. */
VERIFIED_ALONE int take_cancellation(struct work *work, struct xg_requester *requester)
{
	__u32 items = work ? work->items : 0;

	for (__u32 i = 0; i < XG_MAX_ITEMS && i < items; i++)
		cancel_item(work, requester, i);
	return 0;
}

#endif
