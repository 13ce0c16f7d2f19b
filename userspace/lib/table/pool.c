// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>

#include "common/vectorised.h"
#include "lib/net/units.h"
#include "pool.h"

#define BLOCK_LANES 64 /* pooled at a time, in registers */
#define ROWS_AHEAD 16  /* of the one being added, to prefetch */

typedef float lane_float __attribute__((may_alias));
typedef uint32_t lane_bits __attribute__((may_alias));
typedef uint16_t lane_half __attribute__((may_alias));
typedef float floats4 __attribute__((vector_size(16), aligned(4), may_alias));
typedef uint32_t bits8 __attribute__((vector_size(32)));
typedef float floats8 __attribute__((vector_size(32), aligned(4), may_alias));

void pool_prefetch(const struct pooling *pooling, const uint32_t *indexes, size_t count)
{
	const struct rows *rows = pooling->rows;
	size_t cell_bytes = rows->row_bytes / rows->columns;
	size_t bytes = min(pooling->lanes * cell_bytes, PREFETCHED_BYTES);
	const char *first = rows->cells + pooling->first * cell_bytes;

	for (size_t i = 0; i < count; i++)
		for (size_t at = 0; at < bytes; at += CACHE_LINE)
			__builtin_prefetch(first + indexes[i] * rows->row_bytes + at);
}

void pool_begin(struct pooling *pooling, const uint32_t *indexes, size_t count)
{
	pooling->last_index = count ? indexes + count - 1 : NULL;
	pool_prefetch(pooling, indexes, min(count, ROWS_AHEAD));
}

XG_INLINE void prefetch_ahead(size_t bytes, const char *cells, size_t row_bytes,
			      const uint32_t *index, const uint32_t *last)
{
	const char *row = cells + index[min(last - index, ROWS_AHEAD)] * row_bytes;

	for (size_t at = 0; at < bytes; at += CACHE_LINE)
		__builtin_prefetch(row + at);
}

/* The first row is copied, so that a lone one keeps every bit. */
#define DEFINE_BLOCK_SUM(name, type)                                                             \
	XG_INLINE void name(int registers, const char *cells, size_t row_bytes,                  \
			    const uint32_t *indexes, const uint32_t *last, const float *weights, \
			    uint32_t length, lane_float *out)                                    \
	{                                                                                        \
		const type *row = (const type *)(cells + indexes[0] * row_bytes);                \
		type sums[BLOCK_LANES / 8];                                                      \
                                                                                                 \
		prefetch_ahead(registers * sizeof(type), cells, row_bytes, indexes, last);       \
		for (int k = 0; k < registers; k++)                                              \
			sums[k] = row[k];                                                        \
		for (int k = 0; weights && k < registers; k++)                                   \
			sums[k] *= weights[0];                                                   \
		for (uint32_t i = 1; i < length; i++) {                                          \
			row = (const type *)(cells + indexes[i] * row_bytes);                    \
			prefetch_ahead(registers * sizeof(type), cells, row_bytes, indexes + i,  \
				       last);                                                    \
			for (int k = 0; weights && k < registers; k++)                           \
				sums[k] += row[k] * weights[i];                                  \
			for (int k = 0; !weights && k < registers; k++)                          \
				sums[k] += row[k];                                               \
		}                                                                                \
		for (int k = 0; k < registers; k++)                                              \
			((type *)out)[k] = sums[k];                                              \
	}

DEFINE_BLOCK_SUM(sum_eights, floats8)
DEFINE_BLOCK_SUM(sum_fours, floats4)
DEFINE_BLOCK_SUM(sum_ones, lane_float)

XG_INLINE void sum_entry(uint32_t lanes, const char *cells, size_t row_bytes,
			 const uint32_t *indexes, const uint32_t *last, const float *weights,
			 uint32_t length, lane_float *out)
{
	size_t at = 0;

#define SUM_BLOCKS(function, registers, block_lanes)                                               \
	for (; lanes - at >= (block_lanes); at += (block_lanes))                                   \
	function(registers, cells + at * sizeof(float), row_bytes, indexes, last, weights, length, \
		 out + at)
	SUM_BLOCKS(sum_eights, 8, 64);
	SUM_BLOCKS(sum_eights, 4, 32);
	SUM_BLOCKS(sum_eights, 2, 16);
	SUM_BLOCKS(sum_eights, 1, 8);
	SUM_BLOCKS(sum_fours, 1, 4);
	SUM_BLOCKS(sum_ones, 1, 1);
}

XG_INLINE void sum_entries(uint32_t lanes, const struct pooling *pooling, struct entries entries,
			   const float *weights, lane_float *out)
{
	const char *cells = pooling->rows->cells + pooling->first * sizeof(float);
	size_t row_bytes = pooling->rows->row_bytes, at = 0;
	const uint32_t *last = pooling->last_index;

	for (uint32_t i = 0; i < entries.count; at += entries.lengths[i++], out += lanes)
		sum_entry(lanes, cells, row_bytes, entries.indexes + at,
			  last ?: entries.indexes + at + entries.lengths[i] - 1,
			  weights ? weights + at : NULL, entries.lengths[i], out);
}

