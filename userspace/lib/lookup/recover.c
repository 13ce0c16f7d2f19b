// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Finds losses. No timer declares one: a slot is lost when the acks of all its requests are in
 * and it isn't. Timers only send probes, so a slow or paused owner is never asked twice.
 */
#include "switched.h"

/* Each costs only one vector, but any loss spoils all of it. The direct route keeps what arrives.
 */
#define MOST_ATTEMPTS 3

/* So many in a row mean that a switch is holding results for an entry that will never close. */
#define PROBED_BURSTS_OF_A_LOSS 4

static void settle(struct switched *switched, struct sent_frame *frame)
{
	struct burst *burst = frame->burst;

	frame->burst = NULL;
	probe_timer_restart(&switched->timer, switched->channel->now);
	if (!--burst->unanswered)
		burst->answered_at = switched->channel->now;
}

/* When to give up on the slots that a burst still has. */
static uint64_t loss_time(const struct switched *switched, const struct burst *burst)
{
	if (burst->answered_at == NEVER)
		return NEVER;
	return burst->answered_at +
	       path_reorder_time(&switched->channel->path, switched->channel->now);
}

void recover_take_ack(struct switched *switched, const struct xg_record *ack)
{
	const struct burst *oldest = TAILQ_FIRST(&switched->bursts);
	bool probe = ack->sequence & PROBE_BIT;
	uint32_t first, offset;

	if (ack->slot >= switched->channel->config->size)
		return;
	switched->told_busy |= (ack->flags & XG_RECORD_BUSY) != 0;
	if (probe)
		channel_answered(switched->channel, ack->slot);
	if (!oldest)
		return;
	first = oldest->first_sequence;
	offset = (ack->sequence - first) % PROBE_BIT;
	if (offset >= switched->next_sequence - first)
		return;
	for (uint32_t i = probe ? 0 : offset; i <= offset; i++) {
		struct sent_frame *frame = &switched->sent[(first + i) % XG_OPEN_REQUESTS];

		if (!frame->burst || frame->owner != ack->slot)
			continue;
		if (!probe)
			window_answered(&switched->window, &frame->burst->flight,
					switched->channel->now);
		settle(switched, frame);
	}
}

void recover_slot(struct switched *switched, struct slot *slot, enum retry_cause cause)
{
	struct channel *channel = switched->channel;

	slot->burst->flight.wholes_lost += cause == RETRY_LOST;
	burst_remove(switched, slot);
	slot->flags |= XG_FLAG_CANCEL;
	if (cause == RETRY_NACKED) {
		channel->stats.refetches += slot->nack_count;
		slot->rows = slot->nacked;
		slot->count = slot->nack_count;
	} else {
		channel->stats.retries++;
		slot->flags |= XG_FLAG_URGENT;
	}
	if (cause == RETRY_LOST)
		path_lost(&channel->path, channel->now);
	if (cause == RETRY_PROOF_FAILED || ++slot->attempts == MOST_ATTEMPTS) {
		channel->stats.proof_failures += cause == RETRY_PROOF_FAILED;
		slot->target->redo = max(slot->target->redo, REDO_POOLED);
		slot->batch->may_switch = false;
		slot->flags = XG_FLAG_BYPASS | XG_FLAG_CANCEL |
			      (cause == RETRY_PROOF_FAILED ? XG_FLAG_EVICT : 0);
	}
	TAILQ_INSERT_TAIL(&switched->retries, slot, link);
}

void recover_lost_slots(struct switched *switched)
{
	struct burst *burst, *next;

	for (burst = TAILQ_FIRST(&switched->bursts); burst; burst = next) {
		next = TAILQ_NEXT(burst, link);
		while (loss_time(switched, burst) <= switched->channel->now &&
		       !TAILQ_EMPTY(&burst->slots))
			recover_slot(switched, TAILQ_FIRST(&burst->slots), RETRY_LOST);
	}
	if (switched->probed_bursts >= PROBED_BURSTS_OF_A_LOSS) {
		path_lost(&switched->channel->path, switched->channel->now);
		switched->probed_bursts = 0;
	}
}

static void probe_owners(struct switched *switched, struct burst *burst)
{
	struct channel *channel = switched->channel;

	burst->probed = true;
	for (uint32_t i = 0; i < burst->frames; i++) {
		const struct sent_frame *frame =
			&switched->sent[(burst->first_sequence + i) % XG_OPEN_REQUESTS];

		if (!frame->burst || switched->staged[frame->owner].probed_at == channel->now)
			continue;
		switched->staged[frame->owner].probed_at = channel->now;
		channel_probing(channel, frame->owner);
		burst_send_probe(switched, frame->owner);
	}
}

uint64_t recover_watch(struct switched *switched)
{
	const struct channel *channel = switched->channel;
	uint64_t next = NEVER;
	struct burst *burst;
	bool expired;

	if (TAILQ_EMPTY(&switched->bursts))
		return NEVER;
	expired = probe_timer_expire(&switched->timer, &channel->path, channel->now);
	TAILQ_FOREACH(burst, &switched->bursts, link) {
		if (expired && burst->unanswered)
			probe_owners(switched, burst);
		next = min(next, loss_time(switched, burst));
	}
	return min(next, probe_timer_deadline(&switched->timer, &channel->path, channel->now));
}
