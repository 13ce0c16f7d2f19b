// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "shards.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "common/files/table_file.h"
#include "xg_wire.h"

/* Every rank can read a file this small in less time than trading its rows would take. */
#define SMALL_FILE_BYTES (32 << 20)
#define LOCAL_BLOCK_BYTES (256 << 10) /* stays in the CPU's cache */
#define LEAST_COLUMN_RUN 512	      /* rows of a column-major file that are worth a read */

struct loader {
	const struct shards_load *load;
	int rank;
	int ranks;
	uint64_t rows;
	size_t cell_bytes; /* in the block */
	size_t row_bytes;
	size_t block_rows;
	uint64_t first_row; /* of the block in hand */
	char *block;
	char *parcels;
	size_t parcels_bytes;
	struct iovec send[XG_MAX_RANKS];
	struct iovec receive[XG_MAX_RANKS];
};

static uint64_t rows_before(const struct xg_shard *shard, uint64_t row)
{
	if (!shard->rows || row <= shard->first_row)
		return 0;
	return MIN(howmany(row - shard->first_row, shard->row_step), shard->rows);
}

struct span shard_span(const struct xg_shard *shard, uint64_t first, uint64_t count)
{
	uint64_t before = rows_before(shard, first);

	return (struct span){ before, rows_before(shard, first + count) - before };
}

static int read_block(struct loader *loader, uint64_t first_row)
{
	const struct shards_load *load = loader->load;
	size_t rows = MIN(loader->block_rows, loader->rows - MIN(first_row, loader->rows));

	loader->first_row = first_row;
	if (!rows)
		return 0;
	if (load->halves)
		return table_file_read_halves(load->file, first_row, rows, (void *)loader->block);
	return table_file_read(load->file, first_row, rows, (void *)loader->block);
}

/* Writes a shard's part of the block in hand, as the shard stores it. */
static int cut_out(const struct loader *loader, const struct xg_shard *shard, char *to)
{
	const struct shards_load *load = loader->load;
	struct span span = shard_span(shard, loader->first_row, loader->block_rows);

	for (uint64_t i = 0; i < span.count; i++, to += shard->row_bytes) {
		uint64_t row = shard->first_row + (span.first + i) * shard->row_step;
		const void *from = loader->block + (row - loader->first_row) * loader->row_bytes +
				   shard->first_column * loader->cell_bytes;

		if (!load->narrow)
			memcpy(to, from, shard->row_bytes);
		else if (!load->narrow(load->context, to, from, shard->columns))
			return error_set(-EINVAL,
					 "%s: row %" PRIu64
					 " has a value that is too large for the table's storage",
					 load->file->path, row);
	}
	return 0;
}

/* Where this rank keeps its part of a block. */
static struct iovec own_part(const struct loader *loader, uint64_t first_row)
{
	const struct xg_shard *own = &loader->load->shards[loader->rank];
	struct span span = shard_span(own, first_row, loader->block_rows);

	if (!span.count)
		return (struct iovec){};
	return (struct iovec){ (char *)loader->load->cells + span.first * own->row_bytes,
			       span.count * own->row_bytes };
}

static int report(const struct loader *loader, uint64_t rows)
{
	const struct shards_load *load = loader->load;

	return load->progress ? load->progress(load->context, rows) : 0;
}

static int agree(const struct loader *loader, int err)
{
	return xg_agree(loader->load->job, err ? xg_error() : NULL);
}

static int load_alone(struct loader *loader)
{
	const struct xg_shard *own = &loader->load->shards[loader->rank];
	int err = 0;

	for (uint64_t row = 0; own->rows && row < loader->rows && !err; row += loader->block_rows) {
		err = report(loader, row);
		if (err)
			return err;
		err = read_block(loader, row)
			      ?: cut_out(loader, own, own_part(loader, row).iov_base);
	}
	return agree(loader, err);
}

static int pack_parcels(struct loader *loader)
{
	const struct xg_shard *shards = loader->load->shards;
	size_t total = 0;
	int err = 0;

	for (int rank = 0; rank < loader->ranks; rank++) {
		struct span span = shard_span(&shards[rank], loader->first_row, loader->block_rows);

		loader->send[rank].iov_len = span.count * shards[rank].row_bytes;
		total += loader->send[rank].iov_len;
	}
	if (total >= loader->parcels_bytes) {
		free(loader->parcels);
		loader->parcels_bytes = total + 1;
		loader->parcels = malloc(loader->parcels_bytes);
	}
	if (!loader->parcels)
		return error_no_memory();
	total = 0;
	for (int rank = 0; rank < loader->ranks && !err; rank++) {
		loader->send[rank].iov_base = loader->parcels + total;
		err = cut_out(loader, &shards[rank], loader->send[rank].iov_base);
		total += loader->send[rank].iov_len;
	}
	return err;
}

/* Rank k reads the k'th block from row `start` on. */
static int trade_blocks(struct loader *loader, uint64_t start)
{
	for (int rank = 0; rank < loader->ranks; rank++)
		loader->receive[rank] = own_part(loader, start + rank * loader->block_rows);
	return agree(loader, read_block(loader, start + loader->rank * loader->block_rows)
				     ?: pack_parcels(loader))
		       ?: xg_alltoallv(loader->load->job, loader->send, loader->receive);
}

static int load_together(struct loader *loader)
{
	int err = 0;

	for (uint64_t row = 0; row < loader->rows && !err;
	     row += loader->block_rows * loader->ranks)
		err = report(loader, row) ?: trade_blocks(loader, row);
	return err;
}

/* Nothing is gained where each owner needs the whole file anyway. */
static bool worth_trading(const struct loader *loader)
{
	const struct array_file *file = loader->load->file;

	for (int rank = 0; file->count * file->item_size > SMALL_FILE_BYTES && rank < loader->ranks;
	     rank++) {
		const struct xg_shard *shard = &loader->load->shards[rank];

		if (shard->rows && shard->rows * shard->columns < file->count)
			return true;
	}
	return false;
}

static size_t block_rows(const struct loader *loader, bool trading)
{
	bool by_columns = loader->load->file->column_major;
	size_t rows = (trading || by_columns ? SHARDS_BLOCK_BYTES : LOCAL_BLOCK_BYTES) /
		      loader->row_bytes;

	rows = MAX(rows, by_columns ? LEAST_COLUMN_RUN : 1);
	return MIN(rows, howmany(loader->rows + 1, trading ? loader->ranks : 1));
}

int shards_load(const struct shards_load *load)
{
	struct loader loader = {
		.load = load,
		.rank = xg_rank(load->job),
		.ranks = xg_world_size(load->job),
		.rows = load->file->shape[0],
		.cell_bytes = load->halves ? sizeof(uint16_t) : sizeof(float),
	};
	bool trading = worth_trading(&loader);
	int err;

	loader.row_bytes = load->file->shape[1] * loader.cell_bytes;
	loader.block_rows = block_rows(&loader, trading);
	loader.block = malloc(loader.block_rows * loader.row_bytes);
	err = agree(&loader, loader.block ? 0 : error_no_memory());
	if (!err && loader.block)
		err = trading ? load_together(&loader) : load_alone(&loader);
	free(loader.block);
	free(loader.parcels);
	return err;
}
