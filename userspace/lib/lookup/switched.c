// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Gives entries their slots, and keeps the window full. */
#include <math.h>
#include <stdlib.h>

#include "switched.h"

#define FRAME_ROWS 5 /* full vectors */
#define EFFICIENT_ROWS 4096
#define FEWEST_EFFICIENT_ROWS 64
#define EFFICIENT_FRAMES_OF_A_PEER 4
#define EFFICIENT_TIME (2 * MS) /* on the link */
#define MOST_ROWS 16384
#define TURN_SLOTS 32 /* of one batch, before it is the next one's turn */
#define DIRECT_EXPANSION 8
#define LEAST_SHARE (1.0 / 16) /* so that a rank finds out when the switches have recovered */

struct switched *switched_new(struct channel *channel)
{
	const struct job_config *config = channel->config;
	struct switched *switched =
		calloc(1, sizeof(*switched) + config->size * sizeof(*switched->staged));

	if (!switched)
		return NULL;
	switched->channel = channel;
	switched->most_slots = min((uint64_t)config->buffer_frames * FRAME_ROWS, XG_SLOTS);
	switched->next_sequence = switched->generation = config->first_round;
	switched->share = 1;
	window_init(&switched->window, &channel->path, FRAME_ROWS,
		    (double)EFFICIENT_ROWS / FRAME_ROWS, (double)MOST_ROWS / FRAME_ROWS);
	TAILQ_INIT(&switched->retries);
	TAILQ_INIT(&switched->bursts);
	TAILQ_INIT(&switched->free_bursts);
	for (int i = 0; i < XG_SLOTS; i++)
		TAILQ_INSERT_TAIL(&switched->free_bursts, &switched->burst_pool[i], link);
	return switched;
}

/* A slot's items for one owner must fit in one frame. */
uint32_t switched_longest_entry(const struct channel *channel, const struct xg_table *table)
{
	uint32_t room =
		channel->switched_body_limit - sizeof(struct xg_get) - sizeof(struct xg_section);

	return min(room / xg_item_bytes(table->index_bits), XG_SLOT_ROWS);
}

static struct weighing weighing_now(const struct switched *switched)
{
	const struct xg_stats *stats = &switched->channel->stats;

	return (struct weighing){ switched->window.delivered, stats->bytes_in, stats->bytes_out };
}

/* In the busier direction. */
static uint64_t bytes_since(const struct switched *switched, const struct weighing *then)
{
	struct weighing now = weighing_now(switched);

	return max(now.bytes_in - then->bytes_in, now.bytes_out - then->bytes_out);
}

/* The direct route takes several times the bytes, so it relieves nobody if the link is in use. */
static bool link_has_room(const struct switched *switched)
{
	const struct channel *channel = switched->channel;
	uint64_t frames =
		howmany(bytes_since(switched, &switched->at_last_batch), channel->body_limit);
	/* Cache hits make the measured time too short, since they move rows in few bytes. */
	uint64_t frame_time = nominal_frame_time(channel->config) ?: channel->path.frame_time;

	return frames * frame_time * DIRECT_EXPANSION < channel->now - switched->last_batch_time;
}

bool switched_admit_batch(struct switched *switched)
{
	switched->credit += switched->share;
	if (switched->credit < 1)
		return false;
	switched->credit--;
	switched->share = switched->told_busy && link_has_room(switched)
				  ? fmax(switched->share / 2, LEAST_SHARE)
				  : fmin(switched->share + LEAST_SHARE, 1);
	switched->told_busy = false;
	switched->at_last_batch = weighing_now(switched);
	switched->last_batch_time = switched->channel->now;
	return true;
}

void switched_plan(struct batch *batch)
{
	const struct leg *leg;

	STAILQ_FOREACH(leg, &batch->switched, link) {
		size_t segments = row_segments(table_dim(leg->table));

		batch->pending += leg->list.entry_count * segments;
		batch->channel->stats.remote_rows += leg->list.id_count * segments;
	}
}

/* The lowest, since a switch may have entries for only the first few. */
static struct slot *take_slot(struct switched *switched)
{
	uint32_t word = 0, bit;

	while (!~switched->slot_busy[word])
		word++;
	bit = __builtin_ctzll(~switched->slot_busy[word]);
	switched->slot_busy[word] |= 1ULL << bit;
	switched->busy_slots++;
	return &switched->slots[word * 64 + bit];
}

void slot_release(struct switched *switched, struct slot *slot)
{
	size_t index = slot - switched->slots;

	switched->slot_busy[index / 64] &= ~(1ULL << index % 64);
	switched->busy_slots--;
	if (slot->batch)
		slot->batch->pending--;
}

