/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* An all-to-all: one message from every rank to every other, in the round of a meeting. */
#ifndef XG_EXCHANGE_H
#define XG_EXCHANGE_H

#include "lib/control/mailbox.h"

struct exchange {
	/* By rank. The buffers are in use until a later meeting is over, unless they are copied. */
	const struct iovec *send;
	enum offer_kind kind;
	/* By rank. If it is NULL, the lengths are unknown, and the exchange allocates the buffers.
	 */
	const struct iovec *receive;
	/* In a publication, the other ranks' messages only say that they have applied it. */
	bool publishing;
	uint32_t publication;
	/* If it is above 1, long messages are striped over so many. Their lengths must be known. */
	int channels;

	struct receive *receives; /* by channel, and then by rank; this rank's own are not used */
	int size;
	_Atomic uint32_t pending;
};

/* Copying this much costs less than the meeting that would tell when the buffers are free. */
#define MOST_COPIED_BYTES (128 << 10)

static inline enum offer_kind exchange_offer_kind(uint64_t bytes)
{
	return bytes <= MOST_COPIED_BYTES ? OFFER_COPY : OFFER_BORROWED;
}

/* Call it once, with the fields above `receives` set. Returns -ENOMEM with the thread's text set.
 */
int exchange_init(struct exchange *exchange, int size);
void exchange_destroy(struct exchange *exchange);

/* What a rank has sent to this one. */
struct iovec exchange_received(const struct exchange *exchange, int own_rank, int rank);

/* Whether any message needs a channel other than the first. */
bool exchange_is_striped(const struct exchange *exchange);

/*
 * The engine calls these for each channel. A striped exchange is fetched only after the meeting at
 * which it was offered.
 */
void exchange_offer(const struct exchange *exchange, struct mailbox *mailbox,
		    const struct channel *channel);
void exchange_fetch(struct exchange *exchange, struct mailbox *mailbox,
		    const struct channel *channel);
void exchange_cancel(struct exchange *exchange, struct mailbox *mailbox,
		     const struct channel *channel);

#endif
