/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A rank of the programs that time the library's public calls. Each function exits if it fails. */
#ifndef XG_MODEL_H
#define XG_MODEL_H

#include "driver.h"
#include "xgather.h"

struct model {
	struct xg_job *job;
	struct shard shard;
	struct xg_bags bags;
};

/* Exits with the library's text unless err is 0. */
void must(int err);

/* Joins the job, and loads this rank's shard. */
void model_start(struct model *model, const char *table_path, bool per_row);
/* Makes a table of some of the file's rows. The first must be rank 0's. */
struct xg_table *model_table(struct model *model, uint64_t first, uint64_t rows,
			     enum xg_precision precision);
void model_set_batch(struct model *model, const struct batch *batch, float *sums);
void model_barrier(void *model);
void model_end(struct model *model);

#endif
