// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "model.h"

#include <err.h>
#include <stdlib.h>

void must(int err)
{
	if (err)
		errx(EXIT_FAILURE, "%s", xg_error());
}

void model_start(struct model *model, const char *table_path, bool per_row)
{
	struct xg_job_opts opts = { .size = sizeof(opts), .per_row = per_row };

	*model = (struct model){ .bags.size = sizeof(model->bags) };
	must(xg_join(&opts, &model->job));
	load_shard(&model->shard, table_path, xg_rank(model->job), xg_world_size(model->job));
}

struct xg_table *model_table(struct model *model, uint64_t first, uint64_t rows,
			     enum xg_precision precision)
{
	const struct shard *shard = &model->shard;
	struct xg_table_opts opts = { sizeof(opts), rows, shard->dim, precision,
				      shard->values + first / shard->ranks * shard->dim };
	struct xg_table *table;

	must(xg_table_create(model->job, &opts, &table));
	return table;
}

void model_set_batch(struct model *model, const struct batch *batch, float *sums)
{
	model->bags.count = batch->count;
	model->bags.offsets = batch->offsets;
	model->bags.ids = batch->ids;
	model->bags.id_count = batch->offsets[batch->count];
	model->bags.out = sums;
}

void model_barrier(void *model)
{
	must(xg_barrier(((struct model *)model)->job));
}

void model_end(struct model *model)
{
	must(xg_leave(model->job));
	shard_free(&model->shard);
}
