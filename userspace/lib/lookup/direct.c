// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Sends asks, and adds their answers to the bags. */
#include <stdlib.h>

#include "direct.h"

#define EFFICIENT_FRAMES 32

struct direct *direct_new(struct channel *channel)
{
	int size = channel->config->size;
	struct direct *direct = calloc(1, sizeof(*direct) + size * sizeof(*direct->queues));

	if (!direct)
		return NULL;
	direct->channel = channel;
	direct->next_serial = channel->config->first_round;
	/* Every owner should have something to answer, however many there are. */
	tracker_init(&direct->tracker, channel, max(EFFICIENT_FRAMES, 2ULL * size));
	for (int owner = 0; owner < size; owner++)
		grant_queue_init(&direct->queues[owner], owner);
	return direct;
}

static uint8_t *write_piece(uint8_t *to, const struct piece *piece)
{
	const struct entry_format *format = &piece->format;
	struct xg_piece head = {
		.table = piece->leg->table->index,
		.entry_count = format->entry_count,
		.id_count = format->id_count,
		.column = piece->column,
		.lanes = piece->lanes,
		.length_bits = format->length_bits,
		.index_bits = format->index_bits,
		.maximum = piece->leg->type == LANES_MAXIMUM,
		.weighted = format->weighted,
		.memo = piece->memo,
	};

	return mempcpy(mempcpy(to, &head, sizeof(head)), piece->packed, entries_bytes(format));
}

/* GSO needs frames of one size, so one that is nearly full is padded if another follows it. */
static void send_ask(struct direct *direct, struct ask *ask, bool followed)
{
	struct channel *channel = direct->channel;
	uint8_t gso_frames =
		tracker_ask(&direct->tracker, &direct->queues[ask->owner], &ask->grant);
	struct outgoing *frame = frame_begin(channel, XG_OP_ASK, ask->owner);
	struct xg_ask head = { .wanted = ask->grant.missing,
			       .serial = ask->serial,
			       .publication = ask->batch->publication,
			       .lead = ask->lead,
			       .followed = followed && gso_frames > 1 };
	uint32_t bytes = xg_padded(ask->request_bytes);
	uint8_t *to = frame->body + sizeof(head);
	const struct piece *piece;

	STAILQ_FOREACH(piece, &ask->pieces, link) {
		to = write_piece(to, piece);
		head.keys += piece->leg->table->key;
		head.piece_count++;
	}
	if (followed && bytes >= channel->body_limit - channel->body_limit / 16)
		bytes = channel->body_limit;
	memset(to, 0, frame->body + bytes - to);
	memcpy(frame->body, &head, sizeof(head));
	frame->header.bth.gso_frames = gso_frames;
	frame->header.bth.psn = htonl(ask->serial >> 32 & XG_SEQUENCE_MASK);
	frame_send(channel, frame, bytes, gso_frames);
}

/* The room that an answer leaves in its last frame for the lanes of another, or else a whole frame.
 */
static uint32_t lead_after(const struct channel *channel, const struct ask *ask)
{
	uint32_t full = answer_frame_bytes(channel);
	uint32_t room = ask->lead + (ask_parts(channel, ask) - 1) * full -
			roundup(ask->answer_bytes, XG_ANSWER_ALIGNMENT);

	return room > sizeof(struct xg_answer) ? room - sizeof(struct xg_answer) : full;
}

bool direct_send_turn(struct direct *direct, struct batch *batch)
{
	struct ask *ask = STAILQ_FIRST(&batch->unsent_asks), *next;
	const struct channel *channel = direct->channel;
	struct tracker *tracker = &direct->tracker;

	if (!ask || !tracker_has_room(tracker, ask_parts(channel, ask)))
		return false;
	for (uint32_t sent = 1; ask; ask = next, sent++) {
		STAILQ_REMOVE_HEAD(&batch->unsent_asks, link);
		ask->serial = direct->next_serial++;
		tracker_add(tracker, &direct->queues[ask->owner], &ask->grant,
			    ask_parts(channel, ask));
		next = STAILQ_FIRST(&batch->unsent_asks);
		if (next && (next->owner != ask->owner ||
			     !tracker_has_room(tracker, ask_parts(channel, next))))
			next = NULL;
		/* Only asks that leave in one piece are likely to arrive together. */
		if (next && sent % window_gso_frames(&tracker->window))
			next->lead = lead_after(channel, ask);
		send_ask(direct, ask, next);
	}
	return true;
}

