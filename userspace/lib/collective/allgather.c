// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_allgather() and xg_broadcast(), which is an all-gather of only one rank's part. */
#include <errno.h>

#include "blocks.h"
#include "collectives.h"

#define EVERY_RANK (-1)

struct spread {
	struct block_move move;
	const void *in;
	char *out;
	size_t bytes; /* of each part */
	int root;
	size_t done;
	char small[MOST_MEETING_BYTES];
};

static struct spread *spread_of(struct operation *op)
{
	return container_of(op, struct spread, move.op);
}

static bool has_part(const struct spread *spread, int rank)
{
	return spread->root == EVERY_RANK || spread->root == rank;
}

static size_t offset_of_part(const struct spread *spread, int rank)
{
	return spread->root == EVERY_RANK ? rank * spread->bytes : 0;
}

static size_t total_bytes(const struct spread *spread)
{
	return offset_of_part(spread, spread->move.op.config->size - 1) + spread->bytes;
}

static void move_next_slab(struct operation *op)
{
	struct spread *spread = spread_of(op);
	struct block_move *move = &spread->move;
	size_t length = min(spread->bytes - spread->done, SLAB_BYTES);

	if (!length)
		return;
	for (int rank = 0; rank < op->config->size; rank++) {
		move->parts[rank].data = spread->out + offset_of_part(spread, rank) + spread->done;
		move->parts[rank].bytes = has_part(spread, rank) ? length : 0;
	}
	move->own_part = move->parts[op->config->rank].data;
	move->after_slab = move_next_slab;
	spread->done += length;
	block_move_slab(move);
}

/* Each rank has zeros where the others' parts go. */
static void overlay(void *into, const void *other, size_t bytes)
{
	for (size_t at = 0; at < bytes; at++)
		((uint8_t *)into)[at] |= ((const uint8_t *)other)[at];
}

static void copy_small_result(struct operation *op)
{
	struct spread *spread = spread_of(op);

	if (spread->bytes && spread->root != op->config->rank)
		memcpy(spread->out, spread->small, total_bytes(spread));
}

static void begin(struct operation *op)
{
	struct spread *spread = spread_of(op);
	int rank = op->config->rank, err;
	size_t own = offset_of_part(spread, rank);

	if (spread->bytes && (!spread->in || !spread->out)) {
		operation_refuse(op, error_set(-EINVAL, "a buffer is NULL on rank %d", rank));
		return;
	}
	if (spread->bytes <= MOST_MEETING_BYTES && total_bytes(spread) <= MOST_MEETING_BYTES) {
		if (spread->bytes && has_part(spread, rank))
			memcpy(spread->small + own, spread->in, spread->bytes);
		operation_meet(op, spread->small, total_bytes(spread), overlay);
		operation_then(op, copy_small_result);
		return;
	}
	err = block_move_init(&spread->move);
	if (err) {
		operation_refuse(op, err);
		return;
	}
	if (spread->in != spread->out + own)
		memmove(spread->out + own, spread->in, spread->bytes);
	move_next_slab(op);
}

static void begin_broadcast(struct operation *op)
{
	int root = spread_of(op)->root;

	if (root < 0 || root >= op->config->size)
		operation_refuse(op,
				 error_set(-EINVAL, "there is no rank %d to broadcast from", root));
	else
		begin(op);
}

static void release(struct operation *op)
{
	block_move_free(&spread_of(op)->move);
}

static struct operation *spread_new(const char *subject, step_fn *first, const void *in, void *out,
				    size_t bytes, int root)
{
	struct spread *spread = operation_new(sizeof(*spread), subject, first, release);

	if (!spread)
		return NULL;
	spread->in = in;
	spread->out = out;
	spread->bytes = bytes;
	spread->root = root;
	operation_describe(&spread->move.op, "%zu bytes", bytes);
	return &spread->move.op;
}

struct operation *allgather_new(const void *in, size_t bytes, void *out)
{
	return spread_new("the size of an all-gather", begin, in, out, bytes, EVERY_RANK);
}

struct operation *broadcast_new(void *data, size_t bytes, int root)
{
	struct operation *op = spread_new("the size or root of a broadcast", begin_broadcast, data,
					  data, bytes, root);

	if (op)
		operation_describe(op, " from rank %d", root);
	return op;
}
