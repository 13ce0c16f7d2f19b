// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Trains a table through the library's public calls. */
#include <err.h>
#include <stdlib.h>
#include <string.h>

#include "model.h"

static void forward(void *context, const struct batch *batch, float *sums)
{
	struct model *model = context;

	model_set_batch(model, batch, sums);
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
	bool per_row = argc == 5 && !strcmp(argv[3], "per-row");
	struct model model;

	if (argc != 5 || (!per_row && strcmp(argv[3], "xgather")))
		errx(2, "usage: TABLE.npy BAGS xgather|per-row OUT");
	model_start(&model, argv[1], per_row);
	model.bags.table = model_table(&model, 0, model.shard.table_rows, XG_PRECISION_AUTO);
	train(&(struct contender){ argv[3], &model.shard, &model, model_barrier, forward,
				   backward },
	      argv[2], argv[4]);
	model_end(&model);
	return EXIT_SUCCESS;
}
