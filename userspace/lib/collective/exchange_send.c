// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The sending side of the all-to-all, which keeps nothing but its buffers. */
#include <string.h>

#include "exchange_state.h"
#include "lib/control/life.h"

static void send_chunks(struct exchange *exchange, int rank, struct xg_fetch fetch)
{
	const struct iovec *buffer = &exchange->send[rank];
	struct outgoing frame;

	begin_frame(exchange, &frame, XG_OP_CHUNK, rank);
	for (uint64_t wanted = fetch.wanted; wanted; wanted &= wanted - 1) {
		uint64_t index = (uint64_t)fetch.first + __builtin_ctzll(wanted);
		size_t bytes = chunk_length(exchange, buffer->iov_len, index);
		uint8_t *data = frame.body + sizeof(struct xg_chunk);

		if (index && !bytes)
			break;
		*(struct xg_chunk *)frame.body = (struct xg_chunk){ buffer->iov_len, index };
		prefetch_chunk(exchange, buffer, index + 2);
		memset(data + bytes, 0, 3);
		if (bytes)
			memcpy(data, (const char *)buffer->iov_base + index * exchange->chunk_bytes,
			       bytes);
		frame_send(exchange->engine, &frame, sizeof(struct xg_chunk) + (bytes + 3) / 4 * 4);
	}
}

void exchange_offer(struct exchange *exchange, const struct iovec *send, bool lengths_known)
{
	const struct engine_config *config = &exchange->engine->config;
	struct xg_fetch opening = { .wanted = (1U << exchange->opening_chunks) - 1 };

	exchange->round = life_round(exchange->engine->life);
	exchange->send = send;
	exchange->lengths_known = lengths_known;
	for (int step = 1; step < config->size; step++) {
		int rank = (config->rank + step) % config->size;

		if (send[rank].iov_len || !lengths_known)
			send_chunks(exchange, rank, opening);
	}
}

bool exchange_holds(const struct exchange *exchange, const struct incoming *fetch)
{
	return is_current(exchange, fetch) && !exchange->receive;
}

bool exchange_serve(struct exchange *exchange, const struct incoming *frame)
{
	if (frame->bytes != sizeof(struct xg_fetch))
		return false;
	if (is_current(exchange, frame))
		send_chunks(exchange, frame->header->source, *(const struct xg_fetch *)frame->body);
	return true;
}

void exchange_withdraw(struct exchange *exchange)
{
	exchange->send = NULL;
	exchange->receive = NULL;
}
