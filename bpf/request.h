/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A request on its way to the owner: the switch serves its hits, and sends on the misses. */
#ifndef XG_BPF_REQUEST_H
#define XG_BPF_REQUEST_H

#include "hits.h"
#include "response.h"

/* Leaves an item in the request, and decides whether its row should come back to fill a line. */
XG_INLINE void keep_miss(struct work *work, struct wanted_row *row, bool cached)
{
	int misses = cached ? 0 : cache_count_miss(work, row->address, row->proof);
	struct xg_item *item = &row->item;
	__u32 offset;

	if (item->fill) {
		cache_reserve(work, row->address, row->proof, misses);
		item->fill += item->fill < XG_MAX_FILL;
	} else if (misses >= XG_MISSES_TO_FILL) {
		item->fill = cache_reserve(work, row->address, row->proof, misses);
	}
	offset = pack_row(work, row);
	if (item->fill)
		return;
	work->request.slot_misses++;
	work->request.last_miss = work->cursor - 1;
	work->request.last_miss_at = offset;
	work->request.last_miss_count = misses;
}

XG_INLINE void send_loose_hits(struct work *work, struct xg_requester *requester)
{
	if (!work->request.loose_hits.head.count)
		return;
	count(work, XG_COUNT_VECTORS_UNMERGED);
	outbox_add_sum(work, requester, &work->request.loose_hits);
	work->request.loose_hits.head.count = 0;
}

/* With no entry, the slot's hits in this request are summed, as their owner would sum them. */
VERIFIED_ALONE int serve_without_entry(struct work *work, struct xg_requester *requester,
				       const struct wanted_row *row)
{
	struct xg_sum *hits;

	if (!work || !requester || !row)
		return 0;
	hits = &work->request.loose_hits;
	address_row(work, row);
	if (row->item.fill || (hits->head.count && !can_add(hits, &work->row.head))) {
		outbox_add(work, requester, &work->row);
	} else if (hits->head.count) {
		add_to_sum(work, hits, &work->row);
	} else {
		hits->head = work->row.head;
		start_sum(work, hits, &work->row, false);
	}
	return 0;
}

/* The first of a slot's items opens and locks its entry, and end_slot() releases it. */
XG_INLINE struct xg_entry *entry_of_item(struct work *work, const struct xg_item *item)
{
	struct xg_entry *entry = NULL;

	if (work->request.entry == ENTRY_UNTRIED) {
		entry = open_entry(work, item);
		work->request.entry = entry ? ENTRY_LOCKED : ENTRY_REFUSED;
	} else if (work->request.entry == ENTRY_LOCKED) {
		entry = entry_at(work, item->slot);
	}
	if (!entry || !entry->open)
		return NULL;
	entry->waiting += !work->requester.local;
	return entry;
}

XG_INLINE void take_item(struct work *work, struct xg_requester *requester, struct wanted_row *row)
{
	struct xg_entry *entry = NULL;
	struct line_read found;

	if (work->requester.local)
		row->item.fill = 0;
	/* A row that an earlier switch wants for its cache must reach it unsummed. */
	if (!row->item.fill)
		entry = entry_of_item(work, &row->item);
	found = cache_read(work, row->address, row->proof);
	if (found.line && entry) {
		if (add_line(work, entry, &found))
			return;
	} else if (found.line) {
		if (outbox_has_room(work, requester) && copy_line(work, &found)) {
			serve_without_entry(work, requester, row);
			return;
		}
	} else if (found.state == XG_LINE_PENDING && !(work->frame.xg.flags & XG_FLAG_CANCEL)) {
		/* A retry isn't parked: the fill that it would wait for is probably what was lost.
		 */
		if (park(work, requester, row))
			return;
	}
	keep_miss(work, row, found.line);
}

/* If a slot has one miss, the owner's sum is that row itself, so a fill costs no extra vector. */
XG_INLINE void fill_from_lone_miss(struct work *work)
{
	const struct wanted_row *lone = wanted_at(work, work->request.last_miss);

	if (cache_reserve(work, lone->address, lone->proof, work->request.last_miss_count))
		set_packed_fill(work, work->request.last_miss_at);
}

XG_INLINE void end_slot(struct work *work, struct xg_requester *requester, __u32 slot)
{
	struct xg_entry *entry = work->request.entry == ENTRY_LOCKED ? entry_at(work, slot) : NULL;

	if (entry) {
		if (work->deferred.count)
			add_deferred_lines(work, entry);
		release_entry(work, requester, entry);
	}
	if (work->request.slot_misses == 1)
		fill_from_lone_miss(work);
	send_loose_hits(work, requester);
	work->request.slot_misses = 0;
	work->request.entry = ENTRY_UNTRIED;
}

