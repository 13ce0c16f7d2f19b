// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Takes in responses. Nothing reaches a task's sum before its proof has been checked. */
#include "requester.h"

/* Asks again for the rows that a switch took out of a request and then couldn't serve. */
static void keep_nacked_rows(struct requester *requester, struct slot *slot)
{
	const struct xg_table *table = slot->task->segment.table;

	for (uint32_t i = 0; i < slot->nack_count; i++)
		slot->rows[i] = (slot->nacks[i] - table->first_address) / table->segments;
	slot->count = slot->nack_count;
	requester->channel->stats.refetches += slot->nack_count;
}

static bool asked_for(const struct slot *slot, const struct xg_record *nack)
{
	struct segment segment = slot->task->segment;

	for (uint32_t i = 0; i < slot->count; i++)
		if (segment_address(segment, slot->rows[i]) == *xg_record_address(nack))
			return nack->proof == segment_proof(segment, slot->rows[i]);
	return false;
}

static void add_partial(struct slot *slot, const struct xg_vector *vector)
{
	if (!slot->has_partial)
		pooled_clear(&slot->partial);
	slot->has_partial = true;
	pooled_add_vector(&slot->partial, slot->task->segment, vector);
}

/* Switches may have mixed any rows, so only the whole of a slot can be checked. */
static void take_share(struct requester *requester, struct slot *slot,
		       const struct xg_vector *vector)
{
	const struct xg_record *head = &vector->head;
	struct task *task = slot->task;
	bool nack = head->kind == XG_RECORD_NACK;
	bool last;

	slot->arrived += head->count;
	slot->proof_due -= head->proof;
	last = slot->arrived >= slot->total;
	if ((last && (slot->arrived > slot->total || slot->proof_due)) ||
	    (nack && !asked_for(slot, head))) {
		recover_slot(requester, slot, RETRY_PROOF_FAILED);
		return;
	}
	if (nack)
		slot->nacks[slot->nack_count++] = *xg_record_address(head);
	else if (last)
		pooled_add_vector(&task->pooled, task->segment, vector);
	else
		add_partial(slot, vector);
	if (!last)
		return;
	if (slot->has_partial)
		pooled_add_sum(&task->pooled, task->segment, &slot->partial);
	keep_nacked_rows(requester, slot);
	if (slot->count)
		recover_slot(requester, slot, RETRY_NACKED);
	else
		slot_conclude(requester, slot);
}

/* Past the switches, each owner's vector can be checked alone, and kept whatever else is lost. */
static void take_piece(struct requester *requester, struct slot *slot,
		       const struct xg_vector *vector, uint32_t owner)
{
	struct task *task = slot->task;
	uint32_t count = 0, kept = 0;
	uint64_t proof = 0;

	for (uint32_t i = 0; i < slot->count; i++) {
		if (owner_of(requester, slot->rows[i]) != owner)
			continue;
		proof += segment_proof(task->segment, slot->rows[i]);
		count++;
	}
	if (!count || vector->head.kind != XG_RECORD_VECTOR)
		return;
	if (count != vector->head.count || proof != vector->head.proof) {
		recover_slot(requester, slot, RETRY_PROOF_FAILED);
		return;
	}
	pooled_add_vector(&task->pooled, task->segment, vector);
	for (uint32_t i = 0; i < slot->count; i++)
		if (owner_of(requester, slot->rows[i]) != owner)
			slot->rows[kept++] = slot->rows[i];
	slot->count = kept;
	requester->staged[owner].stall = (struct stall){};
	if (!kept)
		slot_conclude(requester, slot);
}

static void take_record(struct requester *requester, const struct xg_vector *vector,
			const struct incoming *response)
{
	const struct xg_record *head = &vector->head;
	struct slot *slot = &requester->slots[head->slot];

	if (!slot->burst || slot->generation != head->generation)
		return;
	if (head->words && head->words != segment_words(slot->task->segment))
		return;
	requester->channel->stats.vectors_in += head->words != 0;
	probe_timer_restart(&requester->timer, requester->channel->now);
	slot->burst->flight.marked |= response->marked;
	window_answered(&requester->window, &slot->burst->flight, requester->channel->now);
	if ((slot->flags & (XG_FLAG_BYPASS | XG_FLAG_PER_ROW)) == XG_FLAG_BYPASS)
		take_piece(requester, slot, vector, response->header->source);
	else
		take_share(requester, slot, vector);
}

bool requester_receive(struct requester *requester, const struct incoming *response)
{
	DEFAULT_FLOAT_MODE;

	for (uint32_t at = 0; at < response->bytes;) {
		const struct xg_record *head = (const void *)(response->body + at);
		uint32_t left = response->bytes - at;

		if (left < sizeof(*head) || !xg_record_valid(head) || left < xg_record_size(head))
			return false;
		if (head->kind == XG_RECORD_ACK)
			recover_take_ack(requester, head);
		else
			take_record(requester, (const struct xg_vector *)head, response);
		at += xg_record_size(head);
	}
	return true;
}
