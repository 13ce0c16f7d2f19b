// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Packs slots into request frames, one frame for each owner at a time. */
#include <string.h>

#include "requester.h"

static struct xg_item *items_of(struct staged *staged)
{
	return (struct xg_item *)(staged->frame.body + sizeof(struct xg_get));
}

static void send_request(struct requester *requester, uint32_t owner, uint8_t flags,
			 uint32_t sequence, uint32_t items)
{
	struct outgoing *frame = &requester->staged[owner].frame;

	frame_begin(requester->engine, frame, XG_OP_GET_REDUCE, (int)owner, flags);
	frame->header.bth.psn = htonl(sequence);
	*(struct xg_get *)frame->body = items ? requester->filling_get : (struct xg_get){};
	frame_send(requester->engine, frame,
		   sizeof(struct xg_get) + items * sizeof(struct xg_item));
}

/* Sends the first `items` that are staged for an owner. */
static void send_items(struct requester *requester, uint32_t owner, uint32_t items)
{
	uint8_t flags =
		requester->filling_flags | (is_wary(requester->engine) ? XG_FLAG_URGENT : 0);
	uint32_t sequence = requester->next_sequence++;
	struct burst *burst = requester->filling;

	requester->sent[sequence % XG_OPEN_REQUESTS] = (struct sent_frame){ burst, owner };
	requester->staged[owner].last_sequence = sequence;
	burst->frames++;
	burst->unanswered++;
	send_request(requester, owner, flags, sequence % PROBE_BIT, items);
}

/* The items of the slot in hand move on to the next frame together. */
static void send_full_frame(struct requester *requester, uint32_t owner)
{
	struct staged *staged = &requester->staged[owner];
	uint32_t count = staged->items - staged->slot_start;
	struct xg_item moved[XG_SLOT_ROWS];

	memcpy(moved, items_of(staged) + staged->slot_start, count * sizeof(*moved));
	send_items(requester, owner, staged->slot_start);
	memcpy(items_of(staged), moved, count * sizeof(*moved));
	staged->slot_start = 0;
	staged->items = count;
}

bool burst_has_room(const struct requester *requester)
{
	const struct burst *oldest = TAILQ_FIRST(&requester->bursts);
	uint32_t open = oldest ? requester->next_sequence - oldest->first_sequence : 0;

	/* A slot may start a frame for each of its rows. */
	return open + requester->frames_staged + XG_SLOT_ROWS <= XG_OPEN_REQUESTS;
}

static void begin_burst(struct requester *requester, const struct slot *slot)
{
	struct segment segment = slot->task->segment;
	/* Each burst in use holds a slot, and this slot is in none. */
	struct burst *burst = TAILQ_FIRST(&requester->free_bursts);

	TAILQ_REMOVE(&requester->free_bursts, burst, link);
	*burst = (struct burst){ .first_sequence = requester->next_sequence, .lost_at = NEVER };
	TAILQ_INIT(&burst->slots);
	TAILQ_INSERT_TAIL(&requester->bursts, burst, link);
	requester->filling = burst;
	requester->filling_flags = slot->flags;
	requester->filling_get = (struct xg_get){
		.key = segment.table->keys[segment.pool],
		.table = segment.table->index,
		.pool = segment.pool,
	};
}

static void stage_item(struct requester *requester, uint32_t owner, struct xg_item item)
{
	struct staged *staged = &requester->staged[owner];

	if (staged->slot_serial != requester->slot_serial) {
		staged->slot_serial = requester->slot_serial;
		staged->slot_start = staged->items;
		requester->frames_staged += !staged->items;
		requester->filling->outcome.pieces++;
	}
	if (staged->items == requester->frame_items)
		send_full_frame(requester, owner);
	items_of(staged)[staged->items++] = item;
}

void burst_add(struct requester *requester, struct slot *slot)
{
	struct segment segment = slot->task->segment;
	uint64_t key = segment.table->keys[segment.pool], proof = 0;
	struct xg_item item = {
		.slot = slot - requester->slots,
		.generation = ++slot->generation,
		.total = slot->count,
	};

	if (requester->filling_get.key != key || requester->filling_flags != slot->flags)
		burst_send(requester);
	if (!requester->filling)
		begin_burst(requester, slot);
	requester->slot_serial++;
	for (uint32_t i = 0; i < item.total; i++) {
		item.row = segment_address(segment, slot->rows[i]);
		proof += xg_row_proof(key, item.row);
		stage_item(requester, owner_of(requester, slot->rows[i]), item);
	}
	slot->proof_due = proof;
	slot->total = slot->count;
	slot->arrived = 0;
	slot->nack_count = 0;
	slot->has_partial = false;
	slot->burst = requester->filling;
	TAILQ_INSERT_TAIL(&slot->burst->slots, slot, link);
	slot->burst->outcome.slots++;
	slot->burst->outcome.rows += slot->total;
	requester->rows_in_flight += slot->total;
}

void burst_send(struct requester *requester)
{
	const struct engine *engine = requester->engine;
	struct burst *burst = requester->filling;

	if (!burst)
		return;
	/* Each rank starts after itself, so that they don't all ask the same owner first. */
	for (int step = 1; step < engine->config.size; step++) {
		uint32_t owner = (engine->config.rank + step) % engine->config.size;
		struct staged *staged = &requester->staged[owner];

		if (staged->items)
			send_items(requester, owner, staged->items);
		staged->items = 0;
	}
	burst->outcome.sent_at = engine->now;
	burst->outcome.rows_in_flight = requester->rows_in_flight;
	requester->active_at = engine->now;
	requester->frames_staged = 0;
	requester->filling = NULL;
}

void burst_remove(struct requester *requester, struct slot *slot)
{
	struct burst *burst = slot->burst;

	requester->rows_in_flight -= slot->total;
	slot->burst = NULL;
	TAILQ_REMOVE(&burst->slots, slot, link);
	if (!TAILQ_EMPTY(&burst->slots))
		return;
	for (uint32_t i = 0; i < burst->frames; i++)
		requester->sent[(burst->first_sequence + i) % XG_OPEN_REQUESTS].burst = NULL;
	window_update(&requester->window, &burst->outcome, requester->engine->now);
	requester->paused_until =
		requester->engine->now + window_pause(&requester->window, requester->round_trip);
	requester->probed_bursts = burst->probed ? requester->probed_bursts + 1 : 0;
	TAILQ_REMOVE(&requester->bursts, burst, link);
	TAILQ_INSERT_HEAD(&requester->free_bursts, burst, link);
}

void burst_send_probe(struct requester *requester, uint32_t owner)
{
	uint32_t sequence = requester->staged[owner].last_sequence % PROBE_BIT;

	requester->engine->stats.probes++;
	send_request(requester, owner, XG_FLAG_FENCE | XG_FLAG_URGENT, sequence | PROBE_BIT, 0);
}
