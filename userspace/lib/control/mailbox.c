// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The mailbox's rounds, and the way from a frame to its offer or its receive. */
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "mailbox_state.h"

#define EFFICIENT_FRAMES 32
/* A peer has two openings on their way at most. More chunks are dropped, and asked for later. */
#define MOST_EARLY_CHUNKS (4 * GRANT_FRAMES)
/* Openings mostly come early, and are then copied twice. */
#define OPENING_BYTES (72 << 10)
/*
 * All of a rank's openings may be this long, unless losses or marks have cut its window. Ranks that
 * send in step keep every link busy, which they can't when each fetch waits in its sender's queue.
 */
#define BURST_TIME (50 * MS)
#define BURST_FRAMES 320
/* Spare room for early chunks is kept up to this size, since new memory costs page faults. */
#define SPARE_BYTES (1 << 20)

static uint32_t chunk_bytes_of(const struct job_config *config)
{
	return xg_forwarded_body_limit(config->mtu) - sizeof(struct xg_chunk);
}

struct mailbox *mailbox_new(struct channel *channel)
{
	const struct job_config *config = channel->config;
	struct mailbox *mailbox =
		calloc(1, sizeof(*mailbox) + config->size * sizeof(*mailbox->peers));

	if (!mailbox)
		return NULL;
	mailbox->channel = channel;
	mailbox->chunk_bytes = chunk_bytes_of(config);
	mailbox->round = config->first_round;
	TAILQ_INIT(&mailbox->receives);
	TAILQ_INIT(&mailbox->spares);
	tracker_init(&mailbox->tracker, channel, EFFICIENT_FRAMES);
	for (int rank = 0; rank < config->size; rank++) {
		TAILQ_INIT(&mailbox->peers[rank].early);
		mailbox->peers[rank].round = mailbox->round;
	}
	return mailbox;
}

static void drop_early_chunk(struct mailbox *mailbox, struct mailbox_peer *peer,
			     struct early_chunk *chunk)
{
	TAILQ_REMOVE(&peer->early, chunk, link);
	peer->early_count--;
	mailbox->early_count--;
	if (mailbox->spare_count == SPARE_BYTES / mailbox->chunk_bytes) {
		free(chunk);
		return;
	}
	TAILQ_INSERT_HEAD(&mailbox->spares, chunk, link);
	mailbox->spare_count++;
}

static struct early_chunk *new_early_chunk(struct mailbox *mailbox)
{
	struct early_chunk *chunk = TAILQ_FIRST(&mailbox->spares);

	if (!chunk)
		return malloc(sizeof(*chunk) + xg_padded(mailbox->chunk_bytes));
	TAILQ_REMOVE(&mailbox->spares, chunk, link);
	mailbox->spare_count--;
	return chunk;
}

/* Keeps only those of the present round. */
static void drop_stale_chunks(struct mailbox *mailbox)
{
	for (int rank = 0; mailbox->early_count && rank < mailbox->channel->config->size; rank++) {
		struct mailbox_peer *peer = &mailbox->peers[rank];

		for (struct early_chunk *chunk = TAILQ_FIRST(&peer->early), *next; chunk;
		     chunk = next) {
			next = TAILQ_NEXT(chunk, link);
			if (chunk->head.round != (uint32_t)mailbox->round)
				drop_early_chunk(mailbox, peer, chunk);
		}
	}
}

void mailbox_free(struct mailbox *mailbox)
{
	if (!mailbox)
		return;
	assert(TAILQ_EMPTY(&mailbox->receives));
	mailbox->round += 2;
	drop_stale_chunks(mailbox);
	while (mailbox->spare_count)
		free(new_early_chunk(mailbox));
	offers_drop_all(mailbox);
	free(mailbox);
}

uint64_t mailbox_round(const struct mailbox *mailbox)
{
	return mailbox->round;
}

void mailbox_enter_round(struct mailbox *mailbox)
{
	mailbox->round++;
	drop_stale_chunks(mailbox);
}

void mailbox_follow(struct mailbox *mailbox, const struct mailbox *first)
{
	mailbox->round = first->round;
}

void mailbox_forget_earlier_rounds(struct mailbox *mailbox)
{
	offers_drop(mailbox, mailbox->round);
}

static uint64_t burst_frames(uint64_t frame_time)
{
	return min(BURST_TIME / max(frame_time, 1), BURST_FRAMES);
}

static uint32_t opening_of(const struct job_config *config, uint64_t burst, uint32_t peers)
{
	return clamp(burst / max(peers, 1), 1,
		     min(OPENING_BYTES / chunk_bytes_of(config), GRANT_FRAMES));
}

uint32_t mailbox_opening(const struct mailbox *mailbox, uint32_t peers)
{
	const struct channel *channel = mailbox->channel;
	const struct window *window = &mailbox->tracker.window;
	uint64_t burst =
		burst_frames(nominal_frame_time(channel->config) ?: channel->path.frame_time);

	return opening_of(channel->config,
			  max(min(burst, (uint64_t)window->congestion), window_limit(window)),
			  peers);
}

size_t mailbox_nominal_opening(const struct job_config *config)
{
	return (size_t)chunk_bytes_of(config) *
	       opening_of(config, burst_frames(nominal_frame_time(config)), config->size - 1);
}

