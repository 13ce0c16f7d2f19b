// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Packs slots into request frames, one frame for each owner at a time. */
#include <assert.h>

#include "switched.h"

/* Such a request only clears the switches' tables. Nobody answers it, so nothing waits for it. */
static bool is_cancellation(uint8_t flags)
{
	return flags & XG_FLAG_BYPASS;
}

static void send_request(struct switched *switched, uint32_t owner, uint8_t flags,
			 uint32_t sequence, uint32_t bytes)
{
	struct staged *staged = &switched->staged[owner];
	/* What has been lost may have been too large for some queue. */
	uint8_t gso_frames = flags & XG_FLAG_CANCEL ? 1 : window_gso_frames(&switched->window);
	struct outgoing *frame = frame_begin(switched->channel, XG_OP_GET_REDUCE, (int)owner);

	frame->header.flags = flags;
	frame->header.bth.gso_frames = gso_frames;
	frame->header.bth.psn = htonl(sequence);
	*(struct xg_get *)staged->body = (struct xg_get){ .generation = switched->generation };
	memcpy(frame->body, staged->body, bytes);
	frame_send(switched->channel, frame, bytes, gso_frames);
}

static void close_section(struct staged *staged)
{
	memset(staged->body + staged->bytes, 0, sizeof(uint32_t));
	staged->bytes = xg_padded(staged->bytes);
}

static void send_staged(struct switched *switched, uint32_t owner)
{
	const struct channel *channel = switched->channel;
	struct staged *staged = &switched->staged[owner];
	struct burst *burst = switched->filling;
	uint8_t flags = switched->filling_flags;
	uint32_t sequence = 0;

	/* A retry is urgent only after a loss, which is how owners learn of those. */
	if (path_is_lossy(&channel->path, channel->now) && !(flags & XG_FLAG_CANCEL))
		flags |= XG_FLAG_URGENT;
	if (!is_cancellation(flags)) {
		sequence = staged->last_sequence = switched->next_sequence++;
		switched->sent[sequence % XG_OPEN_REQUESTS] = (struct sent_frame){ burst, owner };
		burst->frames++;
		burst->unanswered++;
	}
	close_section(staged);
	send_request(switched, owner, flags, sequence % PROBE_BIT, staged->bytes);
	staged->bytes = 0;
}

static void begin_section(struct staged *staged, const struct slot *slot, uint32_t row_group)
{
	const struct xg_table *table = slot->table;

	if (staged->bytes)
		close_section(staged);
	else
		staged->bytes = sizeof(struct xg_get);
	staged->section = (struct xg_section *)(staged->body + staged->bytes);
	staged->bytes += sizeof(*staged->section);
	*staged->section = (struct xg_section){
		.key = table->key,
		.base = table_address(table, row_group, slot->segment),
		.stride = table->layout.row_groups * row_segments(table_dim(table)),
		.table = table->index,
		.segment = slot->segment,
		.item_bytes = xg_item_bytes(table->index_bits),
		.words = xg_record_words(table_segment_lanes(table, slot->segment),
					 record_format(table_lanes(table, false))),
	};
}

/* What the slot in hand has staged moves on to the next frame, in one piece. */
static void move_to_next_frame(struct switched *switched, uint32_t owner, const struct slot *slot,
			       uint32_t row_group)
{
	struct staged *staged = &switched->staged[owner];
	uint32_t bytes = staged->slot_items * staged->section->item_bytes;
	uint8_t moved[XG_SLOT_ROWS * XG_MAX_ITEM_BYTES];

	staged->bytes -= bytes;
	memcpy(moved, staged->body + staged->bytes, bytes);
	staged->section->item_count -= staged->slot_items;
	if (!staged->section->item_count)
		staged->bytes -= sizeof(*staged->section);
	send_staged(switched, owner);
	begin_section(staged, slot, row_group);
	memcpy(staged->body + staged->bytes, moved, bytes);
	staged->bytes += bytes;
	staged->section->item_count = staged->slot_items;
}

/* The slot's first item for an owner needs a section of its table and segment. */
static void begin_items(struct switched *switched, uint32_t owner, const struct slot *slot,
			uint32_t row_group)
{
	struct staged *staged = &switched->staged[owner];

	staged->slot_serial = switched->slot_serial;
	staged->slot_items = 0;
	switched->filling->flight.parts++;
	switched->frames_staged += !staged->bytes;
	if (staged->bytes && staged->section->table == slot->table->index &&
	    staged->section->segment == slot->segment)
		return;
	if (xg_padded(staged->bytes) + sizeof(struct xg_section) >
	    switched->channel->switched_body_limit)
		send_staged(switched, owner);
	begin_section(staged, slot, row_group);
}

