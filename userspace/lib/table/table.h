/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* A table as one rank holds it, and the arithmetic on its rows. */
#ifndef XG_TABLE_H
#define XG_TABLE_H

#include <fenv.h>
#include <string.h>

#include "common/limits.h"
#include "common/vectorised.h"
#include "xg_vector.h"
#include "xgather.h"

#define ITEM_BYTES XG_MAX_ITEM_BYTES /* since an index is a whole address */
#define SEGMENT_LANES XG_VECTOR_LANES
/* For collectives: rows of 64-bit integers, which travel bit for bit and wrap when added. */
#define PRECISION_WORDS ((enum xg_precision)15)
#define POOL_COUNT (XG_POOL_SCALED + 1)
#define POOL_SCALE 0x1p-40F /* of the cells in XG_POOL_SCALED */

struct xg_table {
	const struct job_config *config;
	float *shard;
	uint64_t shard_rows;
	/* Where a buffer isn't a whole number of rows, a padded copy of the last; else NULL. */
	const float *last_row;
	uint64_t rows;
	uint64_t nonce;
	uint64_t version;
	uint64_t keys[POOL_COUNT];
	uint32_t dim;
	uint32_t segments;
	uint32_t first_address;
	uint16_t index;
	uint8_t request_flags;
	size_t open_lookups; /* that this rank has submitted and not finished */
	enum xg_precision precision;
	/* At fixed precision only, by column. A cell counts as rint(cell * scale) * unscale. */
	double *scale;
	double *unscale;
	struct column_top *columns; /* of this rank's shard */
	uint16_t *exponents;	    /* room in which the ranks agree on the largest */
};

/* The largest exponent among a column's finite cells, and how many have it. */
struct column_top {
	uint64_t count;
	uint64_t exponent; /* biased as a double's; 0 if all are zero */
};

/* One segment of some rows, pooled. */
struct pooled {
	union {
		float floats[SEGMENT_LANES];
		int64_t units[SEGMENT_LANES]; /* at fixed precision */
		uint64_t words[XG_VECTOR_WORDS];
	};
	uint64_t rows;	/* with none, the lanes are not yet set */
	bool nonfinite; /* the units leave out some NaN or Inf */
};

/* What is being pooled. */
struct segment {
	const struct xg_table *table;
	uint32_t index;
	enum xg_pool pool;
};

static inline femode_t float_mode_enter(void)
{
	femode_t callers;

	fegetmode(&callers);
	fesetmode(FE_DFL_MODE);
	return callers;
}

static inline void float_mode_leave(const femode_t *callers)
{
	fesetmode(callers);
}

/*
 * Until the end of the scope, arithmetic rounds to nearest and keeps denormals, whatever the
 * application has set for its thread. Callers of the pooled_ functions need it.
 */
#define DEFAULT_FLOAT_MODE                                                         \
	femode_t callers_mode __attribute__((cleanup(float_mode_leave), unused)) = \
		float_mode_enter()

static inline bool table_is_scaled(const struct xg_table *table)
{
	return table->precision == XG_PRECISION_FIXED;
}

static inline uint32_t segment_width(struct segment segment)
{
	uint32_t rest = segment.table->dim - segment.index * SEGMENT_LANES;

	return rest < SEGMENT_LANES ? rest : SEGMENT_LANES;
}

static inline uint32_t segment_words(struct segment segment)
{
	return (segment_width(segment) + 1) / 2;
}

/* How many items of a request take the bytes of one of the table's vectors. */
static inline uint32_t items_per_vector(const struct xg_table *table)
{
	return xg_record_bytes(segment_words((struct segment){ .table = table })) / ITEM_BYTES;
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
void table_set_version(struct xg_table *table, uint64_t version);
void table_free(struct xg_table *table);
void table_measure(struct xg_table *table);
/* Changes a row, and the columns' statistics with it. After the last, call table_settle(). */
void table_write_row(struct xg_table *table, uint64_t shard_row, const float *cells);
void table_settle(struct xg_table *table);
/* Sets a column's scale from the largest column_top exponent of all ranks. */
void table_scale_column(struct xg_table *table, uint32_t column, int exponent);

/* pool.c */
static inline void pooled_clear(struct pooled *pooled)
{
	pooled->rows = 0;
	pooled->nonfinite = false;
}

void pooled_add_rows(struct pooled *pooled, struct segment segment, const float *const *rows,
		     uint32_t count);
void pooled_add_vector(struct pooled *pooled, struct segment segment,
		       const struct xg_vector *vector);
void pooled_add_sum(struct pooled *pooled, struct segment segment, const struct pooled *sum);
/* Pools as many rows as the vector's count says, and sets its lanes, words and flags. */
void pool_into_vector(struct xg_vector *vector, struct segment segment, const float *const *rows);
/* Returns false if some lanes must be pooled again in XG_POOL_SCALED, for pooled_mend(). */
bool pooled_write(const struct pooled *pooled, struct segment segment, double divisor, float *out);
/*
 * Replaces those lanes of out. With scaled_lanes, they keep the factor POOL_SCALE, and get their
 * bits set there.
 */
void pooled_mend(const struct pooled *pooled, struct segment segment, double divisor, float *out,
		 uint64_t *scaled_lanes);

#endif
