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

	struct receive *receives; /* by rank; this rank's own is not used */
	int size;
	uint32_t pending;
};

/* Copying up to 128 KB costs less than the meeting that would tell when the buffers are free. */
static inline enum offer_kind exchange_offer_kind(uint64_t bytes)
{
	return bytes <= 128 << 10 ? OFFER_COPY : OFFER_BORROWED;
}

/* Call it once, with the fields above `receives` set. Returns -ENOMEM with the thread's text set.
 */
int exchange_init(struct exchange *exchange, int size);
void exchange_destroy(struct exchange *exchange);

/* What a rank has sent to this one. */
struct iovec exchange_received(const struct exchange *exchange, int own_rank, int rank);

/* The engine calls these. */
void exchange_offer(const struct exchange *exchange, struct mailbox *mailbox, int own_rank);
void exchange_fetch(struct exchange *exchange, struct mailbox *mailbox, int own_rank);
void exchange_cancel(struct exchange *exchange, struct mailbox *mailbox);

#endif
