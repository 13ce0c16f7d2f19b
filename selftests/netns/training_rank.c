// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * One rank of a job that trains and replaces rows, and checks every lookup against its own copy of
 * the whole table: training_rank PRECISION STEPS. All values are whole numbers, so any gradient
 * that is lost or doubled, and any stale row, shows exactly.
 */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "rank.h"
#include "seeded.h"

#define ROWS 500
#define DIM 70
#define BAGS 48
#define LONGEST_BAG 16 /* and means are of a power of two */
#define PADDING 3

enum kind {
	SUM,
	MEAN,
	MAX,
	WEIGHTED,
	PADDED,
	SINGLE, /* few gradients touch many rows */
	KINDS,
};

struct batch {
	struct xg_bags bags;
	int32_t offsets[BAGS + 1];
	int32_t ids[BAGS * LONGEST_BAG];
	float weights[BAGS * LONGEST_BAG];
	float gradient[BAGS][DIM];
	float out[BAGS][DIM];
};

static float whole[ROWS][DIM], shard[ROWS][DIM], change[ROWS][DIM];
static struct xg_table *table;

static void make_batch(struct batch *batch, int step, int peer)
{
	static const int64_t padding = PADDING;
	uint64_t state = xg_mix((uint64_t)step * 1000 + peer);
	enum kind kind = step % KINDS;
	int count = (step + peer) % 5 ? kind == SINGLE ? 1 : BAGS : 0, ids = 0;

	batch->offsets[0] = 0;
	for (int bag = 0; bag < count; bag++) {
		int length = kind == MEAN ? 1 << seeded_below(&state, 3)
					  : (int)seeded_below(&state, LONGEST_BAG + 1);

		for (; length; length--, ids++) {
			batch->ids[ids] = (int32_t)(pow(seeded_fraction(&state), 3) * ROWS);
			batch->weights[ids] = (float)seeded_below(&state, 5) - 2;
		}
		batch->offsets[bag + 1] = ids;
		for (int j = 0; j < DIM; j++)
			batch->gradient[bag][j] = 4 * ((float)seeded_below(&state, 3) - 1);
	}
	batch->bags = (struct xg_bags){
		.size = sizeof(batch->bags),
		.table = table,
		.mode = kind == MEAN || kind == MAX ? (enum xg_mode)kind : XG_MODE_SUM,
		.count = count,
		.offsets32 = batch->offsets,
		.ids32 = batch->ids,
		.id_count = ids,
		.weights = kind == WEIGHTED ? batch->weights : NULL,
		.padding = kind == PADDED ? &padding : NULL,
		.out = *batch->out,
		.gradient = *batch->gradient,
	};
}

/* How much the id at a position counts in one column of its bag. */
static float share_of(const struct batch *batch, size_t bag, int at, int column)
{
	int first = batch->offsets[bag], end = batch->offsets[bag + 1], best = first;

	if (batch->bags.mode == XG_MODE_MEAN)
		return 1 / (float)(end - first);
	if (batch->bags.mode == XG_MODE_SUM)
		return batch->bags.weights
			       ? batch->weights[at]
			       : (float)(!batch->bags.padding || batch->ids[at] != PADDING);
	for (int other = first; other < end; other++)
		best = whole[batch->ids[other]][column] > whole[batch->ids[best]][column] ? other
											  : best;
	return (float)(at == best);
}

static void check_lookup(struct batch *batch)
{
	check(!xg_lookup(job, &batch->bags, 1));
	for (size_t bag = 0; bag < batch->bags.count; bag++) {
		for (int j = 0; j < DIM; j++) {
			float sum = 0;

			for (int at = batch->offsets[bag]; at < batch->offsets[bag + 1]; at++)
				sum += share_of(batch, bag, at, j) * whole[batch->ids[at]][j];
			check(batch->out[bag][j] == sum);
		}
	}
}

static void sum_gradients(int step)
{
	static struct batch batch;

	memset(change, 0, sizeof(change));
	for (int peer = 0; peer < size; peer++) {
		make_batch(&batch, step, peer);
		for (size_t bag = 0; bag < batch.bags.count; bag++)
			for (int at = batch.offsets[bag]; at < batch.offsets[bag + 1]; at++)
				for (int j = 0; j < DIM; j++)
					change[batch.ids[at]][j] += share_of(&batch, bag, at, j) *
								    batch.gradient[bag][j];
	}
}

/* Every rank writes the hottest row, and one of its own. */
static void replace_rows(int step)
{
	int64_t ids[] = { 0, 1 + rank };
	float values[2][DIM];

	for (int j = 0; j < DIM; j++) {
		values[0][j] = values[1][j] = (float)(step + rank - j);
		for (int peer = 0; peer < size; peer++)
			whole[0][j] = whole[1 + peer][j] = (float)(step + peer - j);
	}
	check(!xg_replace(job, table, ids, *values, 2));
}

static void train(int step)
{
	struct xg_optimiser sgd = { .size = sizeof(sgd), .rate = 1 };
	static struct batch batch;

	/* A late rank meets others that are already further on. */
	if (step % size == rank)
		usleep(5000);
	make_batch(&batch, step, rank);
	check_lookup(&batch);
	check(!xg_update(job, table, &batch.bags, 1, &sgd));
	sum_gradients(step);
	for (int row = 0; row < ROWS; row++)
		for (int j = 0; j < DIM; j++)
			whole[row][j] -= change[row][j];
	check_lookup(&batch);
	if (step % 4 == 0)
		replace_rows(step);
}

static void check_refusals(void)
{
	struct xg_optimiser sgd = { .size = sizeof(sgd), .rate = (float)rank };
	int64_t id = rank == size - 1 ? ROWS : 0;

	check(size == 1 || xg_update(job, table, NULL, 0, &sgd) == -EINVAL);
	check(xg_replace(job, table, &id, *change, 1) == -EINVAL &&
	      strstr(xg_error(), "ids[0] is 500"));
}

static void check_adagrad(void)
{
	static float state[ROWS];
	struct xg_optimiser adagrad = { sizeof(adagrad), XG_RULE_ROWWISE_ADAGRAD, 0.5F, 1e-8F,
					state };
	static struct batch batch;

	make_batch(&batch, SUM, rank);
	sum_gradients(SUM);
	for (int step = 0; step < 2; step++)
		check(!xg_update(job, table, &batch.bags, 1, &adagrad));
	for (int row = rank; row < ROWS; row += size) {
		double mean = 0;

		for (int j = 0; j < DIM; j++)
			mean += change[row][j] * change[row][j] / DIM;
		check(fabs(state[row / size] - 2 * mean) <= 1e-5 * mean);
		for (int j = 0; j < DIM; j++) {
			double step = mean > 0 ? 0.5 * change[row][j] *
							 (1 / sqrt(mean) + 1 / sqrt(2 * mean))
					       : 0;

			check(fabs(shard[row / size][j] - (whole[row][j] - step)) <=
			      1e-3 + 1e-6 * fabsf(whole[row][j]));
		}
	}
}

int main(int argc, char **argv)
{
	struct xg_table_opts opts = {
		.size = sizeof(opts), .rows = ROWS, .dim = DIM, .shard = *shard
	};

	check(argc == 3);
	join();
	/* It starts as zeros, so the scales have to follow the values as they grow. */
	opts.precision = strtol(argv[1], NULL, 10);
	check(!xg_table_create(job, &opts, &table));
	for (int step = 0; step < strtol(argv[2], NULL, 10); step++)
		train(step);
	check_refusals();
	check_adagrad();
	check(!xg_leave(job));
	return 0;
}