/* The usual case: sums of rows that are stored as floats. */
VECTORISED static void pool_plain(const struct pooling *pooling, struct entries entries, void *out)
{
	if (entries.weights)
		sum_entries(pooling->lanes, pooling, entries, entries.weights, out);
	else
		WITH_WIDTH(pooling->lanes, sum_entries, pooling, entries, NULL, out);
}

XG_INLINE float larger(float kept, float cell)
{
	return cell > kept || cell != cell ? cell : kept;
}

XG_INLINE void read_block(uint32_t width, float *cells, const struct pooling *pooling,
			  uint32_t index, uint32_t at)
{
	const struct rows *rows = pooling->rows;

	cells_read(cells, rows_at(rows, index), rows->storage, rows->columns, pooling->first + at,
		   width);
}

XG_INLINE void pool_floats(uint32_t width, const struct pooling *pooling, struct entries entry,
			   uint32_t at, void *out)
{
	float kept[BLOCK_LANES], cells[BLOCK_LANES];

	read_block(width, kept, pooling, entry.indexes[0], at);
	for (size_t j = 0; entry.weights && j < width; j++)
		kept[j] *= entry.weights[0];
	for (uint32_t i = 1; i < *entry.lengths; i++) {
		float weight = entry.weights ? entry.weights[i] : 1;

		read_block(width, cells, pooling, entry.indexes[i], at);
		for (size_t j = 0; j < width; j++)
			kept[j] = pooling->type == LANES_MAXIMUM ? larger(kept[j], cells[j])
								 : kept[j] + cells[j] * weight;
	}
	if (pooling->type != LANES_HALF)
		memcpy(out, kept, width * sizeof(*kept));
	for (size_t j = 0; pooling->type == LANES_HALF && j < width; j++)
		((lane_half *)out)[j] = to_bfloat16(kept[j]);
}

XG_INLINE bool pool_units(uint32_t width, const struct pooling *pooling, struct entries entry,
			  uint32_t at, lane_bits *restrict out)
{
	const double *restrict scale = pooling->scale + at;
	float cells[BLOCK_LANES];
	uint32_t nonfinite = 0;

	memset(out, 0, width * sizeof(*out));
	for (uint32_t i = 0; i < *entry.lengths; i++) {
		read_block(width, cells, pooling, entry.indexes[i], at);
		for (size_t j = 0; j < width; j++) {
			bool finite = is_finite(cells[j]);

			nonfinite |= !finite;
			out[j] += (int32_t)rint((finite ? cells[j] : 0.0F) * scale[j]);
		}
	}
	return !nonfinite;
}

XG_INLINE void add_words(uint32_t lanes, void *restrict sum, const void *restrict term)
{
	for (size_t i = 0; i < lanes / 2; i++) {
		uint64_t words[2];

		memcpy(&words[0], (char *)sum + i * sizeof(*words), sizeof(*words));
		memcpy(&words[1], (const char *)term + i * sizeof(*words), sizeof(*words));
		words[0] += words[1];
		memcpy((char *)sum + i * sizeof(*words), words, sizeof(*words));
	}
}

XG_INLINE bool pool_block(uint32_t width, const struct pooling *pooling, struct entries entry,
			  uint32_t at, void *out)
{
	float cells[BLOCK_LANES];

	if (pooling->type == LANES_UNITS)
		return pool_units(width, pooling, entry, at, out);
	if (pooling->type != LANES_WORDS) {
		pool_floats(width, pooling, entry, at, out);
		return true;
	}
	read_block(width, out, pooling, entry.indexes[0], at);
	for (uint32_t i = 1; i < *entry.lengths; i++) {
		read_block(width, cells, pooling, entry.indexes[i], at);
		add_words(width, out, cells);
	}
	return true;
}

VECTORISED static bool pool_any(const struct pooling *pooling, struct entries entries, char *out)
{
	size_t bytes = lane_bytes(pooling->type);
	bool finite = true;

	while (entries.count) {
		struct entries entry = entries_take(&entries, 1);
		size_t left = pooling->last_index ? pooling->last_index + 1 - entry.indexes : 0;
		uint32_t at = 0;

		if (left > ROWS_AHEAD)
			pool_prefetch(pooling, entry.indexes + ROWS_AHEAD,
				      min(left - ROWS_AHEAD, *entry.lengths));
		for (; pooling->lanes - at >= BLOCK_LANES; at += BLOCK_LANES)
			finite &= pool_block(BLOCK_LANES, pooling, entry, at, out + at * bytes);
		if (at < pooling->lanes)
			finite &= pool_block((pooling->lanes - at) % BLOCK_LANES, pooling, entry,
					     at, out + at * bytes);
		out += pooling->lanes * bytes;
	}
	return finite;
}

