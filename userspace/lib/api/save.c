// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * xg_table_save(). Neighbouring rows live on different ranks, and small scattered writes are slow
 * on a shared file system. So the ranks trade rows, and each writes whole blocks of the file.
 */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "common/collective/shards.h"
#include "common/files/npy.h"
#include "common/files/pair.h"
#include "storage.h"

/* A sharded array on its way to a file. */
struct array {
	const char *cells; /* of this rank's shard */
	enum xg_storage storage;
	uint32_t columns; /* 0 for the state, which is a vector */
	struct output output;
};

struct save {
	struct xg_job *job;
	int rank;
	int ranks;
	const struct xg_table *table;
	uint64_t rows;
	uint64_t id;
	struct array arrays[2]; /* the table, and perhaps the state */
	int count;
	struct iovec send[XG_MAX_RANKS];
	struct iovec receive[XG_MAX_RANKS];
	struct xg_shard shards[XG_MAX_RANKS];
	/* A short row of int8 takes more room than its floats. */
	_Alignas(float) char received[3 * SHARDS_BLOCK_BYTES + XG_MAX_RANKS * sizeof(float)];
	float block[SHARDS_BLOCK_BYTES / sizeof(float)];
};

static size_t row_bytes(const struct array *array)
{
	return (array->columns ?: 1) * sizeof(float);
}

static int create_file(struct save *save, struct array *array)
{
	uint64_t end = NPY_HEADER_SIZE + save->rows * row_bytes(array);
	bool stamped = save->count > 1;
	char header[NPY_HEADER_SIZE];
	int err;

	npy_format_header(header, "f4", save->rows, array->columns);
	err = output_create(&array->output, end + stamped * STAMP_SIZE);
	err = err ?: output_write(&array->output, header, sizeof(header), 0);
	return err || !stamped ? err : pair_write_stamp(&array->output, save->id, end);
}

static int open_file(struct save *save, struct array *array, const char *path, uint64_t id)
{
	bool failed =
		output_name(&array->output, path, id) || (!save->rank && create_file(save, array));
	int err = storage_agree(save->job, failed);

	if (err)
		return err;
	failed = save->rank && output_attach(&array->output);
	return storage_agree(save->job, failed);
}

/* The owners of a row's columns all have the same state, so the first of them supplies it. */
static struct xg_shard shard_of(const struct save *save, const struct array *array, int rank)
{
	if (!array->columns && storage_shard(save->table, rank, false).first_column)
		return (struct xg_shard){};
	return storage_shard(save->table, rank, !array->columns);
}

/* The rows of an owner's shard that it gives to the writer of a block. */
static struct span span_of(const struct save *save, int owner, int writer, uint64_t start,
			   uint64_t block_rows)
{
	const struct layout *layout = &save->table->layout;

	if (layout->first_owner[owner] != layout->first_owner[writer])
		return (struct span){};
	return shard_span(&save->shards[owner], start + writer * block_rows, block_rows);
}

static void assemble_block(struct save *save, const struct array *array, uint64_t start,
			   uint64_t block_rows)
{
	uint64_t own = start + save->rank * block_rows;
	DEFAULT_FLOAT_MODE;

	for (int rank = 0; rank < save->ranks; rank++) {
		struct span span = span_of(save, rank, save->rank, start, block_rows);
		const struct xg_shard *shard = &save->shards[rank];

		for (uint64_t i = 0; i < span.count; i++) {
			uint64_t row = shard->first_row + (span.first + i) * shard->row_step;

			cells_read(save->block + (row - own) * (array->columns ?: 1) +
					   shard->first_column,
				   (char *)save->receive[rank].iov_base + i * shard->row_bytes,
				   array->storage, shard->columns, 0, shard->columns);
		}
	}
}

