/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A response on its way to the requester: each record is added to its entry, or queued. */
#ifndef XG_BPF_RESPONSE_H
#define XG_BPF_RESPONSE_H

#include "load.h"
#include "park.h"
#include "prefetch.h"

/* An ack flushes the page, except at the requester's own switch while more sums are due. */
VERIFIED_ALONE int take_ack(struct work *work, struct xg_requester *requester,
			    const struct xg_record *ack)
{
	struct xg_vector *place;
	bool busy;

	if (!work || !requester || !ack)
		return 0;
	busy = cpu_is_busy(work);
	place = outbox_reserve(work, requester, sizeof(*ack));
	if (place) {
		place->head = *ack;
		place->head.flags |= busy ? XG_RECORD_BUSY : 0;
		count_for(work->job.index, XG_COUNT_BUSY_ACKS, busy);
	} else if (!lock_requester(work, requester)) {
		return 0;
	}
	count_open_entries(work, requester);
	if (ack->flags & XG_RECORD_URGENT)
		forget_bookings(requester);
	if (!work->requester.local || requester->open_entries <= 0 || ack->flags & XG_RECORD_URGENT)
		outbox_flush(work, requester);
	drop_lock(&requester->lock);
	return 0;
}

/* A frame can go back to an owner only if it came from there, and has nothing more to read. */
XG_INLINE __u32 room_to_ask_again(const struct work *work, const struct xg_record *ack)
{
	if (work->cursor < work->body_bytes || ack->slot != work->frame.xg.source)
		return 0;
	return xg_at_most(work->body_bytes + SURE_HEADROOM, body_limit);
}

/* Asking again overwrites the body, ack and all. */
XG_INLINE void take_parked_and_ack(struct work *work, struct xg_requester *requester,
				   const struct xg_record *ack)
{
	__u8 flags = ack->flags;

	if (READ_ONCE(parked_request(requester, ack->sequence)->count))
		serve_parked(work, requester, ack->sequence, room_to_ask_again(work, ack));
	if (work->packing.items)
		work->frame.xg.flags =
			XG_FLAG_FENCE | (flags & XG_RECORD_URGENT ? XG_FLAG_URGENT : 0);
	else
		take_ack(work, requester, ack);
}

XG_INLINE void take_next_record(struct work *work, struct xg_requester *requester)
{
	struct xg_vector *record = record_at(work, work->cursor);
	struct xg_record *head = &record->head;

	work->cursor += xg_record_size(head);
	if (head->kind == XG_RECORD_ACK) {
		take_parked_and_ack(work, requester, head);
		return;
	}
	if (head->fill) {
		if (head->kind == XG_RECORD_VECTOR)
			cache_fill(work, record, *address_in(record));
		else
			cache_demote(work, *address_in(record), head->proof, XG_LINE_PENDING,
				     XG_LINE_OVERDUE);
		head->fill--;
	}
	take_vector_or_nack(work, requester, record);
}

VERIFIED_ALONE int take_some_records(struct work *work, struct xg_requester *requester)
{
	if (!work || !requester)
		return 0;
#pragma nounroll
	for (int i = 0; i < PASSES_PER_CALL && work->cursor < work->body_bytes; i++)
		take_next_record(work, requester);
	return 0;
}

/* Returns whether the body has become that of a request, for parked rows whose fills are late. */
XG_INLINE bool take_response(struct work *work, struct xg_requester *requester)
{
	count(work, XG_COUNT_RESPONSES);
	prefetch_noted_rows(work);
	begin_packing(work);
	work->cursor = 0;
	for (__u32 i = 0; i < MAX_RECORDS && work->cursor < work->body_bytes; i += PASSES_PER_CALL)
		take_some_records(work, requester);
	return work->packing.items;
}

XG_INLINE int return_to_owner(struct xdp_md *ctx, struct work *work)
{
	const struct xg_member *owner = member_of(work, work->frame.xg.source);
	struct frame *frame = &work->frame;

	if (!owner)
		return XDP_ABORTED;
	end_packing(work);
	turn_around(work, owner->out_port);
	frame->get = (struct xg_get){ .generation = work->unpacked.generation };
	frame->xg.bth.opcode = XG_OP_GET_REDUCE;
	frame->xg.bth.gso_frames = work->parking.request.gso_frames;
	frame->xg.bth.psn = bpf_htonl(work->parking.request.sequence);
	return forward_rewritten(ctx, work);
}

#endif
