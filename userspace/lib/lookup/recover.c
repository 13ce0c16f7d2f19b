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
#define ATTEMPTS_BEFORE_GIVING_UP 16

/* An ack may overtake a vector that left the switch on another CPU. */
#define CALM_REORDER_TIME (5 * MS)
#define WARY_REORDER_TIME (50 * US)

/*
 * So many in a row mean that a switch is holding results back for an entry that will never close.
 */
#define PROBED_BURSTS_TO_BE_WARY 4

static void settle(struct requester *requester, struct sent_frame *frame)
{
	struct burst *burst = frame->burst;

	frame->burst = NULL;
	quiet_heard(&requester->quiet, requester->engine);
	if (!--burst->unanswered)
		burst->answered_at = requester->engine->now;
}

/* When to give up on the slots that a burst still has. */
static uint64_t loss_time(const struct requester *requester, const struct burst *burst)
{
	if (burst->answered_at == NEVER)
		return NEVER;
	return burst->answered_at +
	       (is_wary(requester->engine) ? WARY_REORDER_TIME : CALM_REORDER_TIME);
}

static void time_answer(struct requester *requester, uint64_t asked_at)
{
	uint64_t time = earlier(requester->engine->now - asked_at, LONGEST_QUIET_TIME);

	requester->round_trip =
		requester->round_trip ? (7 * requester->round_trip + time) / 8 : time;
}

void recover_take_ack(struct requester *requester, const struct xg_record *ack)
{
	const struct burst *oldest = TAILQ_FIRST(&requester->bursts);
	bool probe = ack->row & PROBE_BIT;
	uint32_t first, offset;

	if (ack->slot >= requester->engine->config.size)
		return;
	if (probe)
		requester->engine->heard[ack->slot] = requester->engine->now;
	if (!oldest)
		return;
	first = oldest->first_sequence;
	offset = (ack->row - first) % PROBE_BIT;
	if (offset >= requester->next_sequence - first)
		return;
	for (uint32_t i = probe ? 0 : offset; i <= offset; i++) {
		struct sent_frame *frame = &requester->sent[(first + i) % XG_OPEN_REQUESTS];

		if (!frame->burst || frame->owner != ack->slot)
			continue;
		if (!probe && !frame->burst->timed)
			time_answer(requester, frame->burst->outcome.sent_at);
		else if (probe && requester->quiet.probes)
			time_answer(requester, requester->probed_at);
		frame->burst->timed = true;
		settle(requester, frame);
	}
}

void recover_slot(struct requester *requester, struct slot *slot, enum retry_cause cause)
{
	struct engine *engine = requester->engine;

	slot->attempts += slot->attempts < UINT8_MAX;
	if (slot->attempts >= ATTEMPTS_BEFORE_GIVING_UP &&
	    engine->now - slot->progress_at >= engine->config.timeout)
		engine_time_out(engine, (int)owner_of(requester, slot->rows[0]),
				"answers, but its rows have not got through for",
				engine->config.timeout);
	if (cause == RETRY_PROOF_FAILED) {
		engine->stats.proof_failures++;
		slot->flags = XG_FLAG_BYPASS | XG_FLAG_CANCEL | XG_FLAG_EVICT;
	} else if (slot->attempts >= ATTEMPTS_BEFORE_BYPASS &&
		   slot->task->segment.pool == XG_POOL_SUM) {
		slot->flags = XG_FLAG_BYPASS | XG_FLAG_CANCEL;
	} else if (!(slot->flags & XG_FLAG_BYPASS)) {
		slot->flags |= XG_FLAG_CANCEL;
	}
	if (cause != RETRY_NACKED) {
		engine->stats.retries++;
		slot->flags |= XG_FLAG_URGENT;
		become_wary(engine);
	}
	slot->burst->outcome.slots_lost += cause == RETRY_LOST;
	slot_conclude(requester, slot);
}

void recover_lost_slots(struct requester *requester)
{
	struct burst *burst, *next;

	for (burst = TAILQ_FIRST(&requester->bursts); burst; burst = next) {
		next = TAILQ_NEXT(burst, link);
		while (loss_time(requester, burst) <= requester->engine->now &&
		       !TAILQ_EMPTY(&burst->slots))
			recover_slot(requester, TAILQ_FIRST(&burst->slots), RETRY_LOST);
	}
	if (requester->probed_bursts >= PROBED_BURSTS_TO_BE_WARY) {
		become_wary(requester->engine);
		requester->probed_bursts = 0;
	}
}

static uint64_t probe_time(const struct requester *requester)
{
	uint64_t usual =
		is_wary(requester->engine) ? requester->round_trip / 2 : 2 * requester->round_trip;

	return quiet_probe_time(&requester->quiet, requester->engine, usual);
}

static void probe_owners(struct requester *requester, struct burst *burst)
{
	struct engine *engine = requester->engine;

	burst->probed = true;
	for (uint32_t i = 0; i < burst->frames; i++) {
		const struct sent_frame *frame =
			&requester->sent[(burst->first_sequence + i) % XG_OPEN_REQUESTS];
		uint64_t heard = later(engine->heard[frame->owner], burst->outcome.sent_at);

		if (!frame->burst || requester->staged[frame->owner].probed_at == engine->now)
			continue;
		if (engine->now - heard >= engine->config.timeout)
			engine_time_out(engine, frame->owner, "has been silent for",
					engine->config.timeout);
		/*
		 * Its own requests may show an owner to be alive while nothing of ours reaches it.
		 */
		else if (engine->now - burst->outcome.sent_at >= 2 * engine->config.timeout)
			engine_time_out(engine, frame->owner, "has not answered for",
					2 * engine->config.timeout);
		requester->staged[frame->owner].probed_at = engine->now;
		burst_send_probe(requester, frame->owner);
	}
}

uint64_t recover_watch(struct requester *requester)
{
	uint64_t now = requester->engine->now, next = NEVER;
	bool quiet = now >= probe_time(requester);
	struct burst *burst;

	if (TAILQ_EMPTY(&requester->bursts))
		return NEVER;
	TAILQ_FOREACH(burst, &requester->bursts, link) {
		if (quiet && burst->unanswered)
			probe_owners(requester, burst);
		next = earlier(next, loss_time(requester, burst));
	}
	if (quiet) {
		quiet_probed(&requester->quiet, requester->engine);
		requester->probed_at = now;
	}
	return earlier(next, probe_time(requester));
}
