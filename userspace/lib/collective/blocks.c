// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Summing loads a host's link outwards, and fetching the sums loads it inwards, so the two overlap:
 * the ranks keep telling each other how many slices all of them have summed.
 */
#include <errno.h>
#include <stdlib.h>

#include "blocks.h"

/* Enough in flight to keep a link busy, and little enough to keep its queue short. */
#define SLICE_ROWS 192
#define FEWEST_SLICE_BLOCKS 5

enum {
	TERMS,
	PARTS,
};

typedef int ask_fn(const struct block_move *move, struct xg_request *request, size_t first);

static struct block_move *move_of(const struct operation *op)
{
	return container_of(op, struct block_move, op);
}

int block_move_init(struct block_move *move)
{
	move->parts = calloc(move->op.config->size, sizeof(*move->parts));
	return move->parts ? 0 : error_no_memory();
}

static bool oldest_done(const struct stream *stream)
{
	return stream->finished < stream->started &&
	       request_done(stream->requests[stream->finished % SLICES_IN_FLIGHT]);
}

static int close_oldest(struct stream *stream)
{
	struct xg_request *request = stream->requests[stream->finished++ % SLICES_IN_FLIGHT];
	int err = request_result(request);

	request_free(request);
	return err;
}

void block_move_free(struct block_move *move)
{
	for (size_t i = move->sums.finished; i < move->sums.started; i++)
		request_free(move->sums.requests[i % SLICES_IN_FLIGHT]);
	for (size_t i = move->copies.finished; i < move->copies.started; i++)
		request_free(move->copies.requests[i % SLICES_IN_FLIGHT]);
	for (int i = 0; !move->tables_served && i < BLOCK_TABLES; i++)
		table_free(move->tables[i]);
	free(move->parts);
	operation_free(&move->op);
}

/* Bag i is block first + i of `sources` ranks, from `source` up. */
static int add_blocks(struct xg_request *request, struct xg_table *table, size_t first,
		      size_t count, int source, int sources, char *out)
{
	int size = table->config->size;
	struct bags bags = {
		.table = table,
		.count = count,
		.id_count = count * sources,
		.out = (float *)out,
		.stride = SEGMENT_COLUMNS,
	};
	struct bag_arrays arrays;

	if (!count)
		return 0;
	if (bags_allocate(&bags, &arrays, false))
		return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		for (int rank = 0; rank < sources; rank++)
			arrays.ids[i * sources + rank] =
				(int64_t)((first + i) * size + source + rank);
		arrays.offsets[i + 1] = (int64_t)((i + 1) * sources);
	}
	request_add(request, &bags);
	return 0;
}

/* How many of a run of blocks fall in the slice that starts at block `first`. */
static size_t blocks_in_slice(const struct block_move *move, size_t blocks, size_t first)
{
	return min(blocks - min(blocks, first), move->slice_blocks);
}

static int ask_for_sums(const struct block_move *move, struct xg_request *request, size_t first)
{
	const struct job_config *config = move->op.config;
	size_t count = blocks_in_slice(move, blocks_in(move->parts[config->rank].bytes), first);

	return add_blocks(request, move->tables[TERMS], move->first_own_block + first, count, 0,
			  config->size, move->own_part + first * BLOCK_BYTES);
}

static int ask_for_copies(const struct block_move *move, struct xg_request *request, size_t first)
{
	int err = 0;

	for (int rank = 0; rank < move->op.config->size && !err; rank++) {
		struct block_part *part = &move->parts[rank];
		size_t whole = blocks_in_slice(move, part->bytes / BLOCK_BYTES, first);
		size_t count = blocks_in_slice(move, blocks_in(part->bytes), first);

		if (rank == move->op.config->rank || !count)
			continue;
		err = add_blocks(request, move->tables[PARTS], first, whole, rank, 1,
				 part->data + first * BLOCK_BYTES)
			      ?: add_blocks(request, move->tables[PARTS], first + whole,
					    count - whole, rank, 1, part->last);
	}
	return err;
}

static int top_up(struct block_move *move, struct stream *stream, size_t limit, ask_fn *ask)
{
	while (oldest_done(stream))
		if (close_oldest(stream))
			return -ENOMEM;
	while (stream->started < min(limit, stream->finished + SLICES_IN_FLIGHT)) {
		struct xg_request *request = request_new(2UL * move->op.config->size);

		if (!request || ask(move, request, stream->started * move->slice_blocks)) {
			request_free(request);
			return -ENOMEM;
		}
		operation_look_up(&move->op, request);
		stream->requests[stream->started++ % SLICES_IN_FLIGHT] = request;
	}
	return 0;
}

static void keep_least(void *into, const void *other, size_t bytes __attribute__((unused)))
{
	*(uint64_t *)into = min(*(uint64_t *)into, *(const uint64_t *)other);
}

