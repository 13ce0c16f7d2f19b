// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The sending side of the mailbox, which only keeps its offers and answers. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "mailbox_state.h"

static void send_chunks(struct mailbox *mailbox, int peer, const struct offer *offer,
			const struct xg_fetch *fetch, uint32_t opening)
{
	struct xg_chunk head = { .total = offer->bytes,
				 .step = offer->step,
				 .opening = opening,
				 .round = offer->round };
	uint32_t count = chunk_count(mailbox, offer->bytes);

	for (uint64_t wanted = fetch->wanted; wanted; wanted &= wanted - 1) {
		uint64_t index = (uint64_t)fetch->first + __builtin_ctzll(wanted);
		size_t bytes = chunk_length(mailbox, offer->bytes, index);
		struct outgoing *frame;

		if (index >= count)
			break;
		frame = frame_begin(mailbox->channel, XG_OP_CHUNK, peer);
		head.index = index;
		memcpy(frame->body, &head, sizeof(head));
		frame_append_and_send(mailbox->channel, frame, sizeof(head),
				      bytes ? offer->data + index * mailbox->chunk_bytes : NULL,
				      bytes, fetch->gso_frames);
	}
}

static void send_opening(struct mailbox *mailbox, int peer, const struct offer *offer,
			 uint32_t chunks)
{
	struct xg_fetch all = { .wanted = (1ULL << chunks) - 1,
				.gso_frames = window_gso_frames(&mailbox->tracker.window) };

	send_chunks(mailbox, peer, offer, &all, chunks);
}

static void drop_offer(struct offer *offer)
{
	LIST_REMOVE(offer, link);
	LIST_REMOVE(offer, peer_link);
	free(offer);
}

static void drop_earlier(struct mailbox *mailbox, int peer, uint8_t step)
{
	struct offer *offer;

	LIST_FOREACH(offer, &mailbox->peers[peer].offers, peer_link)
		if (offer->step == step)
			break;
	if (offer)
		drop_offer(offer);
}

void mailbox_offer(struct mailbox *mailbox, int peer, struct letter letter, uint32_t opening)
{
	struct offer *offer =
		malloc(sizeof(*offer) + (letter.kind == OFFER_COPY ? letter.bytes : 0));

	if (!offer) {
		channel_fail(mailbox->channel, -ENOMEM, "out of memory for a message to rank %d",
			     peer);
		return;
	}
	if (letter.step >= STEP_PUBLICATION)
		drop_earlier(mailbox, peer, letter.step);
	*offer =
		(struct offer){ .round = mailbox_round_of(mailbox, letter.step, letter.publication),
				.step = letter.step,
				.kind = letter.kind,
				.data = letter.data,
				.bytes = letter.bytes };
	if (letter.kind == OFFER_COPY && letter.bytes)
		offer->data = memcpy(offer->copy, letter.data, letter.bytes);
	LIST_INSERT_HEAD(&mailbox->offers, offer, link);
	LIST_INSERT_HEAD(&mailbox->peers[peer].offers, offer, peer_link);
	send_opening(mailbox, peer, offer, opening);
}

void offers_drop_all(struct mailbox *mailbox)
{
	for (struct offer *offer = LIST_FIRST(&mailbox->offers), *next; offer; offer = next) {
		next = LIST_NEXT(offer, link);
		drop_offer(offer);
	}
}

void offers_drop(struct mailbox *mailbox, uint64_t before_round)
{
	for (struct offer *offer = LIST_FIRST(&mailbox->offers), *next; offer; offer = next) {
		next = LIST_NEXT(offer, link);
		if (offer->step < STEP_PUBLICATION && offer->round < before_round)
			drop_offer(offer);
	}
}

void mailbox_return_borrowed(struct mailbox *mailbox)
{
	for (struct offer *offer = LIST_FIRST(&mailbox->offers), *next; offer; offer = next) {
		next = LIST_NEXT(offer, link);
		if (offer->kind == OFFER_BORROWED)
			drop_offer(offer);
	}
}

static const struct offer *find_offer(const struct mailbox *mailbox, int peer, uint32_t round,
				      uint8_t step)
{
	const struct offer *offer;

	LIST_FOREACH(offer, &mailbox->peers[peer].offers, peer_link)
		if ((uint32_t)offer->round == round && offer->step == step)
			break;
	return offer;
}

void mailbox_remind(struct mailbox *mailbox, int peer, uint8_t step)
{
	const struct offer *offer = find_offer(mailbox, peer, mailbox->round, step);

	if (offer)
		send_opening(mailbox, peer, offer, 1);
}

void offers_take_fetch(struct mailbox *mailbox, int peer, const struct xg_fetch *fetch)
{
	const struct offer *offer = find_offer(mailbox, peer, fetch->round, fetch->step);

	if (offer)
		send_chunks(mailbox, peer, offer, fetch, 0);
}

void offers_take_ping(struct mailbox *mailbox, int peer, const struct xg_ping *ping)
{
	struct xg_ping pong = *ping;

	pong.entered = mailbox->round;
	pong.offered = find_offer(mailbox, peer, ping->round, ping->step) != NULL;
	frame_send_body(mailbox->channel, XG_OP_PONG, peer, &pong, sizeof(pong));
}
