// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Times the calls that make and change a table, and prints the seconds of each. calls.py makes the
 * same calls from Python, and checks the file that is saved last, which depends on all of them.
 */
#include <err.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/command/ticker.h"
#include "model.h"

#define BAG 16
#define RATE 0.125f

static struct model model;
static double started;

static void start_clock(void)
{
	model_barrier(&model);
	started = seconds_now();
}

static void stop_clock(int err)
{
	must(err);
	model_barrier(&model);
	if (!model.shard.rank)
		printf("%g\n", seconds_now() - started);
}

static int64_t *sequence(size_t count, int64_t first, int64_t step)
{
	int64_t *numbers = allocate(count, sizeof(*numbers));

	for (size_t i = 0; i < count; i++)
		numbers[i] = first + i * step;
	return numbers;
}

/* Each rank names a run of rows, half of which its neighbour names too. Values are its shard's. */
static void change_rows(struct xg_table *table, const float *values)
{
	const struct shard *shard = &model.shard;
	size_t bags = shard->table_rows / shard->ranks / BAG / 4, count = bags * BAG;
	int64_t *ids = sequence(count, shard->rank * count / 2, 1),
		*offsets = sequence(bags + 1, 0, BAG);
	struct xg_optimiser optimiser = { sizeof(optimiser), XG_RULE_SGD, RATE, 1e-10f,
					  allocate(shard->rows, sizeof(float)) };

	start_clock();
	stop_clock(xg_replace(model.job, table, ids, values, count));
	model_set_batch(&model, &(struct batch){ bags, offsets, ids }, NULL);
	model.bags.table = table;
	model.bags.gradient = values;
	for (; optimiser.rule <= XG_RULE_ROWWISE_ADAGRAD; optimiser.rule++) {
		start_clock();
		stop_clock(xg_update(model.job, table, &model.bags, 1, &optimiser));
	}
	free(optimiser.state);
	free(offsets);
	free(ids);
}

int main(int argc, char **argv)
{
	struct xg_table *table;
	float *values;

	if (argc != 4)
		errx(2, "usage: FIRST.npy LOADED.npy SAVED.npy");
	model_start(&model, argv[1], false);
	values = allocate(model.shard.rows, model.shard.dim * sizeof(*values));
	memcpy(values, model.shard.values, model.shard.rows * model.shard.dim * sizeof(*values));

	start_clock();
	table = model_table(&model, 0, model.shard.table_rows, XG_PRECISION_AUTO);
	stop_clock(0);
	start_clock();
	stop_clock(xg_table_load(
		model.job, table,
		&(struct xg_files){ .size = sizeof(struct xg_files), .path = argv[2] }));
	change_rows(table, values);
	start_clock();
	stop_clock(xg_table_save(
		model.job, table,
		&(struct xg_files){ .size = sizeof(struct xg_files), .path = argv[3] }));
	model_end(&model);
	free(values);
	return EXIT_SUCCESS;
}
