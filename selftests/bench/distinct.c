// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* The MPI peer that fetches distinct rows. Rows index an array, which is faster than any hash. */
#include <stdlib.h>
#include <string.h>

#include "peer.h"

#define NO_ROW UINT32_MAX

static struct row {
	float *values; /* good for the batch that last used the row */
	uint32_t batch;
	uint32_t line; /* 0 if it is not cached */
} *rows;

/* A ring in order of use. Line 0 holds nothing: it lies between the newest and the oldest. */
static struct line {
	uint32_t older;
	uint32_t newer;
	uint32_t row;
} *lines;

static float *cache;
static uint32_t batch_number;

void start_distinct(const struct peer *peer, uint32_t cache_lines)
{
	uint32_t ring = cache_lines + 1;

	free(rows);
	free(lines);
	free(cache);
	rows = allocate(peer->shard.table_rows, sizeof(*rows));
	lines = allocate(ring, sizeof(*lines));
	cache = cache_lines ? allocate(ring, peer->shard.dim * sizeof(float)) : NULL;
	for (uint32_t i = 0; i < ring; i++)
		lines[i] = (struct line){ (i + ring - 1) % ring, (i + 1) % ring, NO_ROW };
}

static void make_newest(uint32_t line)
{
	lines[lines[line].older].newer = lines[line].newer;
	lines[lines[line].newer].older = lines[line].older;
	lines[line].older = lines[0].older;
	lines[line].newer = 0;
	lines[lines[0].older].newer = line;
	lines[0].older = line;
}

static void cache_row(uint32_t id, size_t dim)
{
	uint32_t oldest = lines[0].newer;

	if (lines[oldest].row != NO_ROW)
		rows[lines[oldest].row].line = 0;
	lines[oldest].row = id;
	rows[id].line = oldest;
	memcpy(cache + oldest * dim, rows[id].values, dim * sizeof(float));
	make_newest(oldest);
}

static void find_row(struct peer *peer, uint32_t id)
{
	uint32_t owner = id % peer->ranks;
	size_t dim = peer->shard.dim;
	struct row *row = &rows[id];

	row->batch = batch_number;
	if (owner == peer->rank) {
		row->values = peer->shard.values + id / peer->ranks * dim;
	} else if (row->line) {
		row->values = cache + row->line * dim;
		make_newest(row->line);
	} else {
		*next_request(peer, owner) = id / peer->ranks | LAST_ROW;
		peer->request_counts[owner]++;
		peer->answer_counts[owner]++;
	}
}

static uint32_t requested_id(const struct peer *peer, unsigned int owner, int index)
{
	return (peer->requests[owner * peer->request_stride + index] & ~LAST_ROW) * peer->ranks +
	       owner;
}

void look_up_distinct(struct peer *peer, const struct batch *batch, float *sums)
{
	const int64_t *offsets = batch->offsets;
	size_t dim = peer->shard.dim;

	batch_number++;
	for (int64_t i = 0; i < offsets[batch->count]; i++)
		if (rows[batch->ids[i]].batch != batch_number)
			find_row(peer, batch->ids[i]);
	exchange(peer);
	for (unsigned int owner = 0; owner < peer->ranks; owner++)
		for (int i = 0; i < peer->request_counts[owner]; i++)
			rows[requested_id(peer, owner, i)].values = peer->answers[owner] + i * dim;

	for (int64_t i = 0; i < offsets[batch->count]; i++)
		peer->operands[i] = rows[batch->ids[i]].values;
	for (size_t bag = 0; bag < batch->count; bag++)
		add_vectors(sums + bag * dim, peer->operands + offsets[bag],
			    offsets[bag + 1] - offsets[bag], dim);

	for (unsigned int owner = 0; cache && owner < peer->ranks; owner++)
		for (int i = 0; i < peer->request_counts[owner]; i++)
			cache_row(requested_id(peer, owner, i), dim);
}

void update_distinct(struct peer *peer, const struct batch *batch, const float *gradient)
{
	size_t dim = peer->shard.dim;

	clear_answers(peer);
	for (size_t bag = 0; bag < batch->count; bag++, gradient += dim) {
		for (int64_t i = batch->offsets[bag]; i < batch->offsets[bag + 1]; i++) {
			uint32_t id = batch->ids[i];
			float *restrict sum = rows[id].values;

			if (id % peer->ranks == peer->rank)
				step_row(&peer->shard, id / peer->ranks, gradient);
			else
				for (size_t j = 0; j < dim; j++)
					sum[j] += gradient[j];
		}
	}
	exchange_gradients(peer);
}
