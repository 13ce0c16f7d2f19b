// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_table_load(). It reads straight into the shard, so that a rank needs no room for a second. */
#include <inttypes.h>

#include "common/files/pair.h"
#include "common/files/shard.h"
#include "lib/train/revision.h"
#include "storage.h"

int xg_file_shape(const char *path, uint64_t *rows, uint32_t *dim)
{
	struct npy file;
	int err = 0;

	if (!path)
		return error_set(-EINVAL, "the path of the table's file is NULL");
	if (npy_open(&file, path) || shard_check_shape(&file))
		err = -EIO;
	*rows = err ? 0 : file.shape[0];
	*dim = err ? 0 : file.shape[1];
	npy_close(&file);
	return err;
}

static int open_files(struct pair *pair, const struct xg_files *files, const struct xg_table *table)
{
	const struct npy *cells = &pair->table;
	struct npy *state = &pair->state;
	int err;

	err = pair_open(pair, files->path, files->state_path) ?: shard_check_shape(cells);
	if (err)
		return err;
	if (cells->shape[0] != table->rows || cells->shape[1] != table->dim)
		return error_set(
			-EINVAL,
			"%s: is %" PRIu64 " x %" PRIu64 ", but the table is %" PRIu64 " x %u",
			cells->path, cells->shape[0], cells->shape[1], table->rows, table->dim);
	if (!files->state_path)
		return 0;
	if (state->kind != 'f' || state->shape[0] != table->rows || state->count != table->rows)
		return error_set(-EINVAL, "%s: must hold one float for each of %" PRIu64 " rows",
				 state->path, table->rows);
	state->shape[1] = 1;
	return 0;
}

static int read_files(struct revision *revision, const struct pair *pair, float *state)
{
	int rank = xg_rank(revision->job), ranks = xg_world_size(revision->job);

	revision_open_table(revision);
	if (shard_read(&pair->table, rank, ranks, revision->table->shard) ||
	    (pair->state.path && shard_read(&pair->state, rank, ranks, state)))
		return job_fail(revision->job, -ENOTRECOVERABLE);
	table_measure(revision->table);
	return 0;
}

int xg_table_load(struct xg_job *job, struct xg_table *table, const struct xg_files *given)
{
	struct terms version = { .subject = "which save the files are from" };
	struct xg_files files = {};
	struct revision revision;
	struct pair pair = {};
	int err;

	revision_begin(&revision, job, table, "the table to load, or whether it has state");
	if (!revision.terms.refusal)
		storage_check(&files, given, table, &revision.terms);
	err = collective_publish(job, &revision.terms, NULL);
	err = err ?: storage_agree(job, open_files(&pair, &files, table));
	terms_add(&version, pair.stamp);
	err = err ?: collective_publish(job, &version, NULL);
	err = err ?: read_files(&revision, &pair, files.state);
	pair_close(&pair);
	return revision_end(&revision, err);
}
