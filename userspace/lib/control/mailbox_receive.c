// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The receiving side of the mailbox: it asks for chunks, takes them in, and finds losses. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mailbox_state.h"

#define CHUNKS_AHEAD 2	     /* to prefetch */
#define FEWEST_TURN_CHUNKS 4 /* since each turn costs a FETCH */

static uint32_t count_of(uint64_t chunks)
{
	return __builtin_popcountll(chunks);
}

/* Puts the next chunks of a message in flight. Returns NULL if the job has ended. */
static struct grant *add_grant(struct mailbox *mailbox, struct receive *receive, uint32_t chunks)
{
	struct grant *grant = TAILQ_FIRST(&mailbox->free_grants);

	if (grant)
		TAILQ_REMOVE(&mailbox->free_grants, grant, link);
	else
		grant = malloc(sizeof(*grant));
	if (!grant) {
		channel_fail(mailbox->channel, -ENOMEM, "out of memory");
		return NULL;
	}
	*grant = (struct grant){
		.first = receive->next_chunk,
		.missing = (1ULL << chunks) - 1,
		.lost_at = NEVER,
		.flight = { .sent_at = mailbox->channel->now, .wholes = chunks, .parts = chunks }
	};
	TAILQ_INSERT_TAIL(&receive->grants, grant, link);
	receive->begun = true;
	receive->next_chunk += chunks;
	receive->chunks_in_flight += chunks;
	mailbox->window.in_flight += chunks;
	return grant;
}

static void remove_grant(struct mailbox *mailbox, struct receive *receive, struct grant *grant)
{
	receive->chunks_in_flight -= count_of(grant->missing);
	mailbox->window.in_flight -= count_of(grant->missing);
	TAILQ_REMOVE(&receive->grants, grant, link);
	TAILQ_INSERT_HEAD(&mailbox->free_grants, grant, link);
}

static void send_fetch(struct mailbox *mailbox, const struct receive *receive, struct grant *grant)
{
	uint32_t chunks = count_of(grant->missing);
	struct channel *channel = mailbox->channel;
	struct xg_fetch fetch = {
		.wanted = grant->missing,
		.first = grant->first,
		.round = mailbox->round,
		.step = receive->step,
		.gso_frames = grant->repeated ? 1 : window_gso_frames(&mailbox->window),
	};

	grant->asked = true;
	grant->lost_at = NEVER;
	grant->flight = (struct flight){ .units = chunks, .wholes = chunks, .parts = chunks };
	window_launch(&mailbox->window, &grant->flight, channel->now);
	frame_send_body(channel, XG_OP_FETCH, receive->peer, &fetch, sizeof(fetch));
}

/* An opening that arrived whole says nothing about the window. */
static void land_grant(struct mailbox *mailbox, struct grant *grant)
{
	struct channel *channel = mailbox->channel;

	grant->flight.wholes_lost = count_of(grant->missing);
	if (grant->asked || grant->missing)
		window_land(&mailbox->window, &grant->flight, channel->now);
	mailbox->paused_until = channel->now + window_pause(&mailbox->window);
}

void mailbox_cancel(struct mailbox *mailbox, struct receive *receive)
{
	if (!receive->active)
		return;
	while (!TAILQ_EMPTY(&receive->grants))
		remove_grant(mailbox, receive, TAILQ_FIRST(&receive->grants));
	TAILQ_REMOVE(&mailbox->receives, receive, link);
	LIST_REMOVE(receive, peer_link);
	mailbox->receive_count--;
	receive->active = false;
	--*receive->pending;
}

static void suspect(struct mailbox *mailbox, struct grant *grant)
{
	const struct channel *channel = mailbox->channel;

	grant->lost_at =
		min(grant->lost_at, channel->now + path_reorder_time(&channel->path, channel->now));
	mailbox->next_loss = min(mailbox->next_loss, grant->lost_at);
}

/* A sender answers in order, so whatever it should have sent before this chunk is late or lost. */
static void suspect_overtaken(struct mailbox *mailbox, struct receive *receive,
			      struct grant *arrived, uint64_t bit)
{
	for (struct grant *grant = TAILQ_FIRST(&receive->grants); grant != arrived;
	     grant = TAILQ_NEXT(grant, link))
		suspect(mailbox, grant);
	if (arrived->missing && arrived->missing < bit)
		suspect(mailbox, arrived);
}

static void note_arrival(struct mailbox *mailbox, struct receive *receive, struct grant *grant,
			 uint64_t bit)
{
	struct channel *channel = mailbox->channel;

	grant->missing &= ~bit;
	receive->chunks_in_flight--;
	mailbox->window.in_flight--;
	receive->stall = (struct stall){};
	channel_answered(channel, receive->peer);
	probe_timer_restart(&mailbox->timer, channel->now);
	/* Nobody knows when an opening was sent, or which FETCH a repeated chunk answers. */
	grant->flight.timed |= !grant->asked || grant->repeated;
	window_answered(&mailbox->window, &grant->flight, channel->now);
	suspect_overtaken(mailbox, receive, grant, bit);
	if (grant->missing)
		return;
	land_grant(mailbox, grant);
	remove_grant(mailbox, receive, grant);
	if (receive->next_chunk == receive->chunk_count && TAILQ_EMPTY(&receive->grants))
		mailbox_cancel(mailbox, receive);
}

static void learn_length(struct mailbox *mailbox, struct receive *receive, uint64_t total)
{
	if (receive->bytes == ANY_LENGTH) {
		receive->data = malloc(total ?: 1);
		receive->bytes = total;
	}
	if (total && !receive->data)
		channel_fail(mailbox->channel, -ENOMEM, "out of memory for %zu bytes from rank %d",
			     receive->bytes, receive->peer);
	receive->length_known = true;
	receive->chunk_count = chunk_count(mailbox, receive->bytes);
}