/* Rank k writes the k'th block from row `start` on. */
static int write_blocks(struct save *save, struct array *array, uint64_t start, uint64_t block_rows)
{
	uint64_t own = min(start + save->rank * block_rows, save->rows);
	size_t bytes = save->shards[save->rank].row_bytes, total = 0;
	int err;

	for (int rank = 0; rank < save->ranks; rank++) {
		struct span out = span_of(save, save->rank, rank, start, block_rows);
		struct span in = span_of(save, rank, save->rank, start, block_rows);

		save->send[rank] =
			(struct iovec){ out.count ? (char *)array->cells + out.first * bytes : NULL,
					out.count * bytes };
		save->receive[rank] = (struct iovec){ save->received + total,
						      in.count * save->shards[rank].row_bytes };
		total += roundup(save->receive[rank].iov_len, sizeof(float));
	}
	err = xg_alltoallv(save->job, save->send, save->receive);
	if (err)
		return err;
	assemble_block(save, array, start, block_rows);
	err = output_write(&array->output, save->block,
			   min(block_rows, save->rows - own) * row_bytes(array),
			   NPY_HEADER_SIZE + own * row_bytes(array));
	return storage_agree(save->job, err);
}

static int write_array(struct save *save, struct array *array)
{
	uint64_t block_rows =
		min(SHARDS_BLOCK_BYTES / row_bytes(array), howmany(save->rows, save->ranks));

	for (int rank = 0; rank < save->ranks; rank++)
		save->shards[rank] = shard_of(save, array, rank);
	for (uint64_t start = 0; start < save->rows; start += block_rows * save->ranks) {
		int err = write_blocks(save, array, start, block_rows);

		if (err)
			return err;
	}
	return storage_agree(save->job, output_close(&array->output));
}

static int commit(struct save *save)
{
	struct output *table = &save->arrays[0].output, *state = &save->arrays[1].output;

	if (save->count == 1)
		return output_commit(table);
	return pair_commit(table, state, save->id);
}

static int write_files(struct save *save, const struct xg_files *files)
{
	int err = open_file(save, &save->arrays[0], files->path, save->id);

	if (!err && save->count > 1)
		err = open_file(save, &save->arrays[1], files->state_path, save->id + 1);
	if (!err && save->count > 1) {
		error_describe("%s: the table and its state need a file each", files->path);
		err = storage_agree(save->job, output_same_target(&save->arrays[0].output,
								  &save->arrays[1].output));
	}
	for (int i = 0; i < save->count && !err; i++)
		err = write_array(save, &save->arrays[i]);
	err = err ?: storage_agree(save->job, !save->rank && commit(save));
	for (int i = 0; i < save->count; i++) {
		/* If another rank loses touch, rank 0 may still be committing. */
		if (save->rank)
			*save->arrays[i].output.temporary = '\0';
		output_discard(&save->arrays[i].output);
	}
	return err;
}

static int save_table(const struct call *call, struct xg_table *table, const struct xg_files *given)
{
	struct save *save = calloc(1, sizeof(*save));
	struct xg_job *job = call->job;
	struct xg_files files = {};
	int err = storage_begin(call, table, &files, given, save ? 0 : error_no_memory());

	if (!err) {
		save->job = job;
		save->rank = xg_rank(job);
		save->ranks = xg_world_size(job);
		save->table = table;
		save->rows = table->layout.rows;
		save->id = xg_mix(xg_run_id(job) + ++job->saves) | 1;
		save->arrays[0].cells = table->rows.cells;
		save->arrays[0].storage = table->rows.storage;
		save->arrays[0].columns = table_dim(table);
		save->arrays[1].cells = (const char *)files.state;
		save->count = files.state_path ? 2 : 1;
		err = write_files(save, &files);
	}
	free(save);
	return err;
}

int xg_table_save(struct xg_job *job, struct xg_table *table, const struct xg_files *files)
{
	struct call call;
	int err = call_begin_collective(&call, job, "xg_table_save()");

	return call_end(&call, err ?: save_table(&call, table, files));
}
