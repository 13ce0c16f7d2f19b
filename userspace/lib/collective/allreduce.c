// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * All-reduce and reduce-scatter. Each rank combines all ranks' terms for its own part of the array.
 * In an all-reduce, it then fetches the other parts.
 */
#include <errno.h>
#include <stdlib.h>

#include "collectives.h"
#include "reducer.h"
#include "route.h"

/* Hosts take a piece of every part at a time, which keeps the terms in the cache. */
#define PIECES_BYTES (2 << 20) /* for each channel */
#define SMALLEST_PIECE_BYTES (64 << 10)
/* Round trips bound so short a sum, and the switch spares each rank a frame from every other. */
#define SHORT_SUM_BYTES (16 << 10)

struct reduction {
	struct route route;
	struct reduction_args args;
	struct reducer reducer;
	size_t done; /* bytes of the array through the switch, or of every part on the hosts */

	size_t *starts; /* of each rank's part, in bytes, and then the end */
	size_t longest_part;
	size_t piece_bytes;
	char *terms; /* room for a piece from each rank */
	_Alignas(8) char small[MOST_MEETING_BYTES];
};

static struct reduction *reduction_of(struct operation *op)
{
	return container_of(op, struct reduction, route.move.op);
}

static size_t total_bytes(const struct reduction *all)
{
	return all->args.count * all->reducer.bytes;
}

static size_t share_bytes(const struct operation *op, size_t bytes)
{
	return (blocks_in(bytes) + op->config->size - 1) / op->config->size * BLOCK_BYTES;
}

static step_fn finish_slab;

static void move_next_slab(struct operation *op)
{
	struct reduction *all = reduction_of(op);
	size_t bytes = min(total_bytes(all) - all->done, SLAB_BYTES),
	       share = share_bytes(op, bytes);
	struct block_move *move = &all->route.move;

	move->terms = (struct iovec){ (char *)all->args.in + all->done, bytes };
	for (int rank = 0; rank < op->config->size; rank++) {
		size_t first = min(rank * share, bytes);

		move->parts[rank].data = (char *)all->args.out + all->done + first;
		move->parts[rank].bytes = min(bytes - first, share);
	}
	move->first_own_block = op->config->rank * share / BLOCK_BYTES;
	move->precision = all->args.type == XG_FLOAT32 ? XG_PRECISION_AUTO : PRECISION_WORDS;
	move->after_slab = finish_slab;
	all->done += bytes;
	block_move_slab(move);
}

static void finish_slab(struct operation *op)
{
	struct reduction *all = reduction_of(op);
	const struct block_part *own = &all->route.move.parts[op->config->rank];

	memcpy(own->data, all->route.move.own_part, own->bytes);
	if (all->done < total_bytes(all))
		move_next_slab(op);
}

/* This rank's sums are kept apart from out, which may be the input. */
static void reduce_through_switch(struct operation *op)
{
	struct reduction *all = reduction_of(op);
	struct block_move *move = &all->route.move;

	move->own_part = malloc(share_bytes(op, min(total_bytes(all), SLAB_BYTES)));
	if (!move->own_part || block_move_init(move))
		operation_refuse(op,
				 error_set(-ENOMEM, "rank %d is out of memory", op->config->rank));
	else
		move_next_slab(op);
}

/* The piece in hand of a rank's part of a whole array. */
static struct iovec piece_of(const struct reduction *all, const void *array, int rank)
{
	size_t end = all->starts[rank + 1], first = min(all->starts[rank] + all->done, end);

	return (struct iovec){ (char *)array + first, min(end - first, all->piece_bytes) };
}

static step_fn combine_terms;

static void scatter_terms(struct operation *op)
{
	struct reduction *all = reduction_of(op);
	size_t bytes = piece_of(all, all->args.in, op->config->rank).iov_len;

	if (all->done >= all->longest_part) {
		route_finish(op);
		return;
	}
	for (int rank = 0; rank < op->config->size; rank++) {
		all->route.send[rank] = piece_of(all, all->args.in, rank);
		all->route.receive[rank] = (struct iovec){ all->terms + rank * bytes, bytes };
	}
	route_exchange(&all->route, combine_terms);
}

static void take_next_piece(struct operation *op)
{
	reduction_of(op)->done += reduction_of(op)->piece_bytes;
	scatter_terms(op);
}

static void combine_terms(struct operation *op)
{
	struct reduction *all = reduction_of(op);
	struct route *route = &all->route;
	int own = op->config->rank, size = op->config->size;

	route->receive[own] = route->send[own];
	if (all->args.scatter) {
		if (route->send[own].iov_len)
			reducer_run(&all->reducer, route->receive, size,
				    (char *)all->args.out + all->done);
		take_next_piece(op);
		return;
	}
	reducer_run(&all->reducer, route->receive, size,
		    piece_of(all, all->args.out, own).iov_base);
	for (int rank = 0; rank < size; rank++) {
		route->send[rank] = piece_of(all, all->args.out, own);
		route->receive[rank] = piece_of(all, all->args.out, rank);
	}
	route_exchange(route, take_next_piece);
}

