/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A response on its way to the requester: each record is added to its entry, or queued. */
#ifndef XG_BPF_RESPONSE_H
#define XG_BPF_RESPONSE_H

#include "park.h"
#include "prefetch.h"

/* An ack flushes the page, except at the requester's own switch while more sums are due. */
XG_INLINE void take_ack(struct work *work, struct xg_requester *requester,
			const struct xg_vector *ack)
{
	outbox_add(work, requester, ack);
	if (ack->head.flags & XG_RECORD_URGENT)
		forget_bookings(requester);
	if (!work->requester.local || !requester->open_entries ||
	    ack->head.flags & XG_RECORD_URGENT)
		outbox_flush(work, requester);
}

XG_INLINE void take_next_record(struct work *work, struct xg_requester *requester)
{
	struct xg_vector *record = record_at(work, work->cursor);
	struct xg_record *head = &record->head;

	work->cursor += xg_record_size(head);
	if (head->kind == XG_RECORD_ACK) {
		serve_parked(work, requester, head->sequence);
		take_ack(work, requester, record);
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
	take_vector_or_nack(work, requester, entry_for(work, head), record);
	release_entry(work, requester, head->slot, head->generation);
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

XG_INLINE void take_response(struct work *work, struct xg_requester *requester)
{
	count(work, XG_COUNT_RESPONSES);
	prefetch_noted_rows(work);
	work->cursor = 0;
	for (__u32 i = 0; i < MAX_RECORDS && work->cursor < work->body_bytes; i += PASSES_PER_CALL)
		take_some_records(work, requester);
}

#endif
