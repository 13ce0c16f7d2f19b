// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Rank r sends to r + 1 first and fetches from r - 1 first, and so on round, so ranks that keep in
 * step never share a link. An empty message of known length is not sent at all.
 */
#include <errno.h>
#include <stdlib.h>

#include "exchange.h"

int exchange_init(struct exchange *exchange, int size)
{
	exchange->receives = calloc(size, sizeof(*exchange->receives));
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

void exchange_offer(const struct exchange *exchange, struct mailbox *mailbox, int own_rank)
{
	uint32_t opening = mailbox_opening(mailbox, exchange->size - 1);

	for (int step = 1; step < exchange->size; step++) {
		int rank = (own_rank + step) % exchange->size;
		struct letter letter = { exchange->publishing ? STEP_PUBLICATION : STEP_EXCHANGE,
					 exchange->publication, exchange->send[rank].iov_base,
					 exchange->send[rank].iov_len, exchange->kind };

		if (letter.bytes || !exchange->receive)
			mailbox_offer(mailbox, rank, letter, opening);
	}
}

void exchange_fetch(struct exchange *exchange, struct mailbox *mailbox, int own_rank)
{
	for (int step = 1; step < exchange->size; step++) {
		int rank = (own_rank + exchange->size - step) % exchange->size;
		struct iovec buffer = exchange->receive ? exchange->receive[rank]
							: (struct iovec){ NULL, ANY_LENGTH };

		exchange->receives[rank] =
			(struct receive){ .peer = rank,
					  .step = exchange->publishing ? STEP_PUBLISHED
								       : STEP_EXCHANGE,
					  .publication = exchange->publication,
					  .data = buffer.iov_base,
					  .bytes = buffer.iov_len,
					  .pending = &exchange->pending };
		if (buffer.iov_len)
			mailbox_expect(mailbox, &exchange->receives[rank]);
	}
}

void exchange_cancel(struct exchange *exchange, struct mailbox *mailbox)
{
	for (int rank = 0; exchange->pending && rank < exchange->size; rank++)
		mailbox_cancel(mailbox, &exchange->receives[rank]);
}
