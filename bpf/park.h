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
#include "sections.h"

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
		requester->parked_items = requester->parked_sections = 0;
	request->count = 0;
}

/* An earlier request in the same place must have lost its ack, so its items are dropped. */
XG_INLINE void begin_parking(struct work *work, struct xg_requester *requester)
{
	struct xg_parked_request *request = parked_request(requester, sequence_of(work));

	unpark_request(requester, request);
	work->request.parked_section = NO_SECTION;
	request->generation = work->unpacked.generation;
	request->sequence = sequence_of(work);
	request->first = requester->parked_items;
}

VERIFIED_ALONE int park(struct work *work, struct xg_requester *requester,
			const struct wanted_row *row)
{
	struct xg_parked_request *request;

	/* A retry isn't parked: the fill that it would wait for is probably what was lost. */
	if (!work || !requester || !row || work->frame.xg.flags & XG_FLAG_CANCEL ||
	    requester->parked_items >= XG_PARKED_ITEMS ||
	    requester->parked_sections >= XG_PARKED_SECTIONS)
		return false;
	if (work->request.parked_section != row->section)
		requester->sections[requester->parked_sections++ % XG_PARKED_SECTIONS] =
			*section_at(work, row->section);
	work->request.parked_section = row->section;
	requester->parked[requester->parked_items % XG_PARKED_ITEMS] =
		(struct xg_parked_item){ pack_item(&row->item), requester->parked_sections - 1 };
	request = parked_request(requester, sequence_of(work));
	requester->parked_items++;
	if (!request->count++)
		requester->parked_requests++;
	work->frame.xg.flags |= XG_FLAG_FENCE;
	count(work, XG_COUNT_PENDING_HITS);
	return true;
}

/* Addresses work->row to the item's slot, and counts it as a hit unless it is a NACK. */
XG_INLINE void address_row(struct work *work, const struct wanted_row *row, __u16 generation)
{
	struct xg_record *head = &work->row.vector.head;

	head->slot = row->item.slot;
	head->fill = row->item.fill;
	head->generation = generation;
	*address_in(&work->row.vector) = row->address;
	work->counts.hits += head->kind != XG_RECORD_NACK;
}

XG_INLINE struct wanted_row parked_row(const struct xg_requester *requester, __u32 index)
{
	struct xg_parked_item parked = requester->parked[index % XG_PARKED_ITEMS];
	const struct xg_section *section =
		&requester->sections[parked.section % XG_PARKED_SECTIONS];
	struct xg_item item = xg_item_unpack(parked.bits, XG_MAX_ITEM_BYTES);
	__u32 address = xg_item_address(section, item.index);

	return (struct wanted_row){ xg_row_proof(section->key, address), item, address,
				    parked.section };
}

VERIFIED_ALONE int serve_parked_item(struct work *work, struct xg_requester *requester,
				     __u16 generation, __u32 index)
{
	struct line_read found = {};
	struct xg_entry *entry;
	struct wanted_row row;

	if (!work || !requester)
		return 0;
	row = parked_row(requester, index);
	entry = row.item.fill ? NULL : find_entry(work, row.item.slot, generation);
	if (entry || outbox_has_room(work, requester))
		found = cache_read(work, row.address, row.proof);
	if (!copy_line(work, &found)) {
		count(work, XG_COUNT_NACKS);
		cache_demote(work, row.address, row.proof, XG_LINE_PENDING, XG_LINE_OVERDUE);
		work->row.vector.head = (struct xg_record){ .proof = row.proof,
							    .count = 1,
							    .kind = XG_RECORD_NACK };
	}
	address_row(work, &row, generation);
	take_vector_or_nack(work, requester, entry, &work->row.vector);
	release_entry(work, requester, row.item.slot, generation);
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
		serve_parked_item(work, requester, request->generation, request->first + i);
	unpark_request(requester, request);
	return 0;
}

#endif
