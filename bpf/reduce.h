/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The reduction table: for each requester, entries indexed by slot.
 *
 * At the requester's own switch an entry waits for the total that its items state. Further away it
 * waits for the rows whose requests went by. A slot beyond the table has no entry, and its vectors
 * travel on as they are.
 */
#ifndef XG_BPF_REDUCE_H
#define XG_BPF_REDUCE_H

#include "adder.h"
#include "emit.h"

/* Generations wrap, so only this many before an entry's own count as older. */
#define OLDER_GENERATIONS 256

XG_INLINE struct xg_entry *entry_at(const struct work *work, __u32 slot)
{
	if (slot >= work->requester.slot_count)
		return NULL;
	return lookup(&entries, work->requester.first_entry + slot);
}

XG_INLINE struct xg_entry *lock_entry(struct work *work, __u32 slot)
{
	struct xg_entry *entry = entry_at(work, slot);

	return entry && take_lock(work, &entry->lock) ? entry : NULL;
}

/* The open entry that a record belongs in, locked, or NULL. */
XG_INLINE struct xg_entry *lock_entry_for(struct work *work, const struct xg_record *head)
{
	struct xg_entry *entry = head->fill ? NULL : lock_entry(work, head->slot);

	if (!entry || (entry->open && entry->nonce == work->frame.xg.nonce &&
		       entry->sum.head.generation == head->generation))
		return entry;
	drop_lock(&entry->lock);
	return NULL;
}

XG_INLINE void close_entry(struct work *work, struct xg_entry *entry)
{
	entry->open = false;
	work->counts.entries_opened--;
}

XG_INLINE void abandon_entry(struct work *work, struct xg_entry *entry)
{
	close_entry(work, entry);
	count(work, XG_COUNT_ENTRIES_ABANDONED);
}

/* Finds the item's entry, or starts it, and returns it locked. */
XG_INLINE struct xg_entry *open_entry(struct work *work, const struct xg_item *item)
{
	struct xg_entry *entry = lock_entry(work, item->slot);

	if (!entry)
		return NULL;
	if (entry->nonce == work->frame.xg.nonce) {
		__u16 behind = entry->sum.head.generation - work->unpacked.generation;

		if (!behind && entry->open)
			return entry;
		/* Ignore an old generation, and duplicates of a slot that has met its total. */
		if (behind ? behind <= OLDER_GENERATIONS : work->requester.local) {
			drop_lock(&entry->lock);
			return NULL;
		}
		if (entry->open)
			abandon_entry(work, entry);
	}
	entry->nonce = work->frame.xg.nonce;
	entry->waiting = work->requester.local ? item->total : 0;
	entry->open = true;
	entry->sum.head =
		(struct xg_record){ .slot = item->slot, .generation = work->unpacked.generation };
	work->counts.entries_opened++;
	return entry;
}

/* Unlocks the entry, having queued its sum if it waits for no more rows. */
XG_INLINE void release_entry(struct work *work, struct xg_requester *requester,
			     struct xg_entry *entry)
{
	if (entry->open && entry->waiting <= 0) {
		close_entry(work, entry);
		if (entry->sum.head.count)
			outbox_add_sum(work, requester, &entry->sum);
	}
	drop_lock(&entry->lock);
}

/* With the requester's lock held. */
XG_INLINE void count_open_entries(struct work *work, struct xg_requester *requester)
{
	requester->open_entries += work->counts.entries_opened;
	work->counts.entries_opened = 0;
}

/* Returns false if the vector doesn't go with those that the entry has. */
XG_INLINE bool merge_into_entry(struct work *work, struct xg_entry *entry,
				const struct xg_vector *vector)
{
	if (!entry->sum.head.count) {
		/* Only the requester's own switch knows how many rows a slot has. */
		start_sum(work, &entry->sum, vector,
			  work->requester.local && entry->waiting > vector->head.count);
	} else if (can_add(&entry->sum, &vector->head)) {
		work->counts.merges++;
		add_to_sum(work, &entry->sum, vector);
	} else {
		return false;
	}
	return true;
}

/* Adds a vector to its entry, or queues it. A NACK is queued, and is no longer awaited. */
VERIFIED_ALONE int take_vector_or_nack(struct work *work, struct xg_requester *requester,
				       const struct xg_vector *record)
{
	struct xg_entry *entry;

	if (!work || !requester || !record)
		return 0;
	entry = lock_entry_for(work, &record->head);
	if (record->head.kind == XG_RECORD_NACK) {
		outbox_add(work, requester, record);
	} else if (!entry || !merge_into_entry(work, entry, record)) {
		count(work, XG_COUNT_VECTORS_UNMERGED);
		outbox_add(work, requester, record);
	}
	if (!entry)
		return 0;
	entry->waiting -= record->head.count;
	release_entry(work, requester, entry);
	return 0;
}

/* Forgets a requester's run. Its entries need no wiping, since they have the old nonce. */
XG_INLINE void reset_requester(struct xg_requester *requester, __u64 nonce)
{
	requester->nonce = nonce;
	requester->open_entries = 0;
	requester->page_out = requester->page_in;
	requester->page_used = 0;
	requester->parked_items = 0;
	requester->parked_sections = 0;
	requester->parked_requests = 0;
	requester->congested = false;
	requester->resets++;
}

#endif
