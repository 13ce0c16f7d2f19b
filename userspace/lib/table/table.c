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
#define SUMMARY_STEP 32		/* of a measure, so that it fits in 16 bits */
#define MEASURE_SHORTFALL 0.043 /* half of the most by which that is below the real one */

struct xg_table *table_new(const struct xg_table_opts *opts, uint64_t shard_rows, uint16_t index,
			   uint64_t nonce)
{
	size_t column_bytes = 2 * sizeof(double) + sizeof(struct column_stats);
	struct xg_table *table = calloc(1, sizeof(*table) + opts->dim * column_bytes);

	if (!table)
		return NULL;
	table->shard = opts->shard;
	table->shard_rows = shard_rows;
	table->rows = opts->rows;
	table->dim = opts->dim;
	table->precision = opts->precision;
	table->segments = (opts->dim + SEGMENT_LANES - 1) / SEGMENT_LANES;
	table->index = index;
	table->first_address = xg_mix(index);
	table->nonce = nonce;
	table_set_version(table, 0);
	table->scale = (double *)(table + 1);
	table->unscale = table->scale + opts->dim;
	table->columns = (struct column_stats *)(table->unscale + opts->dim);
	for (uint32_t j = 0; j < opts->dim; j++)
		table->scale[j] = table->unscale[j] = 1;
	return table;
}

void table_set_version(struct xg_table *table, uint32_t version)
{
	uint64_t identity =
		(uint64_t)version << 32 | (uint64_t)table->index << 16 | table->precision << 8;

	table->version = version;
	for (uint64_t pool = 0; pool < POOL_COUNT; pool++)
		table->keys[pool] = xg_mix(table->nonce + xg_mix(identity | pool));
}

void table_free(struct xg_table *table)
{
	free(table);
}

/* 0 for a cell that the statistics leave out. */
static inline uint64_t measure_of(float cell)
{
	double size = fabsf(cell) <= FLT_MAX ? fabsf(cell) : 0;
	uint64_t bits;

	memcpy(&bits, &size, sizeof(bits));
	return bits >> MEASURE_SHIFT;
}

/* With a sign of -1, takes the row out again. */
VECTORISED static void count_row(const struct xg_table *table, const float *restrict cells,
				 int64_t sign)
{
	struct column_stats *restrict columns = table->columns;
	uint32_t dim = table->dim;

	if (table->precision == XG_PRECISION_AUTO) {
		for (uint32_t j = 0; j < dim; j++) {
			uint64_t measure = measure_of(cells[j]);

			columns[j].measure += sign > 0 ? measure : -measure;
			columns[j].count += measure ? sign : 0;
		}
		return;
	}
	for (uint32_t j = 0; j < dim; j++) {
		uint64_t measure = measure_of(cells[j]) / MEASURE_UNIT * MEASURE_UNIT;
		uint64_t count =
			columns[j].count + (measure && measure == columns[j].measure ? sign : 0);

		columns[j].count = measure > columns[j].measure ? 1 : count;
		columns[j].measure = measure > columns[j].measure ? measure : columns[j].measure;
	}
}

void table_measure(struct xg_table *table)
{
	memset(table->columns, 0, table->dim * sizeof(*table->columns));
	for (uint64_t row = 0; table_is_scaled(table) && row < table->shard_rows; row++)
		count_row(table, segment_cells((struct segment){ .table = table }, row), 1);
}

void table_write_row(struct xg_table *table, uint64_t shard_row, const float *cells)
{
	float *row = table->shard + shard_row * table->dim;

	if (table_is_scaled(table)) {
		count_row(table, cells, 1);
		count_row(table, row, -1);
	}
	memcpy(row, cells, table->dim * sizeof(*row));
}

/* Only a new pass can find a column's largest exponent once no cell has the old one. */
void table_settle(struct xg_table *table)
{
	for (uint32_t j = 0; j < table->dim; j++)
		if (table->columns[j].measure && !table->columns[j].count)
			table_measure(table);
}

struct column_summary table_summarise(const struct xg_table *table, uint32_t column)
{
	const struct column_stats *stats = &table->columns[column];
	uint64_t cells = table->precision == XG_PRECISION_FIXED ? 1 : stats->count;

	if (!stats->count)
		return (struct column_summary){};
	return (struct column_summary){
		.measure = (stats->measure / cells + SUMMARY_STEP / 2) / SUMMARY_STEP,
		.count = measure_of((float)cells) - (DOUBLE_BIAS - 1UL) * MEASURE_UNIT,
	};
}

void column_tally_add(struct column_tally *tally, struct column_summary summary,
		      enum xg_precision precision)
{
	double measure = (double)summary.measure * SUMMARY_STEP / MEASURE_UNIT - DOUBLE_BIAS;
	double weight = power_of_two(summary.count / MEASURE_UNIT) *
			(MEASURE_UNIT + summary.count % MEASURE_UNIT);

	if (!summary.count)
		return;
	if (precision != XG_PRECISION_FIXED)
		tally->measure += measure * weight;
	else if (tally->weight == 0 || measure > tally->measure)
		tally->measure = measure;
	tally->weight += weight;
}

/* Auto takes the mean exponent, since one outlier would ruin a maximum for all other rows. */
int16_t column_exponent(const struct column_tally *tally, enum xg_precision precision)
{
	if (tally->weight == 0)
		return 0;
	if (precision == XG_PRECISION_FIXED)
		return (int16_t)(tally->measure + 1 - XG_MANTISSA_BITS);
	return (int16_t)lround(tally->measure / tally->weight + MEASURE_SHORTFALL);
}

void table_set_exponent(struct xg_table *table, uint32_t column, int exponent)
{
	table->scale[column] = power_of_two(-exponent);
	table->unscale[column] = power_of_two(exponent);
}
