// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Packs slots into request frames, one frame for each owner at a time. */
#include <assert.h>
#include <string.h>

#include "requester.h"

#define ROWS_PER_WEIGHT 8

static uint8_t *staged_at(struct staged *staged, uint32_t offset)
{
	return staged->frame.body + sizeof(struct xg_get) + sizeof(struct xg_section) + offset;
}

static void send_request(struct requester *requester, uint32_t owner, uint8_t flags,
			 uint32_t sequence, uint32_t bytes)
{
	struct outgoing *frame = &requester->staged[owner].frame;
	/* What has been lost may have been too large for some queue. */
	uint8_t gso_frames = flags & XG_FLAG_CANCEL ? 1 : window_gso_frames(&requester->window);

	frame_set_header(requester->channel, frame, XG_OP_GET_REDUCE, (int)owner);
	frame->header.flags = flags;
	frame->header.bth.gso_frames = gso_frames;
	frame->header.bth.psn = htonl(sequence);
	*(struct xg_get *)frame->body = bytes ? requester->filling_get : (struct xg_get){};
	if (bytes) {
		struct xg_section *section = (void *)(frame->body + sizeof(struct xg_get));

		*section = requester->filling_section;
		section->item_count = bytes / ITEM_BYTES;
		memset((uint8_t *)(section + 1) + bytes, 0, xg_padded(bytes) - bytes);
		bytes = xg_section_bytes(section->item_count, ITEM_BYTES);
	}
	frame_send(requester->channel, frame, sizeof(struct xg_get) + bytes, gso_frames);
}

/* Sends the first `bytes` that are staged for an owner. */
static void send_staged(struct requester *requester, uint32_t owner, uint32_t bytes)
{
	/* A retry is urgent only after a loss, which is how owners learn of those. */
	bool hurry = path_is_lossy(&requester->channel->path, requester->channel->now) &&
		     !(requester->filling_flags & XG_FLAG_CANCEL);
	uint8_t flags = requester->filling_flags | (hurry ? XG_FLAG_URGENT : 0);
	uint32_t sequence = requester->next_sequence++;
	struct burst *burst = requester->filling;

	requester->sent[sequence % XG_OPEN_REQUESTS] = (struct sent_frame){ burst, owner };
	requester->staged[owner].last_sequence = sequence;
	burst->frames++;
	burst->unanswered++;
	send_request(requester, owner, flags, sequence % PROBE_BIT, bytes);
}

/* What the slot in hand has staged moves on to the next frame, in one piece. */
static void send_full_frame(struct requester *requester, uint32_t owner)
{
	struct staged *staged = &requester->staged[owner];
	uint32_t bytes = staged->bytes - staged->slot_start;
	uint8_t moved[XG_SLOT_ROWS * ITEM_BYTES];

	memcpy(moved, staged_at(staged, staged->slot_start), bytes);
	send_staged(requester, owner, staged->slot_start);
	memcpy(staged_at(staged, 0), moved, bytes);
	staged->slot_start = 0;
	staged->bytes = bytes;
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
	struct burst *burst = TAILQ_FIRST(&requester->free_bursts);

	assert(burst); /* Each burst in use holds a slot, and this slot is in none. */
	TAILQ_REMOVE(&requester->free_bursts, burst, link);
	*burst = (struct burst){ .first_sequence = requester->next_sequence, .answered_at = NEVER };
	TAILQ_INIT(&burst->slots);
	TAILQ_INSERT_TAIL(&requester->bursts, burst, link);
	requester->filling = burst;
	requester->filling_flags = slot->flags;
	requester->filling_get.generation++;
	requester->filling_get.pool = segment.pool;
	requester->filling_section = (struct xg_section){
		.key = segment.table->keys[segment.pool],
		.table = segment.table->index,
		.stride = 1,
		.item_bytes = ITEM_BYTES,
		.words = (segment_width((struct segment){ .table = segment.table }) + 1) / 2,
	};
}

