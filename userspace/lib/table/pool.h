/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The arithmetic of a lookup. An owner pools the rows of an entry into a vector, and the requester
 * adds vectors to the sum of the bag that they are for. Callers need DEFAULT_FLOAT_MODE.
 */
#ifndef XG_POOL_H
#define XG_POOL_H

#include "cells.h"

/* What a vector's lanes hold, and how two vectors are combined. */
enum lane_type {
	LANES_FLOAT,   /* FP32, added */
	LANES_MAXIMUM, /* FP32, of which the larger is kept; NaN wins */
	LANES_HALF,    /* bfloat16, added as FP32 */
	LANES_UNITS,   /* 32-bit whole numbers of each column's unit, added as 64 bits */
	LANES_WORDS,   /* halves of 64-bit integers, which wrap when added */
};

static inline size_t lane_bytes(enum lane_type type)
{
	return type == LANES_HALF ? sizeof(uint16_t) : sizeof(uint32_t);
}

/* The flags of a record whose lanes are of this type. */
static inline uint8_t record_format(enum lane_type type)
{
	return type == LANES_FLOAT ? XG_RECORD_FLOATS : type == LANES_HALF ? XG_RECORD_HALF : 0;
}

/* Rows in memory: a shard, or the lines of a cache. */
struct rows {
	const char *cells;
	size_t row_bytes;
	uint32_t columns;
	enum xg_storage storage;
	/* Where a buffer isn't a whole number of rows, a padded copy of the last; else NULL. */
	const void *last_row;
	uint64_t last_index;
};

static inline const char *rows_at(const struct rows *rows, uint64_t index)
{
	if (rows->last_row && index == rows->last_index)
		return rows->last_row;
	return rows->cells + index * rows->row_bytes;
}

#define CACHE_LINE 64
#define PREFETCHED_BYTES 512 /* of a row; the CPU fetches the rest by itself */

static inline void rows_prefetch(const struct rows *rows, uint64_t index)
{
	for (size_t at = 0; at < rows->row_bytes && at < PREFETCHED_BYTES; at += CACHE_LINE)
		__builtin_prefetch(rows->cells + index * rows->row_bytes + at);
}

/* Which cells of some rows to pool, and how. */
struct pooling {
	const struct rows *rows;
	uint32_t first; /* of a row's cells */
	uint32_t lanes;
	enum lane_type type;
	const double *scale;	    /* for LANES_UNITS: of each lane's column */
	const uint32_t *last_index; /* up to which rows are prefetched; see pool_begin() */
};

/* An entry is the rows of one bag that are pooled into one vector. It has at least one. */
struct entries {
	uint32_t count;
	const uint32_t *lengths;
	const uint32_t *indexes; /* of the rows, entry after entry */
	const float *weights;	 /* one for each of those, or NULL */
};

/* Takes the first `count` entries off, and returns them. */
static inline struct entries entries_take(struct entries *entries, uint32_t count)
{
	struct entries taken = *entries;
	size_t rows = 0;

	taken.count = count;
	for (uint32_t i = 0; i < count; i++)
		rows += entries->lengths[i];
	entries->count -= count;
	entries->lengths += count;
	entries->indexes += rows;
	entries->weights = entries->weights ? entries->weights + rows : NULL;
	return taken;
}

/* Names the indexes that the next calls of pool_entries() go through in order, for prefetching. */
void pool_begin(struct pooling *pooling, const uint32_t *indexes, size_t count);
void pool_prefetch(const struct pooling *pooling, const uint32_t *indexes, size_t count);
/* Writes a vector for each entry. Returns false if units have counted some NaN or Inf as zero. */
bool pool_entries(const struct pooling *pooling, struct entries entries, void *vectors);

/* Why a target must be looked up again. A higher value outranks a lower one. */
enum redo {
	REDO_NONE,
	REDO_POOLED,	/* the switched route has failed it, or its rows have changed */
	REDO_CAREFULLY, /* it isn't finite: fetch its rows one by one */
};

/* Where the pooled rows of some ids go: a bag's output, or a line of the cache. */
struct target {
	void *sum; /* a float for each column, or for LANES_UNITS an int64_t */
	const int64_t *ids;
	const float *weights;
	size_t id_count;
	enum redo redo;
	bool doubtful; /* a sum of LANES_FLOAT is finite unless this is set */
};

/* Gives a sum the value that any vector replaces exactly, even a negative zero. */
void sum_clear(void *sum, enum lane_type type, uint32_t dim);
/* Adds vector i, which has `lanes` lanes, to target i from a column on. */
void sums_add(struct target *const *targets, uint32_t count, enum lane_type type, uint32_t column,
	      uint32_t lanes, const void *vectors);
/* The same for LANES_FLOAT, where each vector is all that its target gets for those columns. */
void sums_store(struct target *const *targets, uint32_t count, uint32_t column, uint32_t lanes,
		const void *vectors);
/* Divides a sum of floats. Returns whether all of it is finite. */
bool sum_divide(float *sum, uint32_t dim, float divisor);

/*
 * A switch adds units as 64-bit words, each low + high * 2^32 with both signed. These convert
 * between that form and plain lanes, of which there is an even number.
 */
void units_to_words(uint32_t *lanes, uint32_t count);
void units_from_words(uint32_t *lanes, uint32_t count);

#endif