static int divide_into_parts(struct reduction *all)
{
	const struct operation *op = &all->route.move.op;
	size_t total = total_bytes(all), size = op->config->size;

	all->starts = calloc(size + 1, sizeof(*all->starts));
	for (size_t rank = 0; all->starts && rank < size; rank++) {
		size_t bytes = all->args.scatter
				       ? all->args.counts[rank] * all->reducer.bytes
				       : min(share_bytes(op, total), total - all->starts[rank]);

		all->starts[rank + 1] = all->starts[rank] + bytes;
		all->longest_part = max(all->longest_part, bytes);
	}
	all->piece_bytes =
		max(share_bytes(op, PIECES_BYTES), SMALLEST_PIECE_BYTES) * op->config->channels;
	all->piece_bytes = clamp(all->longest_part, 1, all->piece_bytes);
	all->terms = bump_take(op->arena, size, all->piece_bytes);
	if (!all->starts || !all->terms)
		return error_set(-ENOMEM, "rank %d is out of memory", op->config->rank);
	return route_init(&all->route, size * all->longest_part);
}

static void reduce_on_hosts(struct operation *op)
{
	int err = divide_into_parts(reduction_of(op));

	if (err)
		operation_refuse(op, err);
	else
		scatter_terms(op);
}

static void copy_small_result(struct operation *op)
{
	struct reduction *all = reduction_of(op);
	size_t first = 0, count = all->args.count;

	for (int rank = 0; all->args.scatter && rank < op->config->rank; rank++)
		first += all->args.counts[rank];
	if (all->args.scatter)
		count = all->args.counts[op->config->rank];
	reducer_store(&all->reducer, all->args.out,
		      all->small + first * all->reducer.accumulator_bytes, count);
}

static int check_and_describe(struct reduction *all)
{
	struct operation *op = &all->route.move.op;
	struct reduction_args *args = &all->args;
	int err = reducer_init(&all->reducer, args->type, args->operation), rank = op->config->rank;

	if (err)
		return err;
	if (args->scatter && !args->counts)
		return error_set(-EINVAL, "the array of counts is NULL on rank %d", rank);
	operation_describe(op, "the %s of ", all->reducer.operator_name);
	if (args->scatter)
		args->count = route_describe_sizes(op, args->counts);
	else
		operation_describe(op, "%zu", args->count);
	operation_describe(op, " of %s", all->reducer.type_name);
	if (args->count > MOST_MESSAGE_BYTES / all->reducer.bytes)
		return error_set(-EINVAL, "%zu elements; the limit is 1 TiB", args->count);
	if ((args->count && !args->in) ||
	    ((args->scatter ? args->counts[rank] : args->count) && !args->out))
		return error_set(-EINVAL, "a buffer is NULL on rank %d", rank);
	return 0;
}

/* An int32 would have to travel as 64 bits, or its carry would spill into the next lane. */
static bool switch_can_reduce(const struct reduction_args *args)
{
	return !args->scatter && args->operation == XG_SUM &&
	       (args->type == XG_FLOAT32 || args->type == XG_INT64);
}

static void begin(struct operation *op)
{
	struct reduction *all = reduction_of(op);
	int err = check_and_describe(all);
	size_t accumulated = all->args.count * all->reducer.accumulator_bytes;

	if (err) {
		operation_refuse(op, err);
	} else if (accumulated <= MOST_MEETING_BYTES) {
		reducer_load(&all->reducer, all->small, all->args.in, all->args.count);
		operation_meet(op, all->small, accumulated, all->reducer.combine);
		operation_then(op, copy_small_result);
	} else if (!switch_can_reduce(&all->args)) {
		reduce_on_hosts(op);
	} else if (op->config->fabric.switch_cores && total_bytes(all) <= SHORT_SUM_BYTES) {
		reduce_through_switch(op);
	} else {
		route_choose(&all->route, reduce_through_switch, reduce_on_hosts);
	}
}

static void release(struct operation *op)
{
	struct reduction *all = reduction_of(op);

	free(all->starts);
	free(all->route.move.own_part);
	route_free(&all->route);
}

struct operation *reduction_new(struct reduction_args args)
{
	struct reduction *all = operation_new(
		sizeof(*all), "the count or type of a reduction, or its operator", begin, release);

	if (!all)
		return NULL;
	all->args = args;
	return &all->route.move.op;
}

struct operation *allreduce_new(const void *in, void *out, size_t count, enum xg_type type)
{
	return reduction_new(
		(struct reduction_args){ .in = in, .out = out, .count = count, .type = type });
}
