/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The arrivals of a rank's children are summed at its own switch, so that one frame goes down its
 * link. */
#ifndef XG_BPF_BARRIER_H
#define XG_BPF_BARRIER_H

#include "forward.h"
#include "lock.h"

/* Returns whether the arrival, which becomes the sum, should go on. */
XG_INLINE bool add_arrival(const struct work *work, struct xg_barrier_entry *entry,
			   struct xg_arrival *arrival)
{
	__s32 ahead = (__s32)(arrival->round - entry->sum.round);

	if (entry->nonce != work->frame.xg.nonce || ahead > 0) {
		*entry = (struct xg_barrier_entry){ work->frame.xg.nonce, *arrival };
	} else if (ahead < 0 || entry->sum.count >= entry->sum.total) {
		return true;
	} else {
		count(work, XG_COUNT_ARRIVALS_MERGED);
		entry->sum.proof += arrival->proof;
		entry->sum.count += arrival->count;
		*arrival = entry->sum;
	}
	return entry->sum.count >= entry->sum.total;
}

VERIFIED_ALONE int take_arrival(struct xdp_md *ctx, struct work *work)
{
	const struct xg_member *leader = work ? member_of(work, destination_rank(work)) : NULL;
	struct xg_requester *requester =
		leader ? lookup(&requesters, leader->requester + work->channel) : NULL;
	enum xg_counter verdict;
	bool onward;

	if (!leader)
		return XDP_ABORTED;
	if (!requester || !leader->page_count || !leader->local || !leader->slot_count)
		return forward_untouched(ctx, work);
	verdict = load_fixed_body(ctx, work, sizeof(struct xg_arrival));
	if (verdict != ACCEPTED)
		return refuse(work->job.index, verdict);
	if (!take_lock(work, &requester->lock))
		return refuse(work->job.index, XG_COUNT_DROP_BUSY);
	onward = add_arrival(work, &requester->barrier, (struct xg_arrival *)work->frame.body);
	drop_lock(&requester->lock);
	return onward ? forward_rewritten(ctx, work) : XDP_DROP;
}

#endif
