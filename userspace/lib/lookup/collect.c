// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Takes in responses. Nothing reaches a bag's sum before its proof has been checked. */
#include "switched.h"

/* The publisher waits for a batch, so a wrong epoch after this many passes is from an old line. */
#define PASSES_TO_CATCH_UP 2

static enum lane_type type_of(const struct slot *slot)
{
	return table_lanes(slot->table, false);
}

static uint32_t lanes_of(const struct slot *slot)
{
	return table_segment_lanes(slot->table, slot->segment);
}

static void add_record(const struct slot *slot, struct target *target, uint32_t column,
		       const struct xg_record *record)
{
	const uint32_t *lanes = xg_record_lanes(record);
	uint32_t units[XG_VECTOR_LANES];

	if (type_of(slot) == LANES_UNITS) {
		lanes = memcpy(units, lanes, record->words * sizeof(uint64_t));
		units_from_words(units, 2 * record->words);
		if (record->flags & XG_RECORD_NONFINITE)
			slot->target->redo = REDO_CAREFULLY;
	}
	sums_add(&target, 1, type_of(slot), column, lanes_of(slot), lanes);
}

static bool add_to_partial(struct slot *slot, const struct xg_record *record)
{
	struct target partial = { .sum = slot->partial };

	if (!partial.sum) {
		partial.sum = bump_take(&slot->batch->scratch, XG_VECTOR_LANES, sizeof(int64_t));
		if (!partial.sum)
			return false;
		sum_clear(partial.sum, type_of(slot), XG_VECTOR_LANES);
		slot->partial = partial.sum;
	}
	add_record(slot, &partial, 0, record);
	return true;
}

/* A sum of units has 64 bits a column, which add like words. */
static void add_partial_to_target(const struct slot *slot)
{
	uint32_t width = type_of(slot) == LANES_UNITS ? 2 : 1;
	bool integers = type_of(slot) == LANES_UNITS || type_of(slot) == LANES_WORDS;

	sums_add(&slot->target, 1, integers ? LANES_WORDS : LANES_FLOAT,
		 width * slot->segment * SEGMENT_COLUMNS, width * lanes_of(slot), slot->partial);
}

/*
 * Notes a row that a switch took out of a request and then couldn't serve. A switch knows nothing
 * of replaced rows, so the row's share of the proof is this rank's own.
 */
static bool take_nack(struct slot *slot, const struct xg_record *nack)
{
	slot->nacked =
		slot->nacked ?: bump_take(&slot->batch->scratch, slot->count, sizeof(uint32_t));
	for (uint32_t i = 0; slot->nacked && i < slot->count; i++) {
		uint64_t proof = table_proof(slot->table, slot->rows[i], slot->segment);

		if (table_address(slot->table, slot->rows[i], slot->segment) !=
			    *xg_record_address(nack) ||
		    (uint32_t)proof != (uint32_t)nack->proof)
			continue;
		slot->nacked[slot->nack_count++] = slot->rows[i];
		slot->proof_due -= proof;
		return true;
	}
	return false;
}

static void conclude(struct switched *switched, struct slot *slot)
{
	if (slot->partial)
		add_partial_to_target(slot);
	if (slot->nack_count) {
		recover_slot(switched, slot, RETRY_NACKED);
		return;
	}
	burst_remove(switched, slot);
	slot_release(switched, slot);
}

/* The right rows came, but some are older or newer than this rank expects. */
static bool is_of_another_epoch(const struct slot *slot)
{
	return slot->proof_due && !(uint32_t)slot->proof_due;
}

static void redo_bag(struct switched *switched, struct slot *slot)
{
	switched->channel->stats.retries++;
	slot_meet_publication(slot);
	burst_remove(switched, slot);
	slot_release(switched, slot);
}

/* Switches may have mixed any rows, so only the whole of a slot can be checked. */
static void take_share(struct switched *switched, struct slot *slot, const struct xg_record *record)
{
	bool nack = record->kind == XG_RECORD_NACK, good;

	slot->arrived += record->count;
	slot->proof_due -= nack ? 0 : record->proof;
	good = slot->arrived <= slot->count && (!nack || take_nack(slot, record));
	if (good && slot->arrived < slot->count) {
		if (!nack && !add_to_partial(slot, record))
			recover_slot(switched, slot, RETRY_LOST);
		return;
	}
	if (good && is_of_another_epoch(slot) && slot->batch->passes < PASSES_TO_CATCH_UP) {
		redo_bag(switched, slot);
		return;
	}
	if (!good || slot->proof_due) {
		recover_slot(switched, slot, RETRY_PROOF_FAILED);
		return;
	}
	if (!nack)
		add_record(slot, slot->target, slot->segment * SEGMENT_COLUMNS, record);
	conclude(switched, slot);
}

static void take_record(struct switched *switched, const struct xg_record *record, bool marked)
{
	struct slot *slot = &switched->slots[record->slot];
	struct channel *channel = switched->channel;
	uint8_t format;

	if (!slot->burst || slot->generation != record->generation)
		return;
	format = record_format(type_of(slot));
	if (record->words && (record->words != xg_record_words(lanes_of(slot), format) ||
			      (record->flags & XG_RECORD_FORMATS) != format))
		return;
	channel->stats.vectors_in += record->words != 0;
	probe_timer_restart(&switched->timer, channel->now);
	slot->burst->flight.marked |= marked;
	window_answered(&switched->window, &slot->burst->flight, channel->now);
	take_share(switched, slot, record);
}

bool switched_receive(struct switched *switched, const struct incoming *response)
{
	DEFAULT_FLOAT_MODE;

	for (uint32_t at = 0; at < response->bytes;) {
		const struct xg_record *record = (const void *)(response->body + at);
		uint32_t left = response->bytes - at;

		if (left < sizeof(*record) || !xg_record_valid(record) ||
		    left < xg_record_size(record))
			return false;
		if (record->kind == XG_RECORD_ACK)
			recover_take_ack(switched, record);
		else
			take_record(switched, record, response->marked);
		at += xg_record_size(record);
	}
	return true;
}
