// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_table_load(). It reads straight into the shard, so that a rank needs no room for a second. */
#include <inttypes.h>
#include <stdlib.h>

#include "common/collective/snapshot.h"
#include "common/files/pair.h"
#include "common/files/shard.h"
#include "lib/train/revision.h"
#include "storage.h"

struct load {
	struct xg_job *job;
	struct xg_table *table;
	struct xg_files files;
	struct pair pair;
	uint64_t table_version; /* these two are for snapshot_check() */
	uint64_t state_version;
};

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
	if (cells->shape[0] != table->layout.rows || cells->shape[1] != table_dim(table))
		return error_set(-EINVAL,
				 "%s: is %" PRIu64 " x %" PRIu64 ", but the table is %" PRIu64
				 " x %u",
				 cells->path, cells->shape[0], cells->shape[1], table->layout.rows,
				 table_dim(table));
	if (!files->state_path)
		return 0;
	if (state->kind != 'f' || state->shape[0] != table->layout.rows ||
	    state->count != table->layout.rows)
		return error_set(-EINVAL, "%s: must hold one float for each of %" PRIu64 " rows",
				 state->path, table->layout.rows);
	state->shape[1] = 1;
	return 0;
}

/* Collective. */
static int open_same_files(struct load *load)
{
	struct pair *pair = &load->pair;
	int err = -EAGAIN;

	for (int attempt = 0; attempt < SNAPSHOT_ATTEMPTS && err == -EAGAIN; attempt++) {
		pair_close(pair);
		err = storage_agree(load->job, open_files(pair, &load->files, load->table))
			      ?: snapshot_take(load->job, &pair->table, &load->table_version);
		if (!err && load->files.state_path)
			err = snapshot_take(load->job, &pair->state, &load->state_version);
	}
	return err == -EAGAIN ? -EIO : err;
}

/* The old rows are being overwritten, so any failure here ends the job. */
static int read_file(const struct xg_shard *shard, const struct npy *file, uint64_t version,
		     float *values)
{
	int err = shard_read(file, shard->first_row, shard->row_step, values)
			  ?: snapshot_check(file, version);

	return !err || err == -ENOMEM ? err : -ENOTRECOVERABLE;
}

static int read_and_convert(const struct load *load)
{
	const struct xg_shard *shard = &load->table->shard;
	size_t dim = table_dim(load->table);
	float *values = reallocarray(NULL, shard->rows, dim * sizeof(*values));
	int err = values ? read_file(shard, &load->pair.table, load->table_version, values)
			 : error_no_memory();
	DEFAULT_FLOAT_MODE;

	for (uint64_t i = 0; !err && i < shard->rows; i++)
		table_write_row(load->table, i, values + i * dim + shard->first_column);
	free(values);
	return err;
}

static int read_files(void *context)
{
	struct load *load = context;
	const struct xg_table *table = load->table;
	int err;

	if (!table->shard.rows)
		return 0;
	if (table->rows.storage == XG_STORAGE_FLOAT32 && table->layout.column_groups == 1)
		err = read_file(&table->shard, &load->pair.table, load->table_version,
				(float *)table->rows.cells);
	else
		err = read_and_convert(load);
	if (err || !load->files.state_path)
		return err;
	return read_file(&table->shard, &load->pair.state, load->state_version, load->files.state);
}

int xg_table_load(struct xg_job *job, struct xg_table *table, const struct xg_files *given)
{
	struct load load = { .job = job, .table = table };
	struct call call;
	int err = call_begin_collective(&call, job, "xg_table_load()");

	err = err ?: storage_begin(&call, table, &load.files, given, 0) ?: open_same_files(&load);
	err = err ?: job_run(job, call.name, overwrite_new(table, read_files, &load));
	pair_close(&load.pair);
	return call_end(&call, err);
}