/* All ranks see the same results, so they hold the same number of these meetings. */
static void report_progress(struct block_move *move)
{
	if (move->reporting && move->op.meeting.over && !move->op.meeting.error) {
		move->summed_by_all = move->reported;
		move->reporting = false;
	}
	if (move->reporting || move->sums.finished <= move->summed_by_all)
		return;
	move->reported = move->sums.finished;
	move->reporting = true;
	operation_meet(&move->op, &move->reported, sizeof(move->reported), keep_least);
}

static bool has_news(const struct operation *op)
{
	const struct block_move *move = move_of(op);

	return oldest_done(&move->sums) || oldest_done(&move->copies) ||
	       (move->reporting && op->meeting.over);
}

static void stop_serving(struct operation *op)
{
	struct block_move *move = move_of(op);

	catalog_drop_scratch(op->catalog);
	memset(move->tables, 0, sizeof(move->tables));
	move->tables_served = false;
	operation_then(op, move->after_slab);
}

static void finish_slab(struct block_move *move)
{
	for (int rank = 0; rank < move->op.config->size; rank++) {
		struct block_part *part = &move->parts[rank];
		size_t rest = part->bytes % BLOCK_BYTES;

		if (rest && rank != move->op.config->rank)
			memcpy(part->data + part->bytes - rest, part->last, rest);
	}
	operation_meet(&move->op, NULL, 0, NULL);
	operation_then_exclusive(&move->op, stop_serving);
}

static void pump(struct operation *op)
{
	struct block_move *move = move_of(op);
	int err = top_up(move, &move->sums, move->tables[TERMS] ? move->slices : 0, ask_for_sums);

	report_progress(move);
	err = err ?: top_up(move, &move->copies, move->summed_by_all, ask_for_copies);
	if (err) {
		operation_fail_job(op, err);
	} else if (move->copies.finished == move->slices) {
		finish_slab(move);
	} else {
		op->ready = has_news;
		operation_then(op, pump);
	}
}

static void serve(struct operation *op)
{
	struct block_move *move = move_of(op);

	for (int i = 0; i < BLOCK_TABLES; i++)
		if (move->tables[i])
			catalog_put(op->catalog, move->tables[i]);
	move->tables_served = true;
	operation_meet(op, NULL, 0, NULL);
	operation_then(op, pump);
}

static int make_table(struct block_move *move, int number, struct iovec buffer,
		      enum xg_precision precision, uint8_t request_flags)
{
	struct xg_table_opts opts = { .dim = SEGMENT_COLUMNS,
				      .precision = precision,
				      .shard = buffer.iov_base };
	struct xg_table *table =
		operation_new_scratch(&move->op, opts, blocks_in(buffer.iov_len),
				      move->op.config->fabric.switch_cores, number);
	size_t rest = buffer.iov_len % BLOCK_BYTES;

	if (!table)
		return -ENOMEM;
	move->tables[number] = table;
	table->request_flags = request_flags;
	table->index_bits = __builtin_ctzl(SLAB_BYTES / BLOCK_BYTES);
	if (rest) {
		memset(move->last_rows[number], 0, BLOCK_BYTES);
		table->rows.last_index = buffer.iov_len / BLOCK_BYTES;
		table->rows.last_row =
			memcpy(move->last_rows[number],
			       (char *)buffer.iov_base + buffer.iov_len - rest, rest);
	}
	return 0;
}

static void size_slices(struct block_move *move)
{
	size_t longest = 0, senders = 0;

	for (int rank = 0; rank < move->op.config->size; rank++) {
		longest = max(longest, blocks_in(move->parts[rank].bytes));
		senders += move->parts[rank].bytes != 0;
	}
	move->slice_blocks = max(SLICE_ROWS / max(senders, 1), FEWEST_SLICE_BLOCKS);
	move->slices = (longest + move->slice_blocks - 1) / move->slice_blocks;
	move->summed_by_all = move->terms.iov_len ? 0 : move->slices;
	move->sums = move->copies = (struct stream){};
}

void block_move_slab(struct block_move *move)
{
	struct iovec own = { move->own_part, move->parts[move->op.config->rank].bytes };
	int err = 0;

	if (move->terms.iov_len) {
		own.iov_len = blocks_in(own.iov_len) * BLOCK_BYTES;
		err = make_table(move, TERMS, move->terms, move->precision, XG_FLAG_UNCACHED);
	}
	err = err ?: make_table(move, PARTS, own, PRECISION_WORDS, XG_FLAG_STREAM);
	if (err) {
		operation_refuse(&move->op, err);
		return;
	}
	size_slices(move);
	operation_then_exclusive(&move->op, serve);
}
