// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Trains a table through the library's public calls. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"
#include "xgather.h"

struct model {
	struct xg_job *job;
	struct xg_bags bags;
};

static void must(int err)
{
	if (err)
		errx(EXIT_FAILURE, "%s", xg_error());
}

static void barrier(void *context)
{
	const struct model *model = context;

	must(xg_barrier(model->job));
}

static void forward(void *context, const struct batch *batch, float *sums)
{
	struct model *model = context;

	model->bags.count = batch->count;
	model->bags.offsets = batch->offsets;
	model->bags.ids = batch->ids;
	model->bags.id_count = batch->offsets[batch->count];
	model->bags.out = sums;
	must(xg_lookup(model->job, &model->bags, 1));
}

static void backward(void *context, const struct batch *batch, const float *gradient)
{
	const struct xg_optimiser sgd = { .size = sizeof(sgd), .rate = LEARNING_RATE };
	struct model *model = context;

	(void)batch;
	model->bags.gradient = gradient;
	must(xg_update(model->job, model->bags.table, &model->bags, 1, &sgd));
}

int main(int argc, char **argv)
{
	struct xg_job_opts job_opts = { .size = sizeof(job_opts) };
	struct xg_table_opts table_opts = { .size = sizeof(table_opts) };
	struct model model = { .bags.size = sizeof(model.bags) };
	struct shard shard;

	job_opts.per_row = argc == 5 && !strcmp(argv[3], "per-row");
	if (argc != 5 || (!job_opts.per_row && strcmp(argv[3], "xgather")))
		errx(2, "usage: TABLE.npy BAGS xgather|per-row OUT");
	must(xg_join(&job_opts, &model.job));
	load_shard(&shard, argv[1], xg_rank(model.job), xg_world_size(model.job));
	table_opts.rows = shard.table_rows;
	table_opts.dim = shard.dim;
	table_opts.shard = shard.values;
	must(xg_table_create(model.job, &table_opts, &model.bags.table));
	train(&(struct trainer){ argv[3], &shard, &model, barrier, forward, backward }, argv[2],
	      argv[4]);
	must(xg_leave(model.job));
	shard_free(&shard);
	return EXIT_SUCCESS;
}
