// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* xg_table_load(). It reads straight into the shard, so that a rank needs no room for a second. */
#include <inttypes.h>
#include <math.h>

#include "common/collective/shards.h"
#include "common/collective/snapshot.h"
#include "common/files/pair.h"
#include "common/files/table_file.h"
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
	struct array_file file;
	int err = 0;

	if (!path)
		return error_set(-EINVAL, "the path of the table's file is NULL");
	if (array_open(&file, path) || table_file_check(&file))
		err = -EIO;
	*rows = err ? 0 : file.shape[0];
	*dim = err ? 0 : file.shape[1];
	array_close(&file);
	return err;
}

static int open_files(struct pair *pair, const struct xg_files *files, const struct xg_table *table)
{
	const struct array_file *cells = &pair->table;
	struct array_file *state = &pair->state;
	int err;

	err = pair_open(pair, files->path, files->state_path) ?: table_file_check(cells);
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
	if (!array_has_floats(state) || state->shape[0] != table->layout.rows ||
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

static bool narrow_row(void *context, void *row, const float *values, uint32_t columns)
{
	enum xg_storage storage = ((const struct xg_table *)context)->rows.storage;
	/* Magnitudes from here on round to infinity. */
	float limit = storage == XG_STORAGE_FLOAT16    ? 0x1.ffep15F
		      : storage == XG_STORAGE_BFLOAT16 ? 0x1.ffp127F
						       : INFINITY;
	bool overflows = false;

	for (uint32_t j = 0; j < columns; j++)
		overflows |= is_finite(values[j]) & (fabsf(values[j]) >= limit);
	cells_write(row, storage, values, columns);
	return !overflows;
}

/* Collective. */
static int read_file(const struct load *load, bool is_state)
{
	const struct array_file *file = is_state ? &load->pair.state : &load->pair.table;
	enum xg_storage storage = is_state ? XG_STORAGE_FLOAT32 : load->table->rows.storage;
	bool halves = storage != XG_STORAGE_FLOAT32 && storage == table_file_storage(file);
	struct xg_shard shards[XG_MAX_RANKS];
	const struct shards_load shards_of_file = {
		.job = load->job,
		.file = file,
		.shards = shards,
		.cells = is_state ? load->files.state : (void *)load->table->rows.cells,
		.halves = halves,
		.narrow = halves || storage == XG_STORAGE_FLOAT32 ? NULL : narrow_row,
		.context = load->table,
	};
	DEFAULT_FLOAT_MODE;

	for (int rank = 0; rank < xg_world_size(load->job); rank++)
		shards[rank] = storage_shard(load->table, rank, is_state);
	return shards_load(&shards_of_file)
		       ?: snapshot_check(file,
					 is_state ? load->state_version : load->table_version);
}

/* Collective. The old rows are being overwritten, so any failure here ends the job. */
static int read_files(const struct call *call, const struct load *load)
{
	int err = job_run(call->job, call->name, overwrite_begin_new(load->table));

	if (err)
		return err;
	err = read_file(load, false);
	if (load->files.state_path)
		err = storage_agree(load->job, err) ?: read_file(load, true);
	return job_run(call->job, call->name,
		       overwrite_end_new(load->table, err ? -ENOTRECOVERABLE : 0));
}

int xg_table_load(struct xg_job *job, struct xg_table *table, const struct xg_files *given)
{
	struct load load = { .job = job, .table = table };
	struct call call;
	int err = call_begin_collective(&call, job, "xg_table_load()");

	err = err ?: storage_begin(&call, table, &load.files, given, 0) ?: open_same_files(&load);
	err = err ?: read_files(&call, &load);
	pair_close(&load.pair);
	return call_end(&call, err);
}
