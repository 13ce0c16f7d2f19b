/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* What saving and loading a table share. */
#ifndef XG_STORAGE_H
#define XG_STORAGE_H

#include "common/options.h"
#include "job.h"

static inline int storage_check(const struct xg_job *job, const struct xg_table *table,
				struct xg_files *files, const struct xg_files *given)
{
	int err = catalog_check(&job->crew.engine->catalog, table)
			  ?: OPTIONS_COPY(files, given, state);

	if (err)
		return err;
	if (!files->path)
		return error_set(-EINVAL, "the path of the table's file is NULL");
	if (files->state_path && !files->state && table->shard.rows)
		return error_set(-EINVAL, "there is a state_path, but state is NULL");
	return 0;
}

/* Collective: copies the caller's struct and compares the ranks'. err is any earlier error. */
static inline int storage_begin(const struct call *call, const struct xg_table *table,
				struct xg_files *files, const struct xg_files *given, int err)
{
	struct operation *op;

	err = err ?: storage_check(call->job, table, files, given);
	op = agreement_new("the table, or whether it has state", err, xg_error());
	if (op && !err)
		operation_describe(op, "table %u %s state", table->index,
				   files->state_path ? "with" : "without");
	return job_run(call->job, call->name, op) ?: err;
}

/* A rank's part of the table, or of its state, which is a float for each row. */
static inline struct xg_shard storage_shard(const struct xg_table *table, int rank, bool of_state)
{
	struct xg_shard shard = layout_shard(&table->layout, layout_place_of(&table->layout, rank),
					     table->rows.storage);

	if (of_state) {
		shard.first_column = 0;
		shard.columns = 1;
		shard.row_bytes = sizeof(float);
	}
	return shard;
}

/* Collective: ends a step that each rank took alone. All get -EIO if any failed. */
static inline int storage_agree(struct xg_job *job, bool failed)
{
	int err = xg_agree(job, failed ? xg_error() : NULL);

	return err == -ECANCELED ? -EIO : err;
}

#endif
