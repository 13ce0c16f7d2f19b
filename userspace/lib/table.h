/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A table as one rank holds it, and the arithmetic on its rows. */
#ifndef XG_TABLE_H
#define XG_TABLE_H

#include "xg_block.h"
#include "xgather.h"

#define SEGMENT_LANES (2 * XG_VECTOR_WORDS)
#define POOL_COUNT (XG_POOL_NONFINITE + 1)

struct xg_table {
	const void *engine;
	const float *shard;
	uint64_t rows;
	uint64_t keys[POOL_COUNT];
	uint32_t dim;
	uint32_t segments;
	uint32_t first_address;
	uint16_t index;
	enum xg_precision precision;
	/* Powers of two, by column. Sums are kept multiplied by the first. */
	double *scale;
	double *unscale;
};

/* What ranks pool about a column to agree its scale. */
struct column_stats {
	uint64_t measure; /* a sum for auto precision, the largest for fixed */
	uint64_t count;
};

/* One segment of some rows, pooled. Doubles hold a sum of fixed-precision rows exactly. */
struct pooled {
	double lanes[SEGMENT_LANES];
	bool nonfinite; /* a sum has left out some NaN or Inf */
};

/* What is being pooled. */
struct segment {
	const struct xg_table *table;
	uint32_t index;
	enum xg_pool pool;
};

static inline uint32_t segment_width(struct segment segment)
{
	uint32_t rest = segment.table->dim - segment.index * SEGMENT_LANES;

	return rest < SEGMENT_LANES ? rest : SEGMENT_LANES;
}

static inline uint32_t segment_words(struct segment segment)
{
	return (segment_width(segment) + 1) / 2;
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
	return segment.table->shard + shard_row * segment.table->dim +
	       (size_t)segment.index * SEGMENT_LANES;
}

static inline void segment_prefetch(struct segment segment, const float *cells)
{
	for (uint32_t lane = 0; lane < segment_width(segment); lane += 64 / sizeof(*cells))
		__builtin_prefetch(cells + lane);
}

/* table.c */
struct xg_table *table_new(const struct xg_table_opts *opts, uint16_t index, uint64_t nonce);
void table_free(struct xg_table *table);
void table_measure(const struct xg_table *table, uint64_t shard_rows, struct column_stats *columns);
void column_stats_merge(struct column_stats *into, const struct column_stats *other,
			enum xg_precision precision);
void table_set_scales(struct xg_table *table, const struct column_stats *columns);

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
