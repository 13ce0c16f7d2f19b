// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A table's identity on the wire, and at fixed precision the scales of its columns. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "table.h"

#define DOUBLE_FRACTION_BITS 52
#define DOUBLE_BIAS 1023

struct xg_table *table_new(const struct xg_table_opts *opts, uint64_t shard_rows, uint16_t index,
			   uint64_t nonce)
{
	size_t column_bytes = 2 * sizeof(double) + sizeof(struct column_top) + sizeof(uint16_t);
	size_t columns = opts->precision == XG_PRECISION_FIXED ? opts->dim : 0;
	struct xg_table *table = calloc(1, sizeof(*table) + columns * column_bytes);

	if (!table)
		return NULL;
	table->shard = opts->shard;
	table->shard_rows = shard_rows;
	table->rows = opts->rows;
	table->dim = opts->dim;
	table->precision = opts->precision;
	table->segments = row_segments(opts->dim);
	table->index = index;
	table->first_address = xg_mix(index);
	table->nonce = nonce;
	table_set_version(table, 0);
	table->scale = (double *)(table + 1);
	table->unscale = table->scale + columns;
	table->columns = (struct column_top *)(table->unscale + columns);
	table->exponents = (uint16_t *)(table->columns + columns);
	return table;
}

void table_set_version(struct xg_table *table, uint64_t version)
{
	uint64_t identity = (uint64_t)table->index << 16 | table->precision << 8;

	table->version = version;
	for (uint64_t pool = 0; pool < POOL_COUNT; pool++)
		table->keys[pool] =
			xg_mix(xg_mix(table->nonce + xg_mix(identity | pool)) + version);
}

void table_free(struct xg_table *table)
{
	free(table);
}

/* 0 for zero, NaN and Inf. As a double, a denormal has an exponent of its own. */
static inline uint64_t exponent_of(float cell)
{
	double size = fabsf(cell) <= FLT_MAX ? fabsf(cell) : 0;
	uint64_t bits;

	memcpy(&bits, &size, sizeof(bits));
	return bits >> DOUBLE_FRACTION_BITS;
}

/* With a sign of -1, takes the row out again. */
VECTORISED static void count_row(const struct xg_table *table, const float *restrict cells,
				 int64_t sign)
{
	struct column_top *restrict columns = table->columns;
	uint32_t dim = table->dim;

	for (uint32_t j = 0; j < dim; j++) {
		uint64_t exponent = exponent_of(cells[j]), top = columns[j].exponent;
		uint64_t count = columns[j].count + (exponent && exponent == top ? sign : 0);

		columns[j].count = exponent > top ? 1 : count;
		columns[j].exponent = exponent > top ? exponent : top;
	}
}

void table_measure(struct xg_table *table)
{
	DEFAULT_FLOAT_MODE;

	if (!table_is_scaled(table))
		return;
	memset(table->columns, 0, table->dim * sizeof(*table->columns));
	for (uint64_t row = 0; row < table->shard_rows; row++)
		count_row(table, segment_cells((struct segment){ .table = table }, row), 1);
}

void table_write_row(struct xg_table *table, uint64_t shard_row, const float *cells)
{
	float *row = table->shard + shard_row * table->dim;

	if (table_is_scaled(table)) {
		DEFAULT_FLOAT_MODE;

		count_row(table, cells, 1);
		count_row(table, row, -1);
	}
	memcpy(row, cells, table->dim * sizeof(*row));
}

/* Only a new pass can find a column's largest exponent once no cell has the old one. */
void table_settle(struct xg_table *table)
{
	for (uint32_t j = 0; table_is_scaled(table) && j < table->dim; j++)
		if (table->columns[j].exponent && !table->columns[j].count)
			table_measure(table);
}

/* The cells with that exponent keep all their bits, so no cell exceeds 2^24 units. */
void table_scale_column(struct xg_table *table, uint32_t column, int exponent)
{
	int unit = exponent ? exponent - DOUBLE_BIAS - XG_FRACTION_BITS : 0;

	table->scale[column] = ldexp(1, -unit);
	table->unscale[column] = ldexp(1, unit);
}
