// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Rank r sends to r + 1 first and fetches from r - 1 first, and so on round, so ranks that keep in
 * step never share a link. An empty message of known length is not sent at all.
 */
#include <errno.h>
#include <stdlib.h>

#include "exchange.h"

#define LEAST_STRIPE_BYTES (MOST_COPIED_BYTES / 2)

int exchange_init(struct exchange *exchange, int size)
{
	exchange->receives = calloc(size * max(exchange->channels, 1), sizeof(*exchange->receives));
	if (!exchange->receives)
		return error_no_memory();
	exchange->size = size;
	return 0;
}

void exchange_destroy(struct exchange *exchange)
{
	for (int rank = 0; !exchange->receive && rank < exchange->size; rank++)
		free(exchange->receives[rank].data);
	free(exchange->receives);
}

struct iovec exchange_received(const struct exchange *exchange, int own_rank, int rank)
{
	if (rank == own_rank)
		return exchange->send[rank];
	return (struct iovec){ exchange->receives[rank].data, exchange->receives[rank].bytes };
}

/* Only borrowed buffers are striped, so no other channel has an offer once the call is over. */
static bool is_striped(const struct exchange *exchange, struct iovec message)
{
	return exchange->channels > 1 && message.iov_len > MOST_COPIED_BYTES;
}

bool exchange_is_striped(const struct exchange *exchange)
{
	for (int rank = 0; exchange->channels > 1 && rank < exchange->size; rank++)
		if (is_striped(exchange, exchange->send[rank]) ||
		    is_striped(exchange, exchange->receive[rank]))
			return true;
	return false;
}

/* What a channel carries of a message. Pairs of ranks start their stripes at different channels. */
static struct iovec stripe_of(const struct exchange *exchange, struct iovec message,
			      const struct channel *channel, int peer)
{
	size_t stripes, stripe, first;

	if (!is_striped(exchange, message))
		return channel->number ? (struct iovec){} : message;
	stripes = min(message.iov_len / LEAST_STRIPE_BYTES, exchange->channels);
	stripe = (channel->number + channel->config->rank + peer) % exchange->channels;
	if (stripe >= stripes)
		return (struct iovec){};
	first = message.iov_len * stripe / stripes;
	return (struct iovec){ (char *)message.iov_base + first,
			       message.iov_len * (stripe + 1) / stripes - first };
}

/* The other channels hold no meetings, so they could not tell which openings to keep. */
void exchange_offer(const struct exchange *exchange, struct mailbox *mailbox,
		    const struct channel *channel)
{
	uint32_t opening = channel->number ? 0 : mailbox_opening(mailbox, exchange->size - 1);

	for (int step = 1; step < exchange->size; step++) {
		int rank = (channel->config->rank + step) % exchange->size;
		struct iovec stripe = stripe_of(exchange, exchange->send[rank], channel, rank);
		struct letter letter = { exchange->publishing ? STEP_PUBLICATION : STEP_EXCHANGE,
					 exchange->publication, stripe.iov_base, stripe.iov_len,
					 exchange->kind };

		if (letter.bytes || !exchange->receive)
			mailbox_offer(mailbox, rank, letter, opening);
	}
}

static struct receive *receives_of(const struct exchange *exchange, const struct channel *channel)
{
	return exchange->receives + (size_t)channel->number * exchange->size;
}

void exchange_fetch(struct exchange *exchange, struct mailbox *mailbox,
		    const struct channel *channel)
{
	for (int step = 1; step < exchange->size; step++) {
		int rank = (channel->config->rank + exchange->size - step) % exchange->size;
		struct receive *receive = &receives_of(exchange, channel)[rank];
		struct iovec buffer =
			exchange->receive
				? stripe_of(exchange, exchange->receive[rank], channel, rank)
				: (struct iovec){ NULL, ANY_LENGTH };

		*receive = (struct receive){ .peer = rank,
					     .step = exchange->publishing ? STEP_PUBLISHED
									  : STEP_EXCHANGE,
					     .publication = exchange->publication,
					     .data = buffer.iov_base,
					     .bytes = buffer.iov_len,
					     .on_offer = channel->number,
					     .pending = &exchange->pending };
		if (buffer.iov_len)
			mailbox_expect(mailbox, receive);
	}
}

void exchange_cancel(struct exchange *exchange, struct mailbox *mailbox,
		     const struct channel *channel)
{
	for (int rank = 0; exchange->pending && rank < exchange->size; rank++)
		mailbox_cancel(mailbox, &receives_of(exchange, channel)[rank]);
}