bool receives_take_chunk(struct mailbox *mailbox, struct receive *receive,
			 const struct xg_chunk *chunk, bool marked)
{
	size_t bytes = chunk_length(mailbox, chunk->total, chunk->index);
	struct grant *grant;

	if (!receive->length_known)
		learn_length(mailbox, receive, chunk->total);
	if (mailbox->channel->failure || chunk->total != receive->bytes)
		return false;
	if (!receive->begun && chunk->opening)
		add_grant(mailbox, receive, min(chunk->opening, receive->chunk_count));
	TAILQ_FOREACH(grant, &receive->grants, link)
		if (chunk->index - grant->first < GRANT_CHUNKS &&
		    grant->missing >> (chunk->index - grant->first) & 1)
			break;
	if (!grant) {
		if (path_is_lossy(&mailbox->channel->path, mailbox->channel->now))
			path_misjudged(&mailbox->channel->path);
		return true;
	}
	if (bytes)
		memcpy((char *)receive->data + (size_t)chunk->index * mailbox->chunk_bytes,
		       chunk + 1, bytes);
	prefetch_chunk(mailbox, receive->data, receive->bytes, chunk->index + CHUNKS_AHEAD);
	grant->flight.marked |= marked;
	note_arrival(mailbox, receive, grant, 1ULL << (chunk->index - grant->first));
	return true;
}

/* A pong follows all that its sender had sent when the ping reached it. */
void receives_take_pong(struct mailbox *mailbox, struct receive *receive,
			const struct xg_ping *pong)
{
	struct grant *grant;

	if (!pong->offered)
		return;
	if (!receive->begun) {
		grant = add_grant(mailbox, receive, 1);
		if (grant)
			send_fetch(mailbox, receive, grant);
		return;
	}
	TAILQ_FOREACH(grant, &receive->grants, link)
		if (grant->flight.sent_at <= pong->sent_at)
			suspect(mailbox, grant);
}

static void refetch(struct mailbox *mailbox, struct receive *receive, struct grant *grant)
{
	struct channel *channel = mailbox->channel;

	channel->stats.retries++;
	path_lost(&channel->path, channel->now);
	channel_stalled(channel, &receive->stall, receive->peer);
	land_grant(mailbox, grant);
	TAILQ_REMOVE(&receive->grants, grant, link);
	TAILQ_INSERT_TAIL(&receive->grants, grant, link);
	grant->repeated = true;
	send_fetch(mailbox, receive, grant);
}

static void refetch_lost(struct mailbox *mailbox)
{
	struct receive *receive;

	mailbox->next_loss = NEVER;
	TAILQ_FOREACH(receive, &mailbox->receives, link) {
		for (struct grant *grant = TAILQ_FIRST(&receive->grants), *next; grant;
		     grant = next) {
			next = TAILQ_NEXT(grant, link);
			if (grant->lost_at <= mailbox->channel->now)
				refetch(mailbox, receive, grant);
			mailbox->next_loss = min(mailbox->next_loss, grant->lost_at);
		}
	}
}

/*
 * Senders take short turns, and each has an even share of the window. Otherwise all of it ends up
 * queued at one sender, whose own fetches then wait behind that queue while other links are idle.
 */
static void fill_window(struct mailbox *mailbox)
{
	uint32_t limit = window_limit(&mailbox->window);
	uint32_t turn = clamp(window_gso_frames(&mailbox->window), min(FEWEST_TURN_CHUNKS, limit),
			      clamp(limit / 4, min(FEWEST_TURN_CHUNKS, limit), GRANT_CHUNKS));
	uint32_t share = max(limit / mailbox->receive_count, 2ULL * turn);

	for (uint32_t passed = 0; passed < mailbox->receive_count; passed++) {
		struct receive *receive = TAILQ_FIRST(&mailbox->receives);
		uint32_t chunks = receive->length_known
					  ? min(receive->chunk_count - receive->next_chunk, turn)
					  : 0;

		if (mailbox->window.in_flight + (chunks ?: 1) > limit)
			return;
		if (chunks && receive->chunks_in_flight + chunks <= share) {
			struct grant *grant = add_grant(mailbox, receive, chunks);

			if (!grant)
				return;
			send_fetch(mailbox, receive, grant);
			passed = UINT32_MAX;
		}
		TAILQ_REMOVE(&mailbox->receives, receive, link);
		TAILQ_INSERT_TAIL(&mailbox->receives, receive, link);
	}
}

static void probe_senders(struct mailbox *mailbox)
{
	const struct receive *receive;

	TAILQ_FOREACH(receive, &mailbox->receives, link) {
		if (receive->begun && TAILQ_EMPTY(&receive->grants))
			continue;
		mailbox->channel->stats.probes += receive->begun;
		mailbox_send_ping(mailbox, receive->peer, receive->step);
	}
}

uint64_t mailbox_tick(struct mailbox *mailbox)
{
	const struct channel *channel = mailbox->channel;
	uint64_t now = channel->now, resume_at = NEVER;

	if (!mailbox->receive_count)
		return NEVER;
	if (now >= mailbox->next_loss)
		refetch_lost(mailbox);
	if (now >= mailbox->paused_until)
		fill_window(mailbox);
	else
		resume_at = mailbox->paused_until;
	if (probe_timer_expire(&mailbox->timer, &channel->path, now))
		probe_senders(mailbox);
	return min(min(mailbox->next_loss, resume_at),
		   probe_timer_deadline(&mailbox->timer, &channel->path, now));
}