static bool may_send(const struct switched *switched)
{
	return switched->window.in_flight < window_limit(&switched->window) &&
	       burst_has_room(switched);
}

/* Like ones together, since slots that differ in their flags can't share a frame. */
static void send_retries(struct switched *switched)
{
	while (!TAILQ_EMPTY(&switched->retries) && may_send(switched)) {
		struct slot *slot = TAILQ_FIRST(&switched->retries), *next;
		uint8_t flags = slot->flags;

		for (; slot && may_send(switched); slot = next) {
			next = TAILQ_NEXT(slot, link);
			if (slot->flags != flags)
				continue;
			TAILQ_REMOVE(&switched->retries, slot, link);
			burst_add(switched, slot);
		}
	}
}

/*
 * A row may cost the link a few bytes or a whole vector, as the caches decide. Where rows are dear,
 * few of them make up for a burst's headers, and more would only crowd out other flows.
 */
static void weigh_rows(struct switched *switched)
{
	const struct channel *channel = switched->channel;
	uint64_t rows = switched->window.delivered - switched->weighed.rows, bytes, frames;

	if (rows < EFFICIENT_ROWS)
		return;
	bytes = bytes_since(switched, &switched->weighed);
	frames = max((uint64_t)EFFICIENT_FRAMES_OF_A_PEER * channel->config->size,
		     EFFICIENT_TIME / max(channel->path.frame_time, US));
	switched->window.efficient =
		(double)clamp(frames * channel->switched_body_limit * rows / max(bytes, 1),
			      FEWEST_EFFICIENT_ROWS, EFFICIENT_ROWS);
	switched->weighed = weighing_now(switched);
}

bool switched_begin_sending(struct switched *switched)
{
	weigh_rows(switched);
	recover_lost_slots(switched);
	/* Topping up slot by slot would send nearly empty frames. */
	if (switched->channel->now < switched->paused_until ||
	    switched->window.in_flight > window_limit(&switched->window) / 2)
		return false;
	send_retries(switched);
	return switched->busy_slots <= switched->most_slots / 2;
}

static void send_next_slot(struct switched *switched, struct batch *batch, const struct leg *leg)
{
	struct entries *left = &batch->unsent_entries;
	struct slot *slot = take_slot(switched);

	if (!left->count)
		*left = list_entries(&leg->list);
	*slot = (struct slot){ .batch = batch,
			       .target = leg->list.targets[leg->list.entry_count - left->count],
			       .table = leg->table,
			       .rows = left->indexes,
			       .segment = batch->unsent_segment,
			       .count = *left->lengths,
			       .flags = leg->table->request_flags };
	entries_take(left, 1);
	if (!left->count && ++batch->unsent_segment == row_segments(table_dim(leg->table))) {
		batch->unsent_segment = 0;
		STAILQ_REMOVE_HEAD(&batch->switched, link);
	}
	burst_add(switched, slot);
}

bool switched_send_turn(struct switched *switched, struct batch *batch)
{
	int sent = 0;

	for (; sent < TURN_SLOTS && !STAILQ_EMPTY(&batch->switched) &&
	       switched->busy_slots < switched->most_slots && may_send(switched);
	     sent++)
		send_next_slot(switched, batch, STAILQ_FIRST(&batch->switched));
	return sent;
}

uint64_t switched_end_sending(struct switched *switched)
{
	burst_send(switched);
	return min(recover_watch(switched), switched->channel->now < switched->paused_until
						    ? switched->paused_until
						    : NEVER);
}

void switched_evict(struct switched *switched, const struct xg_table *table, const uint32_t *rows,
		    size_t count)
{
	uint32_t longest = switched_longest_entry(switched->channel, table);

	for (uint32_t segment = 0; segment < row_segments(table_dim(table)); segment++) {
		for (size_t at = 0; at < count && switched->busy_slots < XG_SLOTS; at += longest) {
			struct slot *slot = take_slot(switched);

			*slot = (struct slot){ .table = table,
					       .rows = rows + at,
					       .segment = segment,
					       .count = min(count - at, longest),
					       .flags = XG_FLAG_BYPASS | XG_FLAG_CANCEL |
							XG_FLAG_EVICT };
			burst_add(switched, slot);
		}
	}
	burst_send(switched);
}

void switched_list_awaited(const struct switched *switched, struct rank_set *ranks)
{
	for (size_t i = 0; i < XG_OPEN_REQUESTS; i++)
		if (switched->sent[i].burst)
			rank_set_add(ranks, switched->sent[i].owner);
}
