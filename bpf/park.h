/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Hits on pending lines. XDP can't wait for the fill, so such an item is parked, and its request
 * goes on without it. That request's ack serves the item, since the fill is nearly always ahead of
 * it. But they are two flows, so it may not be: then the ack goes back to the owner, as a request
 * for the items that are left.
 */
#ifndef XG_BPF_PARK_H
#define XG_BPF_PARK_H

#include "cache.h"
#include "reduce.h"
#include "sections.h"

XG_INLINE struct xg_parked_request *parked_request(struct xg_requester *requester, __u32 sequence)
{
	return &requester->requests[xg_at_most(sequence % XG_PARKED_REQUESTS,
					       XG_PARKED_REQUESTS - 1)];
}

XG_INLINE bool has_items(const struct xg_requester *requester,
			 const struct xg_parked_request *request)
{
	return request->count && request->resets == requester->resets;
}

XG_INLINE void forget_parked(struct xg_requester *requester, struct xg_parked_request *request)
{
	if (has_items(requester, request) && !--requester->parked_requests)
		requester->parked_items = requester->parked_sections = 0;
	request->count = 0;
}

/* For the items in work->unpacked. */
XG_INLINE void begin_parking(struct work *work, __u32 sequence, __u8 gso_frames)
{
	work->parking = (struct parking){
		.request = { sequence, work->unpacked.generation, .gso_frames = gso_frames },
		.latest_section = NO_SECTION,
	};
}

/* Takes room for all of the frame's items, so that other CPUs' don't come between them. */
XG_INLINE void reserve_room(struct work *work, struct xg_requester *requester)
{
	struct parking *parking = &work->parking;

	if (!lock_requester(work, requester))
		return;
	parking->reserved = true;
	parking->request.resets = requester->resets;
	parking->request.first = requester->parked_items;
	parking->next_section = requester->parked_sections;
	parking->item_end = requester->parked_items =
		xg_at_most(requester->parked_items + work->unpacked.item_count, XG_PARKED_ITEMS);
	parking->section_end = requester->parked_sections = xg_at_most(
		requester->parked_sections + work->unpacked.section_count, XG_PARKED_SECTIONS);
	requester->parked_requests++;
	drop_lock(&requester->lock);
}

VERIFIED_ALONE int park(struct work *work, struct xg_requester *requester,
			const struct wanted_row *row)
{
	struct parking *parking;
	__u32 place;

	if (!work || !requester || !row)
		return false;
	parking = &work->parking;
	if (!parking->reserved)
		reserve_room(work, requester);
	place = parking->request.first + parking->request.count;
	if (place >= parking->item_end)
		return false;
	if (parking->latest_section != row->section) {
		if (parking->next_section >= parking->section_end)
			return false;
		requester->sections[parking->next_section++ % XG_PARKED_SECTIONS] =
			*section_at(work, row->section);
		parking->latest_section = row->section;
	}
	requester->parked[xg_at_most(place, XG_PARKED_ITEMS - 1)] =
		(struct xg_parked_item){ pack_item(&row->item), parking->next_section - 1 };
	parking->request.count++;
	return true;
}

/* With the requester's lock held. An earlier request in the same place must have lost its ack. */
XG_INLINE void end_parking(struct work *work, struct xg_requester *requester)
{
	const struct parking *parking = &work->parking;
	struct xg_parked_request *request = parked_request(requester, parking->request.sequence);

	if (!parking->reserved || parking->request.resets != requester->resets)
		return;
	if (requester->parked_items == parking->item_end &&
	    parking->item_end > parking->request.first)
		requester->parked_items = parking->request.first + parking->request.count;
	if (requester->parked_sections == parking->section_end && parking->request.count)
		requester->parked_sections = parking->next_section;
	forget_parked(requester, request);
	*request = parking->request;
	if (!request->count && !--requester->parked_requests)
		requester->parked_items = requester->parked_sections = 0;
}

