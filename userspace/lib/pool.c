// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Pooling rows, and converting between a pool and a vector on the wire. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "table.h"

/*
 * With the usual width as a constant, the compiler unrolls the loop and keeps a pool in registers.
 */
#define WITH_WIDTH(segment, function, ...)                                              \
	(segment_width(segment) == SEGMENT_LANES ? function(SEGMENT_LANES, __VA_ARGS__) \
						 : function(segment_width(segment), __VA_ARGS__))

static inline const double *scales_of(struct segment segment, const double *columns)
{
	return columns + (size_t)segment.index * SEGMENT_LANES;
}

/* Other vectors have FP32 lanes. */
static inline bool in_blocks(struct segment segment)
{
	return segment.pool == XG_POOL_SUM && segment.table->precision != XG_PRECISION_IEEE;
}

/* For FP32 lanes. A NaN wins in every pool. */
static inline double combine_raw(enum xg_pool pool, double pooled, float cell)
{
	if (pool == XG_POOL_MAX)
		return cell > pooled || isnan(cell) ? cell : pooled;
	return pool == XG_POOL_NONFINITE && fabsf(cell) <= FLT_MAX ? pooled : pooled + cell;
}

XG_INLINE void fill_lanes(uint32_t width, double *lanes, double value)
{
	for (uint32_t j = 0; j < width; j++)
		lanes[j] = value;
}

VECTORISED static void clear(struct pooled *pooled, struct segment segment)
{
	WITH_WIDTH(segment, fill_lanes, pooled->lanes, segment.pool == XG_POOL_MAX ? -INFINITY : 0);
	pooled->nonfinite = false;
}

XG_INLINE bool sum_rows(uint32_t width, double *restrict lanes, const double *restrict scale,
			const float *const *rows, uint32_t count, bool fixed)
{
	uint32_t nonfinite = 0;

	for (uint32_t i = 0; i < count; i++) {
		const float *restrict cells = rows[i];

		for (uint32_t j = 0; j < width; j++) {
			bool finite = fabsf(cells[j]) <= FLT_MAX;
			double scaled = (finite ? cells[j] : 0.0F) * scale[j];

			nonfinite |= !finite;
			lanes[j] += fixed ? rint(scaled) : scaled;
		}
	}
	return nonfinite;
}

XG_INLINE void pool_raw(uint32_t width, double *restrict lanes, enum xg_pool pool,
			const float *restrict cells)
{
	for (uint32_t j = 0; j < width; j++)
		lanes[j] = combine_raw(pool, lanes[j], cells[j]);
}

VECTORISED static void add_rows(struct pooled *pooled, struct segment segment,
				const float *const *rows, uint32_t count)
{
	const double *scale = scales_of(segment, segment.table->scale);

	if (!in_blocks(segment))
		for (uint32_t i = 0; i < count; i++)
			WITH_WIDTH(segment, pool_raw, pooled->lanes, segment.pool, rows[i]);
	else if (segment.table->precision == XG_PRECISION_FIXED)
		pooled->nonfinite |=
			WITH_WIDTH(segment, sum_rows, pooled->lanes, scale, rows, count, true);
	else
		pooled->nonfinite |=
			WITH_WIDTH(segment, sum_rows, pooled->lanes, scale, rows, count, false);
}

XG_INLINE void decode(uint32_t width, double *restrict lanes,
		      const struct xg_vector *restrict vector)
{
	uint32_t bias = (uint32_t)vector->head.count << XG_MANTISSA_BITS;
	double unit = power_of_two(vector->head.exponent);

	for (uint32_t j = 0; j < width; j++)
		lanes[j] += (int32_t)(vector->lanes[j] - bias) * unit;
}

VECTORISED static void add_vector(struct pooled *pooled, struct segment segment,
				  const struct xg_vector *vector)
{
	float cells[SEGMENT_LANES];

	if (in_blocks(segment)) {
		WITH_WIDTH(segment, decode, pooled->lanes, vector);
		pooled->nonfinite |= vector->head.flags & XG_RECORD_NONFINITE;
		return;
	}
	memcpy(cells, vector->lanes, segment_width(segment) * sizeof(*cells));
	WITH_WIDTH(segment, pool_raw, pooled->lanes, segment.pool, cells);
}

XG_INLINE void add_lanes(uint32_t width, double *restrict lanes, const double *restrict other)
{
	for (uint32_t j = 0; j < width; j++)
		lanes[j] += other[j];
}

VECTORISED static void add_sum(struct pooled *pooled, struct segment segment,
			       const struct pooled *sum)
{
	WITH_WIDTH(segment, add_lanes, pooled->lanes, sum->lanes);
	pooled->nonfinite |= sum->nonfinite;
}

/* The smallest exponent at which every lane fits in a mantissa. */
XG_INLINE int exponent_for(uint32_t width, const double *lanes)
{
	int32_t largest = 0;

	for (uint32_t j = 0; j < width; j++) {
		uint64_t bits;
		int32_t exponent;

		memcpy(&bits, &lanes[j], sizeof(bits));
		exponent = (int32_t)(bits << 1 >> (DOUBLE_FRACTION_BITS + 1));
		largest = exponent > largest ? exponent : largest;
	}
	return largest ? largest - DOUBLE_BIAS + 1 - XG_MANTISSA_BITS : XG_ZERO_EXPONENT;
}

