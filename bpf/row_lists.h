/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An UNCACHED request only opens entries, so the switch reads just the heads of its row lists. */
#ifndef XG_BPF_ROW_LISTS_H
#define XG_BPF_ROW_LISTS_H

#include "reduce.h"

VERIFIED_ALONE int take_next_row_list(struct work *work, struct xg_requester *requester)
{
	struct xg_entry *entry;
	struct xg_row_list list;

	if (!work || !requester)
		return 0;
	list = *row_list_at(work, work->cursor);
	work->cursor += xg_row_list_bytes(list.count);
	count_for(work->job.index, XG_COUNT_CACHE_MISSES, list.count);
	entry = open_entry(work, requester,
			   &(struct xg_item){ .slot = list.slot,
					      .generation = list.generation,
					      .total = list.total });
	if (entry && !work->requester.local)
		entry->waiting += list.count;
	return 0;
}

VERIFIED_ALONE int take_row_lists(struct work *work, struct xg_requester *requester)
{
	if (!work)
		return 0;
	count(work, XG_COUNT_REQUESTS);
	work->cursor = sizeof(struct xg_get);
	for (__u32 i = 0; i < XG_MAX_ITEMS && work->cursor < work->body_bytes; i++)
		take_next_row_list(work, requester);
	return 0;
}

#endif
