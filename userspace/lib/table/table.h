/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A table as one rank holds it, and the arithmetic on its rows. */
#ifndef XG_TABLE_H
#define XG_TABLE_H

#include <string.h>

#include "xg_dense.h"
#include "xgather.h"

#define SEGMENT_LANES (2 * XG_VECTOR_WORDS)
/* For collectives: rows of 64-bit integers, which travel bit for bit and wrap when added. */
#define PRECISION_WORDS ((enum xg_precision)15)
#define POOL_COUNT (XG_POOL_NONFINITE + 1)

struct xg_table {
	const struct engine *engine;
	float *shard;
	uint64_t shard_rows;
	/* Where a buffer isn't a whole number of rows, a padded copy of the last; else NULL. */
	const float *last_row;
	uint64_t rows;
	uint64_t nonce;
	uint32_t version;
	uint64_t keys[POOL_COUNT];
	uint32_t dim;
	uint32_t segments;
	uint32_t first_address;
	uint16_t index;
	uint8_t request_flags;
	bool held; /* its scales aren't agreed yet, so requests for it wait */
	enum xg_precision precision;
	/* Powers of two, by column. Sums are kept multiplied by the first. */
	double *scale;
	double *unscale;
	struct column_stats *columns; /* of this rank's shard */
};

struct column_stats {
	uint64_t measure; /* a sum for auto precision, the largest for fixed */
	uint64_t count;	  /* of the cells in the sum, or of those with the largest's exponent */
};

/* What a rank tells the others about a column, to agree its scale. Both are logarithms. */
struct column_summary {
	uint16_t measure;
	uint16_t count; /* 0 for none */
};

/* Summaries being pooled. */
struct column_tally {
	double measure;
	double weight;
};

/* One segment of some rows, pooled. Doubles hold a sum of fixed-precision rows exactly. */
struct pooled {
	union {
		double lanes[SEGMENT_LANES];
		uint64_t words[XG_VECTOR_WORDS];
	};
	bool nonfinite; /* a sum has left out some NaN or Inf */
};

/* What is being pooled. */
struct segment {
	const struct xg_table *table;
	uint32_t index;
	enum xg_pool pool;
};

#define DOUBLE_FRACTION_BITS 52
#define DOUBLE_BIAS 1023

static inline double power_of_two(int exponent)
{
	uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_FRACTION_BITS;
	double value;

	memcpy(&value, &bits, sizeof(value));
	return value;
}

static inline bool table_is_scaled(const struct xg_table *table)
{
	return table->precision == XG_PRECISION_AUTO || table->precision == XG_PRECISION_FIXED;
}

static inline uint32_t segment_width(struct segment segment)
{
	uint32_t rest = segment.table->dim - segment.index * SEGMENT_LANES;

	return rest < SEGMENT_LANES ? rest : SEGMENT_LANES;
}

static inline bool segment_is_dense(struct segment segment)
{
	return segment.pool == XG_POOL_SUM && segment.table->precision == XG_PRECISION_AUTO &&
	       segment_width(segment) == SEGMENT_LANES;
}

/* Of an owner's vector. */
static inline uint32_t segment_words(struct segment segment)
{
	return segment_is_dense(segment) ? XG_DENSE_WORDS : (segment_width(segment) + 1) / 2;
}

/* A switch leaves a sum wide if it isn't the one to round it. */
static inline bool segment_fits(struct segment segment, const struct xg_record *head)
{
	return head->words == segment_words(segment) ||
	       (head->words == XG_VECTOR_WORDS && segment_is_dense(segment));
}

/* How many items of a request take the bytes of one of the table's vectors. */
static inline uint32_t items_per_vector(const struct xg_table *table)
{
	return xg_record_bytes(segment_words((struct segment){ .table = table })) /
	       sizeof(struct xg_item);
}

static inline uint32_t segment_address(struct segment segment, uint32_t row)
{
	return segment.table->first_address + row * segment.table->segments + segment.index;
}

static inline uint64_t segment_proof(struct segment segment, uint32_t row)
{
	return xg_row_proof(segment.table->keys[segment.pool], segment_address(segment, row));
}

static inline const float *segment_cells(struct segment segment, uint64_t shard_row)
{
	if (segment.table->last_row && shard_row + 1 == segment.table->shard_rows)
		return segment.table->last_row;
	return segment.table->shard + shard_row * segment.table->dim +
	       (size_t)segment.index * SEGMENT_LANES;
}

static inline void segment_prefetch(struct segment segment, const float *cells)
{
	for (uint32_t lane = 0; lane < segment_width(segment); lane += 64 / sizeof(*cells))
		__builtin_prefetch(cells + lane);
}

/* table.c */
struct xg_table *table_new(const struct xg_table_opts *opts, uint64_t shard_rows, uint16_t index,
			   uint64_t nonce);
void table_set_version(struct xg_table *table, uint32_t version);
void table_free(struct xg_table *table);
void table_measure(struct xg_table *table);
/* Changes a row, and the columns' statistics with it. After the last, call table_settle(). */
void table_write_row(struct xg_table *table, uint64_t shard_row, const float *cells);
void table_settle(struct xg_table *table);
struct column_summary table_summarise(const struct xg_table *table, uint32_t column);
void column_tally_add(struct column_tally *tally, struct column_summary summary,
		      enum xg_precision precision);
int16_t column_exponent(const struct column_tally *tally, enum xg_precision precision);
void table_set_exponent(struct xg_table *table, uint32_t column, int exponent);

/* pool.c */
void pooled_clear(struct pooled *pooled, struct segment segment);
void pooled_add_rows(struct pooled *pooled, struct segment segment, const float *const *rows,
		     uint32_t count);
void pooled_add_vector(struct pooled *pooled, struct segment segment,
		       const struct xg_vector *vector);
void pooled_add_sum(struct pooled *pooled, struct segment segment, const struct pooled *sum);
/* Needs the vector's count; sets its lanes, words, exponent and flags. */
void pooled_encode(const struct pooled *pooled, struct segment segment, struct xg_vector *vector);
void pooled_write(const struct pooled *pooled, struct segment segment, double divisor, float *out);

/* Compiles a loop over lanes for each vector unit, to be chosen when the program loads. */
#ifdef __x86_64__
#define VECTORISED __attribute__((target_clones("avx512f", "avx2", "default")))
#else
#define VECTORISED
#endif

#endif
