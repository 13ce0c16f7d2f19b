/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What the files of the all-to-all share. */
#ifndef XG_EXCHANGE_STATE_H
#define XG_EXCHANGE_STATE_H

#include "exchange.h"
#include "lib/net/quiet.h"
#include "lib/net/window.h"

#define MOST_WINDOW 192 /* chunks, which fit in a receive ring */

/* Chunks that one FETCH has asked for, or an opening. */
struct grant {
	TAILQ_ENTRY(grant) link;
	int rank;
	uint32_t first;
	uint64_t missing;
	uint64_t lost_at; /* set when a later chunk overtakes some of these */
	struct burst_outcome outcome;
};

struct source {
	bool length_known;
	uint32_t chunk_count;
	uint32_t next_chunk;
	uint32_t chunks_in_flight;
	uint64_t heard_at;
	uint64_t probed_at;
};

/* A source's first chunks, which may come before this rank is ready for them. */
struct opening {
	uint64_t total;
	uint32_t round;
	uint32_t kept; /* a bit for each chunk */
};

struct exchange {
	struct engine *engine;
	uint32_t chunk_bytes;
	uint32_t opening_chunks;
	uint32_t round;
	bool lengths_known;
	const struct iovec *send;
	struct iovec *receive; /* NULL until it starts */
	int step;	       /* of the schedule: whose turn it is */
	uint32_t open_sources; /* that have chunks yet to be granted */
	uint32_t chunks_in_flight;
	struct window window;
	TAILQ_HEAD(grant_list, grant) grants; /* in the order of their latest FETCH */
	struct grant_list free_grants;
	struct quiet quiet;
	uint64_t chunk_gap; /* a running mean */
	struct grant grant_pool[MOST_WINDOW];
	struct opening *openings; /* by rank */
	char *opening_data;
	struct source sources[];
};

/* The bytes of a chunk. An empty buffer has an empty chunk 0, which tells of its length. */
static inline size_t chunk_length(const struct exchange *exchange, uint64_t total, uint64_t index)
{
	return earlier(total - earlier(total, index * exchange->chunk_bytes),
		       exchange->chunk_bytes);
}

/* Buffers are large and cold, and a chunk is too short for the CPU to fetch ahead by itself. */
static inline __attribute__((always_inline)) void
prefetch_chunk(const struct exchange *exchange, const struct iovec *buffer, uint64_t index)
{
	size_t bytes = chunk_length(exchange, buffer->iov_len, index);

	for (size_t at = 0; at < bytes; at += 64)
		__builtin_prefetch((char *)buffer->iov_base + index * exchange->chunk_bytes + at);
}

static inline bool is_of_round(const struct incoming *frame, uint32_t round)
{
	return ntohl(frame->header->bth.psn) == (round & XG_SEQUENCE_MASK);
}

static inline bool is_current(const struct exchange *exchange, const struct incoming *frame)
{
	return exchange->send && is_of_round(frame, exchange->round);
}

static inline void begin_frame(const struct exchange *exchange, struct outgoing *frame,
			       enum xg_opcode opcode, int rank)
{
	frame_begin(exchange->engine, frame, opcode, rank, 0);
	frame->header.bth.psn = htonl(exchange->round & XG_SEQUENCE_MASK);
}

/* exchange_opening.c. The second hands out each kept chunk of this round once, and then NULL. */
void opening_keep(struct exchange *exchange, const struct incoming *frame);
const void *opening_next(struct exchange *exchange, int rank, struct xg_chunk *chunk);

#endif
