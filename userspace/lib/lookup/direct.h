/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The direct route, on which switches only forward. An ask is one frame with the entries of any
 * number of tables for one owner. Its answer is just their vectors, end to end, cut into parts
 * that each fit in a frame. Asks that leave together have their answers cut so that all the frames
 * but the last are full, which lets the kernel send and receive them in one piece.
 */
#ifndef XG_DIRECT_H
#define XG_DIRECT_H

#include "batch.h"
#include "lib/net/ranks.h"
#include "lib/net/tracker.h"

/* Some entries of a leg, and the columns that are wanted of them. */
struct piece {
	STAILQ_ENTRY(piece) link;
	const struct leg *leg;
	struct entry_format format;
	struct entries entries;
	const uint8_t *packed; /* those entries, as they travel */
	const struct piece *next_of_leg;
	struct target *const *targets;
	uint32_t column;
	uint32_t lanes;
	uint32_t answer_offset;
	uint32_t memo;
};

struct ask {
	struct grant grant;
	STAILQ_ENTRY(ask) link;
	struct batch *batch;
	int owner;
	uint64_t serial;
	STAILQ_HEAD(, piece) pieces;
	uint32_t request_bytes;
	uint32_t answer_bytes;
	uint32_t lead; /* the most bytes in the first part of the answer */
};

struct direct {
	struct channel *channel;
	struct tracker tracker;
	uint64_t next_serial;
	struct grant_queue queues[]; /* by owner */
};

/* Bytes of vectors in a full frame of an answer. No lane or word is split between two frames. */
static inline uint32_t answer_frame_bytes(const struct channel *channel)
{
	return (channel->body_limit - sizeof(struct xg_answer)) / XG_ANSWER_ALIGNMENT *
	       XG_ANSWER_ALIGNMENT;
}

static inline uint32_t ask_parts(const struct channel *channel, const struct ask *ask)
{
	return 1 + howmany(ask->answer_bytes - min(ask->answer_bytes, ask->lead),
			   answer_frame_bytes(channel));
}

/* direct_plan.c */
uint32_t direct_longest_entry(const struct channel *channel, const struct xg_table *table,
			      bool weighted);
/* Cuts the batch's direct legs into asks. Returns false if there is no memory. */
bool direct_plan(struct direct *direct, struct batch *batch);

/* direct.c. It is released with free(). */
struct direct *direct_new(struct channel *channel);
/* Sends the batch's next asks for one owner. Returns false if it has none, or there is no room. */
bool direct_send_turn(struct direct *direct, struct batch *batch);
/* Returns false for a malformed answer. */
bool direct_receive(struct direct *direct, const struct incoming *frame);
void direct_take_pong(struct direct *direct, int peer, const struct xg_ping *pong);
/* Asks again for what is lost, probes, and returns when to look again. */
uint64_t direct_watch(struct direct *direct);
void direct_list_awaited(const struct direct *direct, struct rank_set *ranks);

#endif
