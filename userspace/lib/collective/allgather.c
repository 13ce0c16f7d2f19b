// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The all-gathers, and xg_broadcast(), which is an all-gather of only one rank's part. */
#include <errno.h>
#include <stdlib.h>

#include "collectives.h"
#include "route.h"

#define EVERY_RANK (-1)
/* Up to this much in all, the root sends every rank the whole, which saves an exchange. */
#define MOST_ROOT_BYTES (512 << 10)

struct spread {
	struct route route;
	const void *in;
	char *out;
	size_t bytes;	     /* of each part, or of the longest if they are uneven */
	const size_t *sizes; /* of uneven parts */
	int root;
	size_t *starts; /* of each rank's part, and then the end */
	size_t done;
	char small[MOST_MEETING_BYTES];
};

static struct spread *spread_of(struct operation *op)
{
	return container_of(op, struct spread, route.move.op);
}

static struct iovec part_of(const struct spread *spread, int rank)
{
	return (struct iovec){ spread->out + spread->starts[rank],
			       spread->starts[rank + 1] - spread->starts[rank] };
}

static void move_next_slab(struct operation *op)
{
	struct spread *spread = spread_of(op);
	struct block_move *move = &spread->route.move;

	if (spread->done >= spread->bytes)
		return;
	for (int rank = 0; rank < op->config->size; rank++) {
		struct iovec part = part_of(spread, rank);
		size_t done = min(spread->done, part.iov_len);

		move->parts[rank].data = (char *)part.iov_base + done;
		move->parts[rank].bytes = min(part.iov_len - done, SLAB_BYTES);
	}
	move->own_part = move->parts[op->config->rank].data;
	move->after_slab = move_next_slab;
	spread->done += SLAB_BYTES;
	block_move_slab(move);
}

static void spread_through_switch(struct operation *op)
{
	int err = block_move_init(&spread_of(op)->route.move);

	if (err)
		operation_refuse(op, err);
	else
		move_next_slab(op);
}

static void exchange_parts(struct operation *op)
{
	struct spread *spread = spread_of(op);

	for (int rank = 0; rank < op->config->size; rank++) {
		spread->route.send[rank] = part_of(spread, op->config->rank);
		spread->route.receive[rank] = part_of(spread, rank);
	}
	route_exchange(&spread->route, route_finish);
}

/* The piece of a broadcast that a rank passes on to the others. */
static struct iovec piece_of(const struct spread *spread, int rank)
{
	size_t size = spread->route.move.op.config->size, first = spread->bytes * rank / size;

	return (struct iovec){ spread->out + first, spread->bytes * (rank + 1) / size - first };
}

static void pass_pieces_on(struct operation *op)
{
	struct spread *spread = spread_of(op);
	const struct iovec none = {};
	int own = op->config->rank;

	for (int rank = 0; rank < op->config->size; rank++) {
		spread->route.send[rank] = rank == spread->root ? none : piece_of(spread, own);
		spread->route.receive[rank] = own == spread->root ? none : piece_of(spread, rank);
	}
	route_exchange(&spread->route, route_finish);
}

static void deal_pieces(struct operation *op)
{
	struct spread *spread = spread_of(op);

	for (int rank = 0; op->config->rank == spread->root && rank < op->config->size; rank++)
		spread->route.send[rank] = piece_of(spread, rank);
	spread->route.receive[spread->root] = piece_of(spread, op->config->rank);
	route_exchange(&spread->route, pass_pieces_on);
}

static void spread_on_hosts(struct operation *op)
{
	struct spread *spread = spread_of(op);
	size_t sent = spread->bytes * (op->config->size - 1);
	int err = route_init(&spread->route, sent);

	if (err)
		operation_refuse(op, err);
	else if (spread->root == EVERY_RANK || sent <= MOST_ROOT_BYTES || op->config->size == 2)
		exchange_parts(op);
	else
		deal_pieces(op);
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
		memcpy(spread->out, spread->small, spread->starts[op->config->size]);
}

static int divide_into_parts(struct spread *spread)
{
	const struct job_config *config = spread->route.move.op.config;
	size_t *starts = spread->starts = calloc(config->size + 1, sizeof(*starts));

	if (!starts)
		return error_no_memory();
	for (int rank = 0; rank < config->size; rank++) {
		size_t bytes = spread->sizes ? spread->sizes[rank] : spread->bytes;

		if (bytes > MOST_MESSAGE_BYTES)
			return error_set(-EINVAL, "a part of %zu bytes; the limit is 1 TiB", bytes);
		starts[rank + 1] = starts[rank];
		if (spread->root == EVERY_RANK || spread->root == rank)
			starts[rank + 1] += bytes;
		spread->bytes = max(spread->bytes, bytes);
	}
	if ((spread->bytes && !spread->out) ||
	    (starts[config->rank + 1] > starts[config->rank] && !spread->in))
		return error_set(-EINVAL, "a buffer is NULL on rank %d", config->rank);
	return 0;
}

static void begin(struct operation *op)
{
	struct spread *spread = spread_of(op);
	int rank = op->config->rank, err = divide_into_parts(spread);
	size_t first, bytes;

	if (err) {
		operation_refuse(op, err);
		return;
	}
	first = spread->starts[rank];
	bytes = spread->starts[rank + 1] - first;
	if (spread->starts[op->config->size] <= MOST_MEETING_BYTES) {
		if (bytes)
			memcpy(spread->small + first, spread->in, bytes);
		operation_meet(op, spread->small, spread->starts[op->config->size], overlay);
		operation_then(op, copy_small_result);
		return;
	}
	if (bytes && spread->in != spread->out + first)
		memmove(spread->out + first, spread->in, bytes);
	route_choose(&spread->route, spread_through_switch, spread_on_hosts);
}

static void begin_uneven(struct operation *op)
{
	const size_t *sizes = spread_of(op)->sizes;

	if (!sizes) {
		operation_refuse(op, error_set(-EINVAL, "the array of sizes is NULL on rank %d",
					       op->config->rank));
		return;
	}
	route_describe_sizes(op, sizes);
	operation_describe(op, " bytes");
	begin(op);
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
	free(spread_of(op)->starts);
	route_free(route_of(op));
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
	return &spread->route.move.op;
}

struct operation *allgather_new(const void *in, size_t bytes, void *out)
{
	struct operation *op =
		spread_new("the size of an all-gather", begin, in, out, bytes, EVERY_RANK);

	if (op)
		operation_describe(op, "%zu bytes", bytes);
	return op;
}

struct operation *allgatherv_new(const void *in, const size_t *sizes, void *out)
{
	struct operation *op =
		spread_new("the sizes of an all-gather", begin_uneven, in, out, 0, EVERY_RANK);

	if (op)
		spread_of(op)->sizes = sizes;
	return op;
}

struct operation *broadcast_new(void *data, size_t bytes, int root)
{
	struct operation *op = spread_new("the size or root of a broadcast", begin_broadcast, data,
					  data, bytes, root);

	if (op)
		operation_describe(op, "%zu bytes from rank %d", bytes, root);
	return op;
}