/* Clones stay static, since the compiler would export them from the shared library. */
bool pool_entries(const struct pooling *pooling, struct entries entries, void *vectors)
{
	const struct rows *rows = pooling->rows;

	if (pooling->type != LANES_FLOAT || rows->storage != XG_STORAGE_FLOAT32 || rows->last_row)
		return pool_any(pooling, entries, vectors);
	pool_plain(pooling, entries, vectors);
	return true;
}

VECTORISED static void fill_floats(lane_float *sum, uint32_t dim, float value)
{
	for (size_t j = 0; j < dim; j++)
		sum[j] = value;
}

void sum_clear(void *sum, enum lane_type type, uint32_t dim)
{
	if (type == LANES_UNITS || type == LANES_WORDS)
		memset(sum, 0, dim * (type == LANES_UNITS ? sizeof(int64_t) : sizeof(uint32_t)));
	else
		fill_floats(sum, dim, type == LANES_MAXIMUM ? -INFINITY : -0.0F);
}

/* x - x is +0 if x is finite, so one test at the end covers all the sums. */
XG_INLINE void put_floats(uint32_t lanes, bool adding, struct target *const *targets,
			  uint32_t count, uint32_t column, const lane_float *vectors)
{
	bits8 doubts = {};

	for (uint32_t i = 0; i < count; i++, vectors += lanes) {
		lane_float *sum = (lane_float *)targets[i]->sum + column;
		size_t j = 0;

		for (; j + 8 <= lanes; j += 8) {
			floats8 cells = *(const floats8 *)(vectors + j);

			if (adding)
				cells += *(floats8 *)(sum + j);
			*(floats8 *)(sum + j) = cells;
			doubts |= (bits8)(cells - cells); // NOLINT(misc-redundant-expression)
		}
		for (uint32_t rest = lanes % 8; rest--; j++) {
			sum[j] = adding ? sum[j] + vectors[j] : vectors[j];
			doubts[0] |= !is_finite(sum[j]);
		}
	}
	for (int j = 1; j < 8; j++)
		doubts[0] |= doubts[j];
	for (uint32_t i = 0; doubts[0] && i < count; i++)
		targets[i]->doubtful = true;
}

VECTORISED static void store_floats(struct target *const *targets, uint32_t count, uint32_t column,
				    uint32_t lanes, const lane_float *vectors)
{
	WITH_WIDTH(lanes, put_floats, false, targets, count, column, vectors);
}

void sums_store(struct target *const *targets, uint32_t count, uint32_t column, uint32_t lanes,
		const void *vectors)
{
	store_floats(targets, count, column, lanes, vectors);
}

XG_INLINE void add_vector(void *restrict sum, enum lane_type type, uint32_t column, uint32_t lanes,
			  const void *restrict vector)
{
	lane_float *floats;

	if (type == LANES_WORDS) {
		add_words(lanes, (char *)sum + column * sizeof(uint32_t), vector);
		return;
	}
	floats = (lane_float *)sum + column;
	for (size_t j = 0; type == LANES_MAXIMUM && j < lanes; j++)
		floats[j] = larger(floats[j], ((const lane_float *)vector)[j]);
	for (size_t j = 0; type == LANES_HALF && j < lanes; j++)
		floats[j] += from_bfloat16(((const lane_half *)vector)[j]);
	for (size_t j = 0; type == LANES_UNITS && j < lanes; j++)
		((int64_t *)sum + column)[j] += (int32_t)((const lane_bits *)vector)[j];
}

VECTORISED static void add_vectors(struct target *const *targets, uint32_t count,
				   enum lane_type type, uint32_t column, uint32_t lanes,
				   const char *vectors)
{
	if (type == LANES_FLOAT) {
		WITH_WIDTH(lanes, put_floats, true, targets, count, column,
			   (const lane_float *)vectors);
		return;
	}
	for (uint32_t i = 0; i < count; i++, vectors += lanes * lane_bytes(type))
		add_vector(targets[i]->sum, type, column, lanes, vectors);
}

void sums_add(struct target *const *targets, uint32_t count, enum lane_type type, uint32_t column,
	      uint32_t lanes, const void *vectors)
{
	add_vectors(targets, count, type, column, lanes, vectors);
}

VECTORISED static bool divide(float *sum, uint32_t dim, float divisor)
{
	uint32_t nonfinite = 0;

	for (size_t j = 0; j < dim; j++)
		nonfinite |= !is_finite(sum[j]);
	for (size_t j = 0; divisor != 1 && j < dim; j++)
		sum[j] /= divisor;
	return !nonfinite;
}

bool sum_divide(float *sum, uint32_t dim, float divisor)
{
	return divide(sum, dim, divisor);
}

void units_to_words(uint32_t *lanes, uint32_t count)
{
	for (uint32_t j = 0; j < count; j += 2)
		lanes[j + 1] -= lanes[j] >> 31;
}

void units_from_words(uint32_t *lanes, uint32_t count)
{
	for (uint32_t j = 0; j < count; j += 2)
		lanes[j + 1] += lanes[j] >> 31;
}