XG_INLINE void quantise(uint32_t width, const double *restrict lanes, bool fixed,
			struct xg_vector *restrict vector)
{
	uint32_t bias = (uint32_t)vector->head.count << XG_MANTISSA_BITS;
	int exponent = fixed ? 0 : exponent_for(width, lanes);
	double units = power_of_two(-exponent);

	for (uint32_t j = 0; j < width; j++)
		vector->lanes[j] = (uint32_t)(int32_t)rint(lanes[j] * units) + bias;
	if (width % 2)
		vector->lanes[width] = bias;
	vector->head.exponent = (int16_t)exponent;
}

VECTORISED static void encode(const struct pooled *pooled, struct segment segment,
			      struct xg_vector *vector)
{
	vector->head.words = segment_words(segment);
	vector->head.flags = pooled->nonfinite ? XG_RECORD_NONFINITE : 0;
	if (in_blocks(segment)) {
		WITH_WIDTH(segment, quantise, pooled->lanes,
			   segment.table->precision == XG_PRECISION_FIXED, vector);
	} else {
		float cells[SEGMENT_LANES] = {};

		for (uint32_t j = 0; j < segment_width(segment); j++)
			cells[j] = (float)pooled->lanes[j];
		memcpy(vector->lanes, cells, vector->head.words * sizeof(uint64_t));
		vector->head.exponent = 0;
		if (segment.pool == XG_POOL_SUM)
			vector->head.flags = XG_RECORD_IEEE;
	}
}

XG_INLINE void unscale(uint32_t width, const double *restrict lanes, const double *restrict factors,
		       double divisor, float *restrict out)
{
	for (uint32_t j = 0; j < width; j++)
		out[j] = (float)(divisor == 1 ? lanes[j] * factors[j]
					      : lanes[j] * factors[j] / divisor);
}

VECTORISED static void write_out(const struct pooled *pooled, struct segment segment,
				 double divisor, float *out)
{
	if (segment.pool == XG_POOL_SUM) {
		WITH_WIDTH(segment, unscale, pooled->lanes,
			   scales_of(segment, segment.table->unscale), divisor, out);
		return;
	}
	/*
	 * Every NaN is written alike, whichever cell it came from, so that runs match bit for bit.
	 */
	for (uint32_t j = 0; j < segment_width(segment); j++)
		if (segment.pool == XG_POOL_MAX || pooled->lanes[j] != 0)
			out[j] = isnan(pooled->lanes[j]) ? NAN : (float)pooled->lanes[j] + 0.0F;
}

static bool is_words(struct segment segment)
{
	return segment.table->precision == PRECISION_WORDS;
}

VECTORISED static void add_words(struct pooled *restrict pooled, const char *restrict row)
{
	for (size_t i = 0; i < XG_VECTOR_WORDS; i++) {
		uint64_t word;

		memcpy(&word, row + i * sizeof(word), sizeof(word));
		pooled->words[i] += word;
	}
}

/* With equal exponents, a switch adds whole words. */
static void encode_words(const struct pooled *pooled, struct xg_vector *vector)
{
	vector->head.words = XG_VECTOR_WORDS;
	vector->head.flags = 0;
	vector->head.exponent = 0;
	memcpy(vector->lanes, pooled->words, sizeof(pooled->words));
}

/* Clones stay static, since the compiler would export them from the shared library. */

void pooled_clear(struct pooled *pooled, struct segment segment)
{
	clear(pooled, segment);
}

void pooled_add_rows(struct pooled *pooled, struct segment segment, const float *const *rows,
		     uint32_t count)
{
	if (!is_words(segment))
		add_rows(pooled, segment, rows, count);
	else
		for (uint32_t i = 0; i < count; i++)
			add_words(pooled, (const char *)rows[i]);
}

void pooled_add_vector(struct pooled *pooled, struct segment segment,
		       const struct xg_vector *vector)
{
	if (is_words(segment))
		add_words(pooled, (const char *)vector->lanes);
	else
		add_vector(pooled, segment, vector);
}

void pooled_add_sum(struct pooled *pooled, struct segment segment, const struct pooled *sum)
{
	if (is_words(segment))
		add_words(pooled, (const char *)sum->words);
	else
		add_sum(pooled, segment, sum);
}

void pooled_encode(const struct pooled *pooled, struct segment segment, struct xg_vector *vector)
{
	if (is_words(segment))
		encode_words(pooled, vector);
	else
		encode(pooled, segment, vector);
}

void pooled_write(const struct pooled *pooled, struct segment segment, double divisor, float *out)
{
	if (is_words(segment))
		memcpy((void *)out, pooled->words, sizeof(pooled->words));
	else
		write_out(pooled, segment, divisor, out);
}
