// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Pooling rows, and converting between a pool and a vector on the wire. */
#include <float.h>
#include <math.h>
#include <string.h>

#include "table.h"

/* With the usual width as a constant, the compiler unrolls a loop and keeps a pool in registers. */
#define WITH_WIDTH(segment, function, ...)                                              \
	(segment_width(segment) == SEGMENT_LANES ? function(SEGMENT_LANES, __VA_ARGS__) \
						 : function(segment_width(segment), __VA_ARGS__))

#define UNUSED __attribute__((unused))

/* The arithmetic of one kind of lane. */
struct format {
	void (*add_rows)(struct pooled *pooled, struct segment segment, const float *const *rows,
			 uint32_t count);
	void (*add_vector)(struct pooled *pooled, struct segment segment,
			   const struct xg_vector *vector);
	void (*add_sum)(struct pooled *pooled, struct segment segment, const struct pooled *sum);
	void (*encode)(const struct pooled *pooled, struct segment segment,
		       struct xg_vector *vector);
	void (*write)(const struct pooled *pooled, struct segment segment, double divisor,
		      float *out);
};

static inline const double *scales_of(struct segment segment, const double *columns)
{
	return columns + (size_t)segment.index * SEGMENT_LANES;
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

XG_INLINE void unscale(uint32_t width, const double *restrict lanes, const double *restrict factors,
		       double divisor, float *restrict out)
{
	for (uint32_t j = 0; j < width; j++)
		out[j] = (float)(divisor == 1 ? lanes[j] * factors[j]
					      : lanes[j] * factors[j] / divisor);
}

VECTORISED static void write_lanes(const struct pooled *pooled, struct segment segment,
				   double divisor, float *out)
{
	if (segment.pool == XG_POOL_SUM) {
		WITH_WIDTH(segment, unscale, pooled->lanes,
			   scales_of(segment, segment.table->unscale), divisor, out);
		return;
	}
	/* Every NaN is written alike, whichever cell it came from, so that runs match exactly. */
	for (uint32_t j = 0; j < segment_width(segment); j++)
		if (segment.pool == XG_POOL_MAX || pooled->lanes[j] != 0)
			out[j] = isnan(pooled->lanes[j]) ? NAN : (float)pooled->lanes[j] + 0.0F;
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

VECTORISED static void blocks_add_rows(struct pooled *pooled, struct segment segment,
				       const float *const *rows, uint32_t count)
{
	const double *scale = scales_of(segment, segment.table->scale);

	if (segment.table->precision == XG_PRECISION_FIXED)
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

VECTORISED static void blocks_add_vector(struct pooled *pooled, struct segment segment,
					 const struct xg_vector *vector)
{
	struct xg_vector wide;

	if (segment_is_dense(segment) && vector->head.words == XG_DENSE_WORDS) {
		xg_vector_widen(&wide, vector);
		vector = &wide;
	}
	WITH_WIDTH(segment, decode, pooled->lanes, vector);
	pooled->nonfinite |= vector->head.flags & XG_RECORD_NONFINITE;
}

/* The smallest exponent at which every lane's magnitude fits in so many bits. */
XG_INLINE int exponent_for(uint32_t width, const double *lanes, int bits)
{
	int32_t largest = 0;

	for (uint32_t j = 0; j < width; j++) {
		uint64_t pattern;
		int32_t exponent;

		memcpy(&pattern, &lanes[j], sizeof(pattern));
		exponent = (int32_t)(pattern << 1 >> (DOUBLE_FRACTION_BITS + 1));
		largest = exponent > largest ? exponent : largest;
	}
	return largest ? largest - DOUBLE_BIAS + 1 - bits : XG_ZERO_EXPONENT;
}

XG_INLINE void quantise(uint32_t width, const double *restrict lanes, int exponent, uint32_t bias,
			uint32_t *restrict out)
{
	double units = power_of_two(-exponent);

	for (uint32_t j = 0; j < width; j++)
		out[j] = (uint32_t)(int32_t)rint(lanes[j] * units) + bias;
	if (width % 2)
		out[width] = bias;
}

VECTORISED static void blocks_encode(const struct pooled *pooled, struct segment segment,
				     struct xg_vector *vector)
{
	struct xg_record *head = &vector->head;
	uint32_t fields[SEGMENT_LANES];
	int exponent = 0;

	head->flags = pooled->nonfinite ? XG_RECORD_NONFINITE : 0;
	if (segment_is_dense(segment)) {
		exponent = exponent_for(SEGMENT_LANES, pooled->lanes, XG_FIELD_BITS - 1);
		quantise(SEGMENT_LANES, pooled->lanes, exponent, XG_FIELD_BIAS, fields);
		xg_pack_fields(vector, fields, 0, 0);
		head->flags |= XG_RECORD_ROUNDED;
	} else {
		if (segment.table->precision == XG_PRECISION_AUTO)
			exponent = exponent_for(segment_width(segment), pooled->lanes,
						XG_MANTISSA_BITS);
		WITH_WIDTH(segment, quantise, pooled->lanes, exponent,
			   (uint32_t)head->count << XG_MANTISSA_BITS, vector->lanes);
	}
	head->exponent = (int16_t)exponent;
}

/* A NaN wins in every pool. */
XG_INLINE void combine(uint32_t width, double *restrict lanes, enum xg_pool pool,
		       const float *restrict cells)
{
	for (uint32_t j = 0; j < width; j++) {
		float cell = cells[j];

		if (pool == XG_POOL_MAX)
			lanes[j] = cell > lanes[j] || isnan(cell) ? cell : lanes[j];
		else if (pool == XG_POOL_SUM || !(fabsf(cell) <= FLT_MAX))
			lanes[j] += cell;
	}
}

VECTORISED static void floats_add_rows(struct pooled *pooled, struct segment segment,
				       const float *const *rows, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		WITH_WIDTH(segment, combine, pooled->lanes, segment.pool, rows[i]);
}

static void floats_add_vector(struct pooled *pooled, struct segment segment,
			      const struct xg_vector *vector)
{
	float cells[SEGMENT_LANES];

	memcpy(cells, vector->lanes, segment_width(segment) * sizeof(*cells));
	floats_add_rows(pooled, segment, &(const float *){ cells }, 1);
}

VECTORISED static void floats_encode(const struct pooled *pooled, struct segment segment,
				     struct xg_vector *vector)
{
	float cells[SEGMENT_LANES] = {};

	for (uint32_t j = 0; j < segment_width(segment); j++)
		cells[j] = (float)pooled->lanes[j];
	memcpy(vector->lanes, cells, segment_words(segment) * sizeof(uint64_t));
	vector->head.flags = segment.pool == XG_POOL_SUM ? XG_RECORD_IEEE : 0;
	vector->head.exponent = 0;
}

VECTORISED static void add_words(struct pooled *restrict pooled, const void *restrict row)
{
	for (size_t i = 0; i < XG_VECTOR_WORDS; i++) {
		uint64_t word;

		memcpy(&word, (const char *)row + i * sizeof(word), sizeof(word));
		pooled->words[i] += word;
	}
}

static void words_add_rows(struct pooled *pooled, struct segment segment UNUSED,
			   const float *const *rows, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		add_words(pooled, rows[i]);
}

static void words_add_vector(struct pooled *pooled, struct segment segment UNUSED,
			     const struct xg_vector *vector)
{
	add_words(pooled, vector->lanes);
}

static void words_add_sum(struct pooled *pooled, struct segment segment UNUSED,
			  const struct pooled *sum)
{
	add_words(pooled, sum->words);
}

/* With equal exponents, a switch adds whole words. */
static void words_encode(const struct pooled *pooled, struct segment segment UNUSED,
			 struct xg_vector *vector)
{
	vector->head.flags = 0;
	vector->head.exponent = 0;
	memcpy(vector->lanes, pooled->words, sizeof(pooled->words));
}

static void words_write(const struct pooled *pooled, struct segment segment UNUSED,
			double divisor UNUSED, float *out)
{
	memcpy((void *)out, pooled->words, sizeof(pooled->words));
}

static const struct format *format_of(struct segment segment)
{
	static const struct format blocks = { blocks_add_rows, blocks_add_vector, add_sum,
					      blocks_encode, write_lanes };
	static const struct format floats = { floats_add_rows, floats_add_vector, add_sum,
					      floats_encode, write_lanes };
	static const struct format words = { words_add_rows, words_add_vector, words_add_sum,
					     words_encode, words_write };

	if (segment.table->precision == PRECISION_WORDS)
		return &words;
	return segment.pool == XG_POOL_SUM && table_is_scaled(segment.table) ? &blocks : &floats;
}

/* Clones stay static, since the compiler would export them from the shared library. */
void pooled_clear(struct pooled *pooled, struct segment segment)
{
	clear(pooled, segment);
}

void pooled_add_rows(struct pooled *pooled, struct segment segment, const float *const *rows,
		     uint32_t count)
{
	format_of(segment)->add_rows(pooled, segment, rows, count);
}

void pooled_add_vector(struct pooled *pooled, struct segment segment,
		       const struct xg_vector *vector)
{
	format_of(segment)->add_vector(pooled, segment, vector);
}

void pooled_add_sum(struct pooled *pooled, struct segment segment, const struct pooled *sum)
{
	format_of(segment)->add_sum(pooled, segment, sum);
}

void pooled_encode(const struct pooled *pooled, struct segment segment, struct xg_vector *vector)
{
	vector->head.words = segment_words(segment);
	format_of(segment)->encode(pooled, segment, vector);
}

void pooled_write(const struct pooled *pooled, struct segment segment, double divisor, float *out)
{
	format_of(segment)->write(pooled, segment, divisor, out);
}