void mailbox_expect(struct mailbox *mailbox, struct receive *receive)
{
	struct mailbox_peer *peer = &mailbox->peers[receive->peer];

	*receive = (struct receive){ .peer = receive->peer,
				     .step = receive->step,
				     .publication = receive->publication,
				     .data = receive->data,
				     .bytes = receive->bytes,
				     .pending = receive->pending,
				     .length_known = receive->on_offer,
				     .chunk_count = receive->on_offer
							    ? chunk_count(mailbox, receive->bytes)
							    : 0,
				     .active = true };
	grant_queue_init(&receive->queue, receive->peer);
	TAILQ_INSERT_TAIL(&mailbox->receives, receive, link);
	LIST_INSERT_HEAD(&peer->receives, receive, peer_link);
	mailbox->receive_count++;
	++*receive->pending;
	probe_timer_restart(&mailbox->tracker.timer, mailbox->channel->now);
	for (struct early_chunk *chunk = TAILQ_FIRST(&peer->early), *next; chunk; chunk = next) {
		next = TAILQ_NEXT(chunk, link);
		if (chunk->head.round != (uint32_t)mailbox->round ||
		    chunk->head.step != receive->step)
			continue;
		if (receive->active && !receives_take_chunk(mailbox, receive, &chunk->head, false))
			mailbox->channel->stats.frames_rejected++;
		drop_early_chunk(mailbox, peer, chunk);
	}
}

bool mailbox_is_expecting(const struct mailbox *mailbox)
{
	return mailbox->receive_count;
}

static struct receive *find_receive(const struct mailbox *mailbox, int peer, uint32_t round,
				    uint8_t step)
{
	struct receive *receive;

	LIST_FOREACH(receive, &mailbox->peers[peer].receives, peer_link)
		if (receive->step == step &&
		    round == (uint32_t)mailbox_round_of(mailbox, step, receive->publication))
			break;
	return receive;
}

/* A peer can't be more than one round ahead, since no meeting ends without this rank. */
static void keep_early_chunk(struct mailbox *mailbox, const struct incoming *frame)
{
	const struct xg_chunk *head = (const struct xg_chunk *)frame->body;
	struct mailbox_peer *peer = &mailbox->peers[frame->header->source];
	struct early_chunk *chunk;

	if (head->step >= STEP_PUBLICATION || head->round - (uint32_t)mailbox->round > 1 ||
	    head->index >= head->opening || peer->early_count == MOST_EARLY_CHUNKS)
		return;
	chunk = new_early_chunk(mailbox);
	if (!chunk)
		return;
	memcpy(&chunk->head, head, frame->bytes);
	TAILQ_INSERT_TAIL(&peer->early, chunk, link);
	peer->early_count++;
	mailbox->early_count++;
}

static bool take_chunk(struct mailbox *mailbox, const struct incoming *frame)
{
	const struct xg_chunk *chunk = (const struct xg_chunk *)frame->body;
	struct receive *receive;

	if (frame->bytes < sizeof(*chunk) || chunk->total > MOST_MESSAGE_BYTES ||
	    chunk->index >= chunk_count(mailbox, chunk->total) || chunk->opening > GRANT_FRAMES ||
	    frame->bytes - sizeof(*chunk) !=
		    xg_padded(chunk_length(mailbox, chunk->total, chunk->index)))
		return false;
	receive = find_receive(mailbox, frame->header->source, chunk->round, chunk->step);
	if (receive)
		return receives_take_chunk(mailbox, receive, chunk, frame->marked);
	keep_early_chunk(mailbox, frame);
	return true;
}

void mailbox_ping(struct mailbox *mailbox, int peer)
{
	channel_ping(mailbox->channel, peer, mailbox->round, XG_NO_STEP);
}

static void take_pong(struct mailbox *mailbox, int peer, const struct xg_ping *pong)
{
	struct receive *receive = find_receive(mailbox, peer, pong->round, pong->step);
	struct channel *channel = mailbox->channel;

	channel_answered(channel, peer);
	path_answered(&channel->path, min(pong->sent_at, channel->now), channel->now);
	if (pong->round == (uint32_t)mailbox->round)
		mailbox->peers[peer].round = pong->entered;
	if (receive)
		receives_take_pong(mailbox, receive, pong);
}

bool mailbox_has_entered(const struct mailbox *mailbox, int peer)
{
	return mailbox->peers[peer].round - (uint32_t)mailbox->round <= 1;
}

void mailbox_list_awaited(const struct mailbox *mailbox, struct rank_set *ranks)
{
	const struct receive *receive;

	TAILQ_FOREACH(receive, &mailbox->receives, link)
		rank_set_add(ranks, receive->peer);
}

bool mailbox_receive(struct mailbox *mailbox, const struct incoming *frame)
{
	uint8_t opcode = frame->header->bth.opcode;
	int peer = frame->header->source;

	if (opcode == XG_OP_CHUNK)
		return take_chunk(mailbox, frame);
	if (frame->bytes !=
	    (opcode == XG_OP_FETCH ? sizeof(struct xg_fetch) : sizeof(struct xg_ping)))
		return false;
	if (opcode == XG_OP_FETCH)
		offers_take_fetch(mailbox, peer, (const struct xg_fetch *)frame->body);
	else if (opcode == XG_OP_PING)
		offers_take_ping(mailbox, peer, (const struct xg_ping *)frame->body);
	else
		take_pong(mailbox, peer, (const struct xg_ping *)frame->body);
	return true;
}
