/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Hits on pending lines. XDP can't wait for the fill, so such an item is parked, and its request
 * goes on without it. An owner answers in order, so the fill is back before this request's ack,
 * which then serves the item.
 */
#ifndef XG_BPF_PARK_H
#define XG_BPF_PARK_H

#include "cache.h"
#include "reduce.h"

XG_INLINE __u32 sequence_of(const struct work *work)
{
	return bpf_ntohl(work->frame.xg.bth.psn) & XG_SEQUENCE_MASK;
}

XG_INLINE struct xg_parked_request *parked_request(struct xg_requester *requester, __u32 sequence)
{
	return &requester->requests[xg_at_most(sequence % XG_PARKED_REQUESTS,
					       XG_PARKED_REQUESTS - 1)];
}

XG_INLINE void unpark_request(struct xg_requester *requester, struct xg_parked_request *request)
{
	if (request->count && !--requester->parked_requests)
		requester->parked_items = 0;
	request->count = 0;
}

/* An earlier request in the same place must have lost its ack, so its items are dropped. */
XG_INLINE void begin_parking(const struct work *work, struct xg_requester *requester)
{
	struct xg_parked_request *request = parked_request(requester, sequence_of(work));

	unpark_request(requester, request);
	request->key = work->frame.get.key;
	request->sequence = sequence_of(work);
	request->first = requester->parked_items;
}

XG_INLINE bool park(struct work *work, struct xg_requester *requester, const struct xg_item *item)
{
	struct xg_parked_request *request = parked_request(requester, sequence_of(work));
	__u32 index = requester->parked_items;

	/* A retry isn't parked: the fill that it would wait for is probably what was lost. */
	if (index >= XG_PARKED_ITEMS || work->frame.xg.flags & XG_FLAG_CANCEL)
		return false;
	requester->parked[xg_at_most(index, XG_PARKED_ITEMS - 1)] = *item;
	requester->parked_items++;
	if (!request->count++)
		requester->parked_requests++;
	work->frame.xg.flags |= XG_FLAG_FENCE;
	count(work, XG_COUNT_PENDING_HITS);
	return true;
}

/* Addresses work->row to the item's slot, and counts it as a hit unless it is a NACK. */
XG_INLINE void address_row(struct work *work, const struct xg_item *item)
{
	struct xg_record *head = &work->row.vector.head;

	head->slot = item->slot;
	head->fill = item->fill;
	head->generation = item->generation;
	work->counts.hits += head->kind != XG_RECORD_NACK;
}

VERIFIED_ALONE int serve_parked_item(struct work *work, struct xg_requester *requester, __u64 key,
				     __u32 index)
{
	const struct xg_item *item;
	struct line_read found = {};
	struct xg_entry *entry;
	__u64 proof;

	if (!work || !requester)
		return 0;
	item = &requester->parked[index % XG_PARKED_ITEMS];
	proof = xg_row_proof(key, item->row);
	entry = item->fill ? NULL : find_entry(work, item->slot, item->generation);
	if (entry || outbox_has_room(work, requester))
		found = cache_read(work, item->row, proof);
	if (!copy_line(work, &found)) {
		count(work, XG_COUNT_NACKS);
		cache_demote(work, item->row, proof, XG_LINE_PENDING, XG_LINE_OVERDUE);
		work->row.vector.head = (struct xg_record){
			.proof = proof, .row = item->row, .count = 1, .kind = XG_RECORD_NACK
		};
	}
	address_row(work, item);
	take_vector_or_nack(work, requester, entry, &work->row.vector);
	release_entry(work, requester, item->slot, item->generation);
	return 0;
}

VERIFIED_ALONE int serve_parked(struct work *work, struct xg_requester *requester, __u32 sequence)
{
	struct xg_parked_request *request;

	if (!requester)
		return 0;
	request = parked_request(requester, sequence);
	if (request->sequence != sequence)
		return 0;
	for (__u32 i = 0; i < XG_MAX_ITEMS && i < request->count; i++)
		serve_parked_item(work, requester, request->key, request->first + i);
	unpark_request(requester, request);
	return 0;
}

#endif
