// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <inttypes.h>
#include <stdlib.h>

#include "costs.h"
#include "row_cache.h"
#include "table.h"

int table_check_options(const struct xg_table_opts *opts, int ranks, struct layout *layout)
{
	int err;

	*layout = (struct layout){};
	if (!opts->dim || opts->dim > XG_MAX_DIM)
		return error_set(-EINVAL, "a table's dim must be from 1 to %d, not %u", XG_MAX_DIM,
				 opts->dim);
	if (opts->rows > max_table_rows(opts->dim))
		return error_set(-EINVAL,
				 "a table of dim %u may have %" PRIu64 " rows, not %" PRIu64,
				 opts->dim, max_table_rows(opts->dim), opts->rows);
	if ((unsigned int)opts->storage > XG_STORAGE_INT8)
		return error_set(-EINVAL, "there is no storage %d", opts->storage);
	if (!(opts->bag_length >= 0))
		return error_set(-EINVAL, "a table's bag_length can't be %g", opts->bag_length);
	err = layout_init(layout, opts->layout, opts->rows, opts->dim, ranks);
	if (err || opts->storage != XG_STORAGE_INT8 || layout->column_groups == 1)
		return err;
	layout_destroy(layout);
	return error_set(-EINVAL, "an int8 table can't be split by columns");
}

static int fill_in(struct xg_table *table, const struct xg_table_opts *opts)
{
	const struct job_config *config = table->config;
	int err = table_check_options(opts, config->size, &table->layout);

	if (err)
		return err;
	table->index_bits = layout_index_bits(&table->layout);
	table->own = layout_place_of(&table->layout, config->rank);
	table->shard = layout_shard(&table->layout, table->own, opts->storage);
	table->rows = (struct rows){ opts->cells, table->shard.row_bytes, table->shard.columns,
				     opts->storage, .last_row = NULL };
	table->switched = costs_prefer_switch(config, &table->layout, opts);
	if (costs_keep_memos(&table->layout) && !(table->memos = calloc(1, sizeof(*table->memos))))
		return error_no_memory();
	if (opts->precision != XG_PRECISION_FIXED)
		return 0;
	table->scales = scales_new(opts->dim);
	return table->scales ? 0 : error_no_memory();
}

int table_new(const struct job_config *config, const struct xg_table_opts *opts, uint16_t index,
	      uint64_t nonce, struct xg_table **made)
{
	struct xg_table *table = calloc(1, sizeof(*table));
	int err;

	*made = NULL;
	if (!table)
		return error_no_memory();
	table->config = config;
	table->index = index;
	table->precision = opts->precision;
	table->first_address = xg_mix(index);
	table->nonce = nonce;
	err = fill_in(table, opts);
	if (err)
		table_free(table);
	else
		*made = table;
	return err;
}

void table_free(struct xg_table *table)
{
	if (!table)
		return;
	for (int channel = 0; channel < XG_MAX_CHANNELS; channel++)
		row_cache_free(table->caches[channel]);
	layout_destroy(&table->layout);
	if (table->memos)
		memos_clear(table->memos);
	free(table->memos);
	free(table->epochs);
	free(table->scales);
	free(table);
}

void table_set_version(struct xg_table *table, uint64_t version)
{
	uint64_t identity = (uint64_t)table->index << 16 | table->precision << 8;

	if (table->memos)
		memos_clear(table->memos);
	table->version = version;
	table->key = xg_mix(xg_mix(table->nonce + xg_mix(identity)) + version);
}

void table_read_row(const struct xg_table *table, uint64_t index, float *cells)
{
	const struct rows *rows = &table->rows;

	cells_read(cells, rows_at(rows, index), rows->storage, rows->columns, 0, rows->columns);
}

static void count_row(const struct xg_table *table, uint64_t index, int sign)
{
	const struct rows *rows = &table->rows;

	for (uint32_t first = 0; table->scales && first < rows->columns; first += SEGMENT_COLUMNS) {
		uint32_t count = min(rows->columns - first, SEGMENT_COLUMNS);
		float cells[SEGMENT_COLUMNS];

		cells_read(cells, rows_at(rows, index), rows->storage, rows->columns, first, count);
		scales_count(table->scales, table->shard.first_column + first, cells, count, sign);
	}
}

void table_write_row(struct xg_table *table, uint64_t index, const float *cells)
{
	count_row(table, index, -1);
	cells_write((void *)rows_at(&table->rows, index), table->rows.storage, cells,
		    table->rows.columns);
	count_row(table, index, 1);
}

void table_measure(struct xg_table *table)
{
	DEFAULT_FLOAT_MODE;

	if (!table->scales)
		return;
	scales_forget(table->scales);
	for (uint64_t index = 0; index < table->shard.rows; index++)
		count_row(table, index, 1);
}

void table_settle(struct xg_table *table)
{
	if (table->scales && scales_outdated(table->scales))
		table_measure(table);
}