/* For the row just before the cursor. */
XG_INLINE bool ends_slot(struct work *work, const struct wanted_row *row)
{
	return work->cursor >= work->unpacked.item_count || row[1].item.slot != row->item.slot;
}

XG_INLINE void take_next_item(struct work *work, struct xg_requester *requester)
{
	struct wanted_row *row = wanted_at(work, work->cursor++);

	take_item(work, requester, row);
	if (ends_slot(work, row))
		end_slot(work, requester, row->item.slot);
}

VERIFIED_ALONE int take_some_items(struct work *work, struct xg_requester *requester)
{
	if (!work || !requester)
		return 0;
#pragma nounroll
	for (int i = 0; i < PASSES_PER_CALL && work->cursor < work->unpacked.item_count; i++)
		take_next_item(work, requester);
	return 0;
}

/* Returns whether the switch has answered it, so that the owner needn't see it. */
VERIFIED_ALONE int take_request(struct work *work, struct xg_requester *requester)
{
	if (!work || !requester)
		return false;
	count(work, XG_COUNT_REQUESTS);
	begin_packing(work);
	begin_parking(work, xg_ack(&work->frame.xg).sequence, work->frame.xg.bth.gso_frames);
	work->cursor = 0;
	for (__u32 i = 0; i < XG_MAX_ITEMS && i < work->unpacked.item_count; i += PASSES_PER_CALL) {
		if (i % PREFETCH_ROWS == 0)
			prefetch_items(work, i);
		take_some_items(work, requester);
	}
	count_for(work->job.index, XG_COUNT_CACHE_MISSES, work->packing.items);
	count_for(work->job.index, XG_COUNT_PENDING_HITS, work->parking.request.count);
	end_packing(work);
	if (work->parking.request.count)
		work->frame.xg.flags |= XG_FLAG_FENCE;
	if (work->packing.items || work->frame.xg.flags & XG_FLAG_FENCE)
		return false;
	count(work, XG_COUNT_REQUESTS_SERVED);
	work->row.head = xg_ack(&work->frame.xg);
	take_ack(work, requester, &work->row.head);
	return true;
}

VERIFIED_ALONE int note_some_items(struct work *work)
{
#pragma nounroll
	for (int i = 0; work && i < PASSES_PER_CALL && work->cursor < work->unpacked.item_count;
	     i++) {
		const struct wanted_row *row = wanted_at(work, work->cursor++);
		struct xg_entry *entry;

		if (!row->item.fill)
			entry_of_item(work, &row->item);
		if (!ends_slot(work, row))
			continue;
		entry = work->request.entry == ENTRY_LOCKED ? entry_at(work, row->item.slot) : NULL;
		if (entry)
			drop_lock(&entry->lock);
		work->request.entry = ENTRY_UNTRIED;
	}
	return 0;
}

/* An UNCACHED request only opens entries, and goes on as it came. */
VERIFIED_ALONE int take_uncached_request(struct work *work)
{
	if (!work)
		return 0;
	count(work, XG_COUNT_REQUESTS);
	count_for(work->job.index, XG_COUNT_CACHE_MISSES, work->unpacked.item_count);
	work->cursor = 0;
	for (__u32 i = 0; i < XG_MAX_ITEMS && i < work->unpacked.item_count; i += PASSES_PER_CALL)
		note_some_items(work);
	return 0;
}

VERIFIED_ALONE int cancel_item(struct work *work, __u32 index)
{
	const struct wanted_row *row;
	struct xg_entry *entry;

	if (!work)
		return 0;
	row = wanted_at(work, index);
	entry = open_entry(work, &row->item);
	if (entry) {
		close_entry(work, entry);
		drop_lock(&entry->lock);
	}
	if (work->frame.xg.flags & XG_FLAG_EVICT &&
	    cache_demote(work, row->address, row->proof, XG_LINE_VALID, XG_LINE_INVALID))
		count(work, XG_COUNT_CACHE_EVICTIONS);
	return 0;
}

/* A retry that bypasses the tables clears what the earlier attempts left in them. */
VERIFIED_ALONE int take_cancellation(struct work *work)
{
	__u32 items = work ? work->unpacked.item_count : 0;

	for (__u32 i = 0; i < XG_MAX_ITEMS && i < items; i++)
		cancel_item(work, i);
	return 0;
}

#endif
