// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Finds losses. No timer declares one: a slot is lost when the acks of all its requests are in
 * and it isn't. Timers only send probes, so a slow or paused owner is never asked twice.
 */
#include "requester.h"

/*
 * Attempts through the switches. They cost one vector a slot, but any loss spoils the whole slot.
 */
#define ATTEMPTS_BEFORE_BYPASS 3

/* So many in a row mean that a switch is holding results for an entry that will never close. */
#define PROBED_BURSTS_OF_A_LOSS 4

static void settle(struct requester *requester, struct sent_frame *frame)
{
	struct burst *burst = frame->burst;

	frame->burst = NULL;
	probe_timer_restart(&requester->timer, requester->channel->now);
	if (!--burst->unanswered)
		burst->answered_at = requester->channel->now;
}

/* When to give up on the slots that a burst still has. */
static uint64_t loss_time(const struct requester *requester, const struct burst *burst)
{
	if (burst->answered_at == NEVER)
		return NEVER;
	return burst->answered_at +
	       path_reorder_time(&requester->channel->path, requester->channel->now);
}

void recover_take_ack(struct requester *requester, const struct xg_record *ack)
{
	const struct burst *oldest = TAILQ_FIRST(&requester->bursts);
	bool probe = ack->sequence & PROBE_BIT;
	uint32_t first, offset;

	if (ack->slot >= requester->channel->config->size)
		return;
	if (probe)
		channel_answered(requester->channel, ack->slot);
	if (!oldest)
		return;
	first = oldest->first_sequence;
	offset = (ack->sequence - first) % PROBE_BIT;
	if (offset >= requester->next_sequence - first)
		return;
	for (uint32_t i = probe ? 0 : offset; i <= offset; i++) {
		struct sent_frame *frame = &requester->sent[(first + i) % XG_OPEN_REQUESTS];

		if (!frame->burst || frame->owner != ack->slot)
			continue;
		if (!probe)
			window_answered(&requester->window, &frame->burst->flight,
					requester->channel->now);
		settle(requester, frame);
	}
}

void recover_slot(struct requester *requester, struct slot *slot, enum retry_cause cause)
{
	struct channel *channel = requester->channel;
	uint32_t owner = owner_of(requester, slot->rows[0]);

	slot->attempts += slot->attempts < UINT8_MAX;
	if (slot->attempts > ATTEMPTS_BEFORE_BYPASS)
		channel_stalled(channel, &requester->staged[owner].stall, (int)owner);
	if (cause == RETRY_PROOF_FAILED) {
		channel->stats.proof_failures++;
		slot->flags = XG_FLAG_BYPASS | XG_FLAG_CANCEL | XG_FLAG_EVICT;
	} else if (slot->attempts >= ATTEMPTS_BEFORE_BYPASS &&
		   slot->task->segment.pool == XG_POOL_SUM) {
		slot->flags = XG_FLAG_BYPASS | XG_FLAG_CANCEL;
	} else if (!(slot->flags & XG_FLAG_BYPASS)) {
		slot->flags |= XG_FLAG_CANCEL;
	}
	if (cause != RETRY_NACKED) {
		channel->stats.retries++;
		slot->flags |= XG_FLAG_URGENT;
		path_lost(&channel->path, channel->now);
	}
	slot->burst->flight.wholes_lost += cause == RETRY_LOST;
	slot_conclude(requester, slot);
}

void recover_lost_slots(struct requester *requester)
{
	struct burst *burst, *next;

	for (burst = TAILQ_FIRST(&requester->bursts); burst; burst = next) {
		next = TAILQ_NEXT(burst, link);
		while (loss_time(requester, burst) <= requester->channel->now &&
		       !TAILQ_EMPTY(&burst->slots))
			recover_slot(requester, TAILQ_FIRST(&burst->slots), RETRY_LOST);
	}
	if (requester->probed_bursts >= PROBED_BURSTS_OF_A_LOSS) {
		path_lost(&requester->channel->path, requester->channel->now);
		requester->probed_bursts = 0;
	}
}

static void probe_owners(struct requester *requester, struct burst *burst)
{
	struct channel *channel = requester->channel;

	burst->probed = true;
	for (uint32_t i = 0; i < burst->frames; i++) {
		const struct sent_frame *frame =
			&requester->sent[(burst->first_sequence + i) % XG_OPEN_REQUESTS];

		if (!frame->burst || requester->staged[frame->owner].probed_at == channel->now)
			continue;
		requester->staged[frame->owner].probed_at = channel->now;
		channel_probing(channel, frame->owner);
		burst_send_probe(requester, frame->owner);
	}
}

uint64_t recover_watch(struct requester *requester)
{
	const struct channel *channel = requester->channel;
	uint64_t next = NEVER;
	struct burst *burst;
	bool expired;

	if (TAILQ_EMPTY(&requester->bursts))
		return NEVER;
	expired = probe_timer_expire(&requester->timer, &channel->path, channel->now);
	TAILQ_FOREACH(burst, &requester->bursts, link) {
		if (expired && burst->unanswered)
			probe_owners(requester, burst);
		next = min(next, loss_time(requester, burst));
	}
	return min(next, probe_timer_deadline(&requester->timer, &channel->path, channel->now));
}
