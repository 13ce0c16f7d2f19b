/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An UNCACHED request only opens entries, so the switch reads its runs' heads and none of its rows.
 */
#ifndef XG_BPF_RUNS_H
#define XG_BPF_RUNS_H

#include "reduce.h"

VERIFIED_ALONE int take_next_run(struct work *work, struct xg_requester *requester)
{
	struct xg_entry *entry;
	struct xg_run run;

	if (!work || !requester)
		return 0;
	run = *run_at(work, work->cursor);
	work->cursor += xg_run_bytes(run.count);
	count_for(work->job.index, XG_COUNT_CACHE_MISSES, run.count);
	entry = open_entry(work, requester,
			   &(struct xg_item){ .slot = run.slot,
					      .generation = run.generation,
					      .total = run.total });
	if (entry && !work->requester.local)
		entry->waiting += run.count;
	return 0;
}

VERIFIED_ALONE int take_runs(struct work *work, struct xg_requester *requester)
{
	if (!work)
		return 0;
	count(work, XG_COUNT_REQUESTS);
	work->cursor = sizeof(struct xg_get);
	for (__u32 i = 0; i < XG_MAX_ITEMS && work->cursor < work->body_bytes; i++)
		take_next_run(work, requester);
	return 0;
}

#endif