static void stage_row(struct switched *switched, const struct slot *slot, uint32_t row)
{
	const struct layout *layout = &slot->table->layout;
	uint32_t row_group = layout_row_group(layout, row);
	uint32_t owner = table_row_owner(slot->table, row_group);
	uint64_t item =
		xg_item_pack(slot - switched->slots, slot->count, 0, layout_index(layout, row));
	struct staged *staged;

	/* This can only be an eviction, which just has to pass a switch. */
	if (owner == (uint32_t)slot->table->config->rank)
		owner = rank_on_next_host(slot->table->config);
	staged = &switched->staged[owner];
	if (staged->slot_serial != switched->slot_serial)
		begin_items(switched, owner, slot, row_group);
	if (staged->bytes + staged->section->item_bytes > switched->channel->switched_body_limit)
		move_to_next_frame(switched, owner, slot, row_group);
	memcpy(staged->body + staged->bytes, &item, sizeof(item));
	staged->bytes += staged->section->item_bytes;
	staged->section->item_count++;
	staged->slot_items++;
}

bool burst_has_room(const struct switched *switched)
{
	const struct burst *oldest = TAILQ_FIRST(&switched->bursts);
	uint32_t open = oldest ? switched->next_sequence - oldest->first_sequence : 0;

	/* A slot may start a frame for each of its rows. */
	return open + switched->frames_staged + XG_SLOT_ROWS <= XG_OPEN_REQUESTS;
}

static void begin_burst(struct switched *switched, uint8_t flags)
{
	struct burst *burst = TAILQ_FIRST(&switched->free_bursts);

	assert(burst); /* Each burst in use holds a slot, and the slot in hand is in none. */
	TAILQ_REMOVE(&switched->free_bursts, burst, link);
	*burst = (struct burst){ .first_sequence = switched->next_sequence, .answered_at = NEVER };
	TAILQ_INIT(&burst->slots);
	TAILQ_INSERT_TAIL(&switched->bursts, burst, link);
	switched->filling = burst;
	switched->filling_flags = flags;
	switched->generation++;
}

static void end_burst(struct switched *switched, struct burst *burst)
{
	TAILQ_REMOVE(&switched->bursts, burst, link);
	TAILQ_INSERT_HEAD(&switched->free_bursts, burst, link);
}

/* The rest of the bag has the table as it was when the pass was planned. */
static void check_for_replacement(const struct slot *slot, uint32_t row)
{
	const struct batch *batch = slot->batch;

	if (table_row_changed(slot->table, row, batch->publication, batch->catalog->publication))
		slot_meet_publication(slot);
}

void burst_add(struct switched *switched, struct slot *slot)
{
	if (switched->filling_flags != slot->flags)
		burst_send(switched);
	if (!switched->filling)
		begin_burst(switched, slot->flags);
	switched->slot_serial++;
	slot->proof_due = 0;
	for (uint32_t i = 0; i < slot->count; i++) {
		slot->proof_due += table_proof(slot->table, slot->rows[i], slot->segment);
		stage_row(switched, slot, slot->rows[i]);
	}
	TAILQ_INSERT_TAIL(&switched->filling->slots, slot, link);
	if (is_cancellation(slot->flags))
		return;
	for (uint32_t i = 0; slot->table->epochs && i < slot->count; i++)
		check_for_replacement(slot, slot->rows[i]);
	slot->generation = switched->generation;
	slot->arrived = slot->nack_count = 0;
	slot->nacked = slot->partial = NULL;
	slot->burst = switched->filling;
	slot->burst->flight.wholes++;
	slot->burst->flight.units += slot->count;
	switched->window.in_flight += slot->count;
}

void burst_send(struct switched *switched)
{
	const struct channel *channel = switched->channel;
	struct burst *burst = switched->filling;
	struct slot *slot;

	if (!burst)
		return;
	/* Each rank starts after itself, so that they don't all ask the same owner first. */
	for (int step = 1; step < channel->config->size; step++) {
		uint32_t owner = (channel->config->rank + step) % channel->config->size;

		if (switched->staged[owner].bytes)
			send_staged(switched, owner);
	}
	switched->frames_staged = 0;
	switched->filling = NULL;
	if (is_cancellation(switched->filling_flags)) {
		TAILQ_FOREACH(slot, &burst->slots, link)
			slot_release(switched, slot);
		end_burst(switched, burst);
		return;
	}
	window_launch(&switched->window, &burst->flight, channel->now);
	switched->timer.started = channel->now;
}

void burst_remove(struct switched *switched, struct slot *slot)
{
	uint64_t now = switched->channel->now;
	struct burst *burst = slot->burst;

	switched->window.in_flight -= slot->count;
	slot->burst = NULL;
	TAILQ_REMOVE(&burst->slots, slot, link);
	if (!TAILQ_EMPTY(&burst->slots))
		return;
	for (uint32_t i = 0; i < burst->frames; i++)
		switched->sent[(burst->first_sequence + i) % XG_OPEN_REQUESTS].burst = NULL;
	window_land(&switched->window, &burst->flight, now);
	switched->paused_until = now + window_pause(&switched->window);
	switched->probed_bursts = burst->probed ? switched->probed_bursts + 1 : 0;
	end_burst(switched, burst);
}

void burst_send_probe(struct switched *switched, uint32_t owner)
{
	uint32_t sequence = switched->staged[owner].last_sequence % PROBE_BIT;

	switched->channel->stats.probes++;
	send_request(switched, owner, XG_FLAG_FENCE | XG_FLAG_URGENT, sequence | PROBE_BIT,
		     sizeof(struct xg_get));
}
