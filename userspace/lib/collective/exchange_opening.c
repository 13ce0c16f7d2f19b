// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Keeps the chunks that peers send before this rank is ready for them. */
#include <string.h>

#include "exchange_state.h"
#include "lib/control/life.h"

static char *kept_data(const struct exchange *exchange, size_t rank, uint32_t index)
{
	return exchange->opening_data +
	       (rank * exchange->opening_chunks + index) * exchange->chunk_bytes;
}

/* A sender is at most one call ahead. What a failed call leaves is of a round that never recurs. */
void opening_keep(struct exchange *exchange, const struct incoming *frame)
{
	const struct xg_chunk *chunk = (const struct xg_chunk *)frame->body;
	struct opening *opening = &exchange->openings[frame->header->source];
	uint32_t round =
		is_current(exchange, frame) ? exchange->round : life_round(exchange->engine->life);

	round += !is_of_round(frame, round);
	if (chunk->index >= exchange->opening_chunks || !is_of_round(frame, round))
		return;
	if (opening->round != round || opening->total != chunk->total)
		*opening = (struct opening){ .total = chunk->total, .round = round };
	opening->kept |= 1U << chunk->index;
	memcpy(kept_data(exchange, frame->header->source, chunk->index), chunk + 1,
	       frame->bytes - sizeof(*chunk));
}

const void *opening_next(struct exchange *exchange, int rank, struct xg_chunk *chunk)
{
	struct opening *opening = &exchange->openings[rank];

	if (opening->round != exchange->round || !opening->kept)
		return NULL;
	*chunk = (struct xg_chunk){ opening->total, __builtin_ctz(opening->kept) };
	opening->kept &= opening->kept - 1;
	return kept_data(exchange, rank, chunk->index);
}