/* Adds the lanes of a piece's vectors, counted end to end, from `lane` up to `end`. */
static void add_lanes(const struct piece *piece, uint32_t lane, uint32_t end, const uint8_t *data,
		      uint8_t flags)
{
	enum lane_type type = piece->leg->type;

	if (flags & XG_ANSWER_NONFINITE && type == LANES_UNITS)
		for (uint32_t entry = lane / piece->lanes; entry * piece->lanes < end; entry++)
			piece->targets[entry]->redo = REDO_CAREFULLY;
	while (lane < end) {
		uint32_t within = lane % piece->lanes,
			 lanes = min(piece->lanes - within, end - lane);
		uint32_t count = lanes == piece->lanes ? (end - lane) / lanes : 1;

		leg_deliver(piece->leg, piece->targets + lane / piece->lanes, count,
			    piece->column + within, lanes, data);
		lane += count * lanes;
		data += (size_t)count * lanes * lane_bytes(type);
	}
}

/* Takes the bytes of an answer from `first` up to `end`. */
static void add_answer(const struct ask *ask, uint32_t first, uint32_t end,
		       const struct xg_answer *answer)
{
	const struct piece *piece;

	STAILQ_FOREACH(piece, &ask->pieces, link) {
		uint32_t size = lane_bytes(piece->leg->type), start = piece->answer_offset;
		uint32_t from = max(first, start);
		uint32_t to = min(end, start + piece->entries.count * piece->lanes * size);

		if (from < to)
			add_lanes(piece, (from - start) / size, (to - start) / size,
				  (const uint8_t *)(answer + 1) + (from - first), answer->flags);
	}
	ask->batch->stale |= (answer->flags & XG_ANSWER_STALE) != 0;
}

static struct ask *find_ask(const struct grant_queue *queue, const struct incoming *frame,
			    const struct xg_answer *answer)
{
	struct grant *grant;

	TAILQ_FOREACH(grant, &queue->grants, link) {
		struct ask *ask = (struct ask *)grant;

		if ((uint32_t)ask->serial == answer->serial &&
		    (ask->serial >> 32 & XG_SEQUENCE_MASK) == ntohl(frame->header->bth.psn))
			return ask;
	}
	return NULL;
}

static bool take_part(struct direct *direct, const struct incoming *frame,
		      const struct xg_answer *answer)
{
	struct grant_queue *queue = &direct->queues[frame->header->source];
	uint32_t full = answer_frame_bytes(direct->channel), first, end;
	struct ask *ask = find_ask(queue, frame, answer);

	if (!ask || !grant_awaits(&ask->grant, answer->part)) {
		tracker_unexpected(&direct->tracker);
		return true;
	}
	if (answer->flags & XG_ANSWER_LATER) {
		send_ask(direct, ask, false);
		return true;
	}
	first = answer->part ? ask->lead + (answer->part - 1) * full : 0;
	end = min(ask->lead + answer->part * full, ask->answer_bytes);
	if (answer->bytes != end - first)
		return false;
	add_answer(ask, first, end, answer);
	if (tracker_arrive(&direct->tracker, queue, &ask->grant, answer->part, frame->marked))
		ask->batch->pending--;
	return true;
}

bool direct_receive(struct direct *direct, const struct incoming *frame)
{
	DEFAULT_FLOAT_MODE;

	for (uint32_t at = 0; at < frame->bytes;) {
		const struct xg_answer *answer = (const struct xg_answer *)(frame->body + at);

		if (frame->bytes - at < sizeof(*answer))
			return false;
		at += sizeof(*answer) + roundup(answer->bytes, XG_ANSWER_ALIGNMENT);
		if (at > frame->bytes || !take_part(direct, frame, answer))
			return false;
	}
	return true;
}

void direct_take_pong(struct direct *direct, int peer, const struct xg_ping *pong)
{
	tracker_pong(&direct->tracker, &direct->queues[peer], pong->sent_at);
}

uint64_t direct_watch(struct direct *direct)
{
	struct tracker *tracker = &direct->tracker;
	struct channel *channel = direct->channel;
	bool losses, probes;
	struct grant *grant;

	if (!tracker->window.in_flight)
		return channel->now < tracker->paused_until ? tracker->paused_until : NEVER;
	losses = tracker_losses_due(tracker);
	probes = tracker_probe_due(tracker);
	for (int owner = 0; (losses || probes) && owner < channel->config->size; owner++) {
		struct grant_queue *queue = &direct->queues[owner];

		while (losses && (grant = tracker_take_lost(tracker, queue)))
			send_ask(direct, (struct ask *)grant, false);
		if (!probes || !queue->in_flight)
			continue;
		channel->stats.probes++;
		channel_ping(channel, owner, 0, XG_NO_STEP);
	}
	return tracker_deadline(tracker);
}

void direct_list_awaited(const struct direct *direct, struct rank_set *ranks)
{
	for (int owner = 0; owner < direct->channel->config->size; owner++)
		if (direct->queues[owner].in_flight)
			rank_set_add(ranks, owner);
}