VERIFIED_ALONE int unpark_some_items(struct work *work, const struct xg_requester *requester,
				     __u32 first)
{
	struct unpacked *request;

	if (!work || !requester)
		return 0;
	request = &work->unpacked;
#pragma nounroll
	for (int i = 0; i < PASSES_PER_CALL && request->items_left; i++, request->items_left--) {
		struct xg_parked_item parked =
			requester->parked[(first + request->item_count) % XG_PARKED_ITEMS];
		const struct xg_section *section =
			&requester->sections[parked.section % XG_PARKED_SECTIONS];
		struct xg_item item = xg_item_unpack(parked.bits, XG_MAX_ITEM_BYTES);
		__u32 address = xg_item_address(section, item.index);

		if (work->parking.latest_section != parked.section)
			*section_at(work, request->section_count++) = *section;
		work->parking.latest_section = parked.section;
		*wanted_at(work, request->item_count++) =
			(struct wanted_row){ xg_row_proof(section->key, address), item, address,
					     request->section_count - 1 };
	}
	return 0;
}

/* Moves a request's items to work->unpacked, since no entry can be locked under this lock. */
VERIFIED_ALONE int unpark(struct work *work, struct xg_requester *requester, __u32 sequence)
{
	struct xg_parked_request *request;

	if (!work || !requester)
		return false;
	request = parked_request(requester, sequence);
	if (!lock_requester(work, requester))
		return false;
	work->unpacked.item_count = work->unpacked.section_count = 0;
	if (request->sequence == sequence && has_items(requester, request)) {
		work->unpacked.generation = request->generation;
		work->unpacked.items_left = request->count;
		work->parking.latest_section = NO_SECTION;
		for (__u32 i = 0; i < XG_MAX_ITEMS && work->unpacked.items_left;
		     i += PASSES_PER_CALL)
			unpark_some_items(work, requester, request->first);
		begin_parking(work, sequence, request->gso_frames);
		forget_parked(requester, request);
	}
	drop_lock(&requester->lock);
	return work->unpacked.item_count != 0;
}

/* Addresses work->row to the item's slot, and counts it as a hit unless it is a NACK. */
XG_INLINE void address_row(struct work *work, const struct wanted_row *row)
{
	struct xg_record *head = &work->row.head;

	head->slot = row->item.slot;
	head->fill = row->item.fill;
	head->generation = work->unpacked.generation;
	*address_in(&work->row) = row->address;
	work->counts.hits += head->kind != XG_RECORD_NACK;
}

/* Items past the request's room wait for its ack in turn. The row is asked for as a fill. */
XG_INLINE bool ask_again(struct work *work, struct xg_requester *requester, struct wanted_row *row,
			 __u32 room)
{
	if (work->packing.end + xg_section_bytes(2, XG_MAX_ITEM_BYTES) > room)
		return work->packing.items && park(work, requester, row);
	row->item.fill += row->item.fill < XG_MAX_FILL;
	pack_row(work, row);
	count(work, XG_COUNT_ASKED_AGAIN);
	return true;
}

/*
 * Returns whether it has left the row or its NACK in work->row. Room is the size that a request to
 * the owner may have, or 0 if the frame can't become one.
 */
VERIFIED_ALONE int answer_parked_item(struct work *work, struct xg_requester *requester,
				      __u32 index, __u32 room)
{
	struct line_read found = {};
	struct wanted_row *row;

	if (!work || !requester)
		return 0;
	row = wanted_at(work, index);
	if (outbox_has_room(work, requester))
		found = cache_read(work, row->address, row->proof);
	if (!copy_line(work, &found)) {
		if (ask_again(work, requester, row, room))
			return 0;
		count(work, XG_COUNT_NACKS);
		cache_demote(work, row->address, row->proof, XG_LINE_PENDING, XG_LINE_OVERDUE);
		work->row.head = (struct xg_record){ .proof = row->proof,
						     .count = 1,
						     .kind = XG_RECORD_NACK };
	}
	address_row(work, row);
	return true;
}

VERIFIED_ALONE int serve_parked(struct work *work, struct xg_requester *requester, __u32 sequence,
				__u32 room)
{
	if (!work || !unpark(work, requester, sequence))
		return 0;
	for (__u32 i = 0; i < XG_MAX_ITEMS && i < work->unpacked.item_count; i++)
		if (answer_parked_item(work, requester, i, room))
			take_vector_or_nack(work, requester, &work->row);
	return 0;
}

#endif
