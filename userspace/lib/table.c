// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A table's identity on the wire, and the scales of its columns. */
#include <float.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "table.h"

/* The top bits of a double are a fixed-point logarithm, linear between powers of two. */
#define MEASURE_SHIFT 42
#define MEASURE_UNIT 1024
#define MEASURE_BIAS 1023
#define MEASURE_SHORTFALL 0.043 /* half of the most by which that is below the real one */

struct xg_table *table_new(const struct xg_table_opts *opts, uint16_t index, uint64_t nonce)
{
	struct xg_table *table = calloc(1, sizeof(*table) + 2 * sizeof(double) * opts->dim);

	if (!table)
		return NULL;
	table->shard = opts->shard;
	table->rows = opts->rows;
	table->dim = opts->dim;
	table->precision = opts->precision;
	table->segments = (opts->dim + SEGMENT_LANES - 1) / SEGMENT_LANES;
	table->index = index;
	table->first_address = xg_mix(index);
	for (uint64_t pool = 0; pool < POOL_COUNT; pool++)
		table->keys[pool] =
			xg_mix(nonce + xg_mix((uint64_t)index << 16 | opts->precision << 8 | pool));
	table->scale = (double *)(table + 1);
	table->unscale = table->scale + opts->dim;
	return table;
}

void table_free(struct xg_table *table)
{
	free(table);
}

static inline uint64_t merge_measures(uint64_t a, uint64_t b, enum xg_precision precision)
{
	if (precision == XG_PRECISION_FIXED)
		return a > b ? a : b;
	return a + b;
}

VECTORISED static void measure_rows(const struct xg_table *table, uint64_t rows,
				    struct column_stats *restrict columns)
{
	enum xg_precision precision = table->precision;
	uint32_t dim = table->dim;

	for (uint64_t row = 0; row < rows; row++) {
		const float *cells = table->shard + row * dim;

		for (uint32_t j = 0; j < dim; j++) {
			double size = fabsf(cells[j]) <= FLT_MAX ? fabsf(cells[j]) : 0;
			uint64_t bits;

			memcpy(&bits, &size, sizeof(bits));
			columns[j].measure = merge_measures(columns[j].measure,
							    bits >> MEASURE_SHIFT, precision);
			columns[j].count += bits != 0;
		}
	}
}

void table_measure(const struct xg_table *table, uint64_t shard_rows, struct column_stats *columns)
{
	memset(columns, 0, table->dim * sizeof(*columns));
	measure_rows(table, shard_rows, columns);
}

void column_stats_merge(struct column_stats *into, const struct column_stats *other,
			enum xg_precision precision)
{
	into->measure = merge_measures(into->measure, other->measure, precision);
	into->count += other->count;
}

/* Auto takes the mean exponent, since one outlier would ruin a maximum for all other rows. */
static int column_exponent(const struct column_stats *column, enum xg_precision precision)
{
	double mean;

	if (!column->count)
		return 0;
	if (precision == XG_PRECISION_FIXED)
		return (int)(column->measure / MEASURE_UNIT) - MEASURE_BIAS + 1 - XG_MANTISSA_BITS;
	mean = (double)column->measure / (double)column->count / MEASURE_UNIT;
	return (int)lround(mean - MEASURE_BIAS + MEASURE_SHORTFALL);
}

void table_set_scales(struct xg_table *table, const struct column_stats *columns)
{
	for (uint32_t j = 0; j < table->dim; j++) {
		int exponent = column_exponent(&columns[j], table->precision);

		table->scale[j] = ldexp(1, -exponent);
		table->unscale[j] = ldexp(1, exponent);
	}
}
