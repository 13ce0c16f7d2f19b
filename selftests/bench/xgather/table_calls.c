// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Times the calls that make and change a table, and prints the seconds of each. calls.py checks the
 * file that is saved last, which depends on all of them.
 */
#include <stdio.h>
#include <string.h>

#include "common/command/ticker.h"
#include "job.h"

#define BAG 16
#define RATE 0.125f

static double started;

static void start_clock(void)
{
	barrier();
	started = seconds_now();
}

static void stop_clock(int result)
{
	must(result);
	barrier();
	if (!rank)
		printf("%g\n", seconds_now() - started);
}

static int64_t *sequence(size_t count, int64_t first, int64_t step)
{
	int64_t *numbers = reserve(count, sizeof(*numbers));

	for (size_t i = 0; i < count; i++)
		numbers[i] = first + i * step;
	return numbers;
}

/* Each rank names a run of rows, half of which the next rank names too. Its values are rank + 1. */
static void change_rows(struct xg_table *table, uint64_t rows, uint32_t dim)
{
	size_t count = rows / ranks / BAG / 4 * BAG;
	float *values = reserve(count * dim, sizeof(*values));
	struct xg_bags bags = { .size = sizeof(bags),
				.table = table,
				.count = count / BAG,
				.offsets = sequence(count / BAG + 1, 0, BAG),
				.ids = sequence(count, rank * count / 2, 1),
				.id_count = count,
				.gradient = values };
	struct xg_optimiser optimiser = { .size = sizeof(optimiser),
					  .rate = RATE,
					  .epsilon = 1e-10f,
					  .state = reserve(xg_shard_rows(job, rows),
							   sizeof(float)) };

	for (size_t i = 0; i < count * dim; i++)
		values[i] = rank + 1;
	start_clock();
	stop_clock(xg_replace(job, table, bags.ids, values, count));
	for (; optimiser.rule <= XG_RULE_ROWWISE_ADAGRAD; optimiser.rule++) {
		start_clock();
		stop_clock(xg_update(job, table, &bags, 1, &optimiser));
	}
}

int main(int argc, char **argv)
{
	struct xg_table_opts opts = { .size = sizeof(opts) };
	struct xg_files files = { .size = sizeof(files) };
	struct xg_table *table;
	size_t bytes;

	if (argc != 3)
		errx(2, "usage: LOADED.npy SAVED.npy");
	join();
	must(xg_file_shape(argv[1], &opts.rows, &opts.dim));
	bytes = xg_shard_rows(job, opts.rows) * opts.dim * sizeof(float);
	opts.shard = touch(reserve(bytes, 1), bytes);

	start_clock();
	stop_clock(xg_table_create(job, &opts, &table));
	files.path = argv[1];
	start_clock();
	stop_clock(xg_table_load(job, table, &files));
	change_rows(table, opts.rows, opts.dim);
	files.path = argv[2];
	start_clock();
	stop_clock(xg_table_save(job, table, &files));
	leave();
	return EXIT_SUCCESS;
}