static void *stage(struct requester *requester, uint32_t owner, uint32_t bytes)
{
	struct staged *staged = &requester->staged[owner];

	if (staged->bytes + bytes > requester->frame_room)
		send_full_frame(requester, owner);
	staged->bytes += bytes;
	return staged_at(staged, staged->bytes - bytes);
}

static void stage_item(struct requester *requester, uint32_t owner, uint64_t item)
{
	struct staged *staged = &requester->staged[owner];

	if (staged->slot_serial != requester->slot_serial) {
		staged->slot_serial = requester->slot_serial;
		staged->slot_start = staged->bytes;
		requester->frames_staged += !staged->bytes;
		requester->filling->flight.parts++;
	}
	memcpy(stage(requester, owner, ITEM_BYTES), &item, ITEM_BYTES);
}

void burst_add(struct requester *requester, struct slot *slot)
{
	struct segment segment = slot->task->segment;
	uint64_t key = segment.table->keys[segment.pool], proof = 0;
	uint32_t pieces;

	if (requester->filling_section.key != key || requester->filling_flags != slot->flags)
		burst_send(requester);
	if (!requester->filling)
		begin_burst(requester, slot);
	requester->slot_serial++;
	pieces = requester->filling->flight.parts;
	slot->generation = requester->filling_get.generation;
	for (uint32_t i = 0; i < slot->count; i++) {
		uint32_t address = segment_address(segment, slot->rows[i]);

		proof += xg_row_proof(key, address);
		stage_item(requester, owner_of(requester, slot->rows[i]),
			   xg_item_pack(slot - requester->slots, slot->count, 0, address));
	}
	slot->proof_due = proof;
	slot->total = slot->count;
	/* Any cacheable row may come back on its own. Others cost little more than their address.
	 */
	pieces = requester->filling->flight.parts - pieces;
	slot->weight = slot->flags & XG_FLAG_UNCACHED ? max(pieces, slot->total / ROWS_PER_WEIGHT)
						      : slot->total;
	slot->arrived = 0;
	slot->nack_count = 0;
	slot->has_partial = false;
	slot->burst = requester->filling;
	TAILQ_INSERT_TAIL(&slot->burst->slots, slot, link);
	slot->burst->flight.wholes++;
	slot->burst->flight.units += slot->weight;
	requester->window.in_flight += slot->weight;
}

void burst_send(struct requester *requester)
{
	const struct channel *channel = requester->channel;
	struct burst *burst = requester->filling;

	if (!burst)
		return;
	/* Each rank starts after itself, so that they don't all ask the same owner first. */
	for (int step = 1; step < channel->config->size; step++) {
		uint32_t owner = (channel->config->rank + step) % channel->config->size;
		struct staged *staged = &requester->staged[owner];

		if (staged->bytes)
			send_staged(requester, owner, staged->bytes);
		staged->bytes = 0;
	}
	window_launch(&requester->window, &burst->flight, channel->now);
	requester->timer.started = channel->now;
	requester->frames_staged = 0;
	requester->filling = NULL;
}

void burst_remove(struct requester *requester, struct slot *slot)
{
	struct burst *burst = slot->burst;

	requester->window.in_flight -= slot->weight;
	slot->burst = NULL;
	TAILQ_REMOVE(&burst->slots, slot, link);
	if (!TAILQ_EMPTY(&burst->slots))
		return;
	for (uint32_t i = 0; i < burst->frames; i++)
		requester->sent[(burst->first_sequence + i) % XG_OPEN_REQUESTS].burst = NULL;
	window_land(&requester->window, &burst->flight, requester->channel->now);
	requester->paused_until = requester->channel->now + window_pause(&requester->window);
	requester->probed_bursts = burst->probed ? requester->probed_bursts + 1 : 0;
	TAILQ_REMOVE(&requester->bursts, burst, link);
	TAILQ_INSERT_HEAD(&requester->free_bursts, burst, link);
}

void burst_send_probe(struct requester *requester, uint32_t owner)
{
	uint32_t sequence = requester->staged[owner].last_sequence % PROBE_BIT;

	requester->channel->stats.probes++;
	send_request(requester, owner, XG_FLAG_FENCE | XG_FLAG_URGENT, sequence | PROBE_BIT, 0);
}
