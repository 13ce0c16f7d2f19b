/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A response on its way to the requester: every record is absorbed or queued. */
#ifndef XG_BPF_RESPONSE_H
#define XG_BPF_RESPONSE_H

#include "park.h"

/* The requester's own switch holds a part-filled page while more results are sure to follow. */
XG_INLINE void take_receipt(struct work *work, struct xg_requester *requester,
			    const struct xg_vector *receipt)
{
	outbox_add(work, requester, receipt);
	if (!work->requester.local || !requester->open_entries ||
	    receipt->head.flags & XG_RECORD_URGENT)
		outbox_flush(work, requester);
}

/* Returns the offset of the next record. */
VERIFIED_ALONE int take_record(struct work *work, struct xg_requester *requester, __u32 offset)
{
	struct xg_vector *record;
	struct xg_record *head;

	if (!work || !requester)
		return 0;
	record = record_at(work, offset);
	head = &record->head;
	if (head->kind == XG_RECORD_RECEIPT) {
		serve_parked(work, requester, head->row);
		take_receipt(work, requester, record);
		return offset + sizeof(*head);
	}
	if (head->fill) {
		if (head->kind == XG_RECORD_VECTOR)
			cache_fill(work, record);
		else
			cache_demote(work, head->row, head->proof, XG_LINE_PENDING,
				     XG_LINE_OVERDUE);
		head->fill--;
	}
	absorb(work, requester, record);
	release_entry(work, requester, head->slot, head->generation);
	return offset + xg_record_bytes(head->words);
}

XG_INLINE void take_response(struct work *work, struct xg_requester *requester)
{
	__u32 offset = 0;

	count(work, XG_COUNT_RESPONSES);
	for (__u32 i = 0; i < MAX_RECORDS && offset < work->body_bytes; i++)
		offset = take_record(work, requester, offset);
}

#endif
