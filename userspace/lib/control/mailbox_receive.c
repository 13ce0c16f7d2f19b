// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The receiving side of the mailbox: it asks for chunks, and takes them in. */
#include <stdlib.h>
#include <string.h>

#include "common/vectorised.h"
#include "mailbox_state.h"

#define LINE_BYTES 64
#define PREFETCH_BYTES 2048

/* Chunks that one FETCH has asked for, or an opening. */
struct chunk_grant {
	struct grant grant;
	uint32_t first;
};

static uint32_t first_chunk(const struct grant *grant)
{
	return ((const struct chunk_grant *)grant)->first;
}

/* Puts the next chunks of a message in flight. Returns NULL if the job has ended. */
static struct grant *add_grant(struct mailbox *mailbox, struct receive *receive, uint32_t chunks)
{
	struct chunk_grant *added = malloc(sizeof(*added));

	if (!added) {
		channel_fail(mailbox->channel, -ENOMEM, "out of memory");
		return NULL;
	}
	added->first = receive->next_chunk;
	receive->begun = true;
	receive->next_chunk += chunks;
	tracker_add(&mailbox->tracker, &receive->queue, &added->grant, chunks);
	added->grant.premature = mailbox->round - mailbox->channel->config->first_round <= 1;
	return &added->grant;
}

static void send_fetch(struct mailbox *mailbox, struct receive *receive, struct grant *grant)
{
	struct xg_fetch fetch = {
		.wanted = grant->missing,
		.first = first_chunk(grant),
		.round = mailbox_round_of(mailbox, receive->step, receive->publication),
		.step = receive->step,
		.gso_frames = tracker_ask(&mailbox->tracker, &receive->queue, grant),
	};

	frame_send_body(mailbox->channel, XG_OP_FETCH, receive->peer, &fetch, sizeof(fetch));
}

static void fetch_next_chunks(struct mailbox *mailbox, struct receive *receive, uint32_t chunks)
{
	struct grant *grant = add_grant(mailbox, receive, chunks);

	if (grant)
		send_fetch(mailbox, receive, grant);
}

void mailbox_cancel(struct mailbox *mailbox, struct receive *receive)
{
	if (!receive->active)
		return;
	for (struct grant *grant = TAILQ_FIRST(&receive->queue.grants), *next; grant;
	     grant = next) {
		next = TAILQ_NEXT(grant, link);
		tracker_remove(&mailbox->tracker, &receive->queue, grant);
		free(grant);
	}
	TAILQ_REMOVE(&mailbox->receives, receive, link);
	LIST_REMOVE(receive, peer_link);
	mailbox->receive_count--;
	receive->active = false;
	if (!--*receive->pending)
		channel_tell(mailbox->channel, 0);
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

/* Buffers are large and cold, and a chunk is too short for the CPU to fetch ahead by itself. */
VECTORISED static void copy_chunk(char *to, const char *from, size_t bytes)
{
	size_t at = 0;

	for (; at + LINE_BYTES <= bytes; at += LINE_BYTES) {
		__builtin_prefetch(to + at + PREFETCH_BYTES, 1);
		memcpy(to + at, from + at, LINE_BYTES);
	}
	memcpy(to + at, from + at, bytes - at);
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
	TAILQ_FOREACH(grant, &receive->queue.grants, link)
		if (grant_awaits(grant, chunk->index - first_chunk(grant)))
			break;
	if (!grant) {
		tracker_unexpected(&mailbox->tracker);
		return true;
	}
	if (bytes)
		copy_chunk((char *)receive->data + (size_t)chunk->index * mailbox->chunk_bytes,
			   (const char *)(chunk + 1), bytes);
	if (tracker_arrive(&mailbox->tracker, &receive->queue, grant,
			   chunk->index - first_chunk(grant), marked))
		free(grant);
	if (receive->next_chunk == receive->chunk_count && !receive->queue.in_flight)
		mailbox_cancel(mailbox, receive);
	return true;
}

void receives_take_pong(struct mailbox *mailbox, struct receive *receive,
			const struct xg_ping *pong)
{
	if (pong->offered && receive->begun)
		tracker_pong(&mailbox->tracker, &receive->queue, pong->sent_at);
	else if (pong->offered)
		fetch_next_chunks(mailbox, receive, 1);
}

static void refetch_lost(struct mailbox *mailbox)
{
	struct receive *receive;
	struct grant *grant;

	TAILQ_FOREACH(receive, &mailbox->receives, link)
		while ((grant = tracker_take_lost(&mailbox->tracker, &receive->queue)))
			send_fetch(mailbox, receive, grant);
}

/*
 * Senders take turns, and each has an even share of the window. Otherwise all of it ends up queued
 * at one sender, whose own fetches then wait behind that queue while other links are idle.
 */
static void fill_window(struct mailbox *mailbox)
{
	struct tracker *tracker = &mailbox->tracker;
	uint32_t turn = tracker_turn(tracker), passed = 0;
	uint32_t share = max(window_limit(&tracker->window) / mailbox->receive_count, 2ULL * turn);

	while (passed++ < mailbox->receive_count && !mailbox->channel->failure) {
		struct receive *receive = TAILQ_FIRST(&mailbox->receives);
		uint32_t chunks = receive->length_known
					  ? min(receive->chunk_count - receive->next_chunk, turn)
					  : 0;

		if (!tracker_has_room(tracker, chunks ?: 1))
			return;
		if (chunks && receive->queue.in_flight + chunks <= share) {
			fetch_next_chunks(mailbox, receive, chunks);
			passed = 0;
		}
		TAILQ_REMOVE(&mailbox->receives, receive, link);
		TAILQ_INSERT_TAIL(&mailbox->receives, receive, link);
	}
}

static void probe_senders(struct mailbox *mailbox)
{
	const struct receive *receive;

	TAILQ_FOREACH(receive, &mailbox->receives, link) {
		if (receive->begun && !receive->queue.in_flight)
			continue;
		mailbox->channel->stats.probes += receive->begun;
		channel_ping(mailbox->channel, receive->peer,
			     mailbox_round_of(mailbox, receive->step, receive->publication),
			     receive->step);
	}
}

uint64_t mailbox_tick(struct mailbox *mailbox)
{
	if (!mailbox->receive_count)
		return NEVER;
	if (tracker_losses_due(&mailbox->tracker))
		refetch_lost(mailbox);
	fill_window(mailbox);
	if (tracker_probe_due(&mailbox->tracker))
		probe_senders(mailbox);
	return tracker_deadline(&mailbox->tracker);
}
