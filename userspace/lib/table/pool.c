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

/* The arithmetic of one kind of lane. The caller counts the pool's rows afterwards. */
struct format {
	void (*add_rows)(struct pooled *pooled, struct segment segment, const float *const *rows,
			 uint32_t count);
	void (*add_vector)(struct pooled *pooled, struct segment segment,
			   const struct xg_vector *vector);
	void (*add_sum)(struct pooled *pooled, struct segment segment, const struct pooled *sum);
	void (*encode)(struct xg_vector *vector, struct segment segment, const float *const *rows);
	bool (*write)(const struct pooled *pooled, struct segment segment, double divisor,
		      float *out);
};

/* Floats */

XG_INLINE void combine(uint32_t width, float *restrict lanes, bool empty, enum xg_pool pool,
		       const float *const *rows, uint32_t count)
{
	float kept[SEGMENT_LANES];

	/* The first row is copied, so that a lone one keeps every bit. */
	memcpy(kept, empty ? rows[0] : lanes, width * sizeof(*kept));
	for (uint32_t i = empty; i < count; i++) {
		const float *restrict cells = rows[i];

		for (uint32_t j = 0; j < width; j++)
			if (pool == XG_POOL_MAX)
				kept[j] =
					cells[j] > kept[j] || isnan(cells[j]) ? cells[j] : kept[j];
			else
				kept[j] += cells[j];
	}
	memcpy(lanes, kept, width * sizeof(*kept));
}

VECTORISED static void combine_floats(float *lanes, bool empty, struct segment segment,
				      const float *const *rows, uint32_t count)
{
	if (segment.pool == XG_POOL_MAX)
		WITH_WIDTH(segment, combine, lanes, empty, XG_POOL_MAX, rows, count);
	else
		WITH_WIDTH(segment, combine, lanes, empty, XG_POOL_SUM, rows, count);
}

static void pool_floats(float *lanes, bool empty, struct segment segment, const float *const *rows,
			uint32_t count)
{
	if (segment.pool != XG_POOL_SCALED) {
		combine_floats(lanes, empty, segment, rows, count);
		return;
	}
	for (uint32_t i = 0; i < count; i++) {
		float scaled[SEGMENT_LANES];

		for (uint32_t j = 0; j < segment_width(segment); j++)
			scaled[j] = rows[i][j] * POOL_SCALE;
		combine_floats(lanes, empty && !i, segment, &(const float *){ scaled }, 1);
	}
}

static void floats_add_rows(struct pooled *pooled, struct segment segment, const float *const *rows,
			    uint32_t count)
{
	pool_floats(pooled->floats, !pooled->rows, segment, rows, count);
}

static void floats_add_vector(struct pooled *pooled, struct segment segment,
			      const struct xg_vector *vector)
{
	const void *lanes = vector->lanes;

	combine_floats(pooled->floats, !pooled->rows, segment, &(const float *){ lanes }, 1);
}

static void floats_add_sum(struct pooled *pooled, struct segment segment, const struct pooled *sum)
{
	combine_floats(pooled->floats, !pooled->rows, segment, &(const float *){ sum->floats }, 1);
}

static void floats_encode(struct xg_vector *vector, struct segment segment,
			  const float *const *rows)
{
	vector->head.flags = XG_RECORD_FLOATS;
	vector->lanes[2 * vector->head.words - 1] = 0; /* padding, if the width is odd */
	pool_floats((void *)vector->lanes, true, segment, rows, vector->head.count);
}

/* Returns whether all are finite. */
XG_INLINE bool divide(uint32_t width, const float *restrict lanes, double divisor,
		      float *restrict out)
{
	uint32_t nonfinite = 0;

	for (uint32_t j = 0; j < width; j++) {
		nonfinite |= !(fabsf(lanes[j]) <= FLT_MAX);
		out[j] = divisor == 1 ? lanes[j] : (float)(lanes[j] / divisor);
	}
	return !nonfinite;
}

VECTORISED static bool floats_write(const struct pooled *pooled, struct segment segment,
				    double divisor, float *out)
{
	if (segment.pool == XG_POOL_SUM)
		return WITH_WIDTH(segment, divide, pooled->floats, divisor, out) ||
		       pooled->rows == 1;
	memcpy(out, pooled->floats, segment_width(segment) * sizeof(*out));
	if (pooled->rows == 1 && !table_is_scaled(segment.table))
		return true;
	/* Which NaN or which zero wins a maximum depends on the order, so all are written alike. */
	for (uint32_t j = 0; j < segment_width(segment); j++)
		out[j] = isnan(out[j]) ? NAN : out[j] + 0.0F;
	return true;
}

/* Fixed precision: whole numbers of each column's unit */

static inline const double *scales_of(struct segment segment, const double *columns)
{
	return columns + (size_t)segment.index * SEGMENT_LANES;
}

static int64_t *units_of(struct pooled *pooled)
{
	if (!pooled->rows)
		memset(pooled->units, 0, sizeof(pooled->units));
	return pooled->units;
}

XG_INLINE bool sum_units(uint32_t width, int64_t *restrict units, const double *restrict scale,
			 const float *const *rows, uint32_t count)
{
	uint32_t nonfinite = 0;

	for (uint32_t i = 0; i < count; i++) {
		const float *restrict cells = rows[i];

		for (uint32_t j = 0; j < width; j++) {
			bool finite = fabsf(cells[j]) <= FLT_MAX;

			nonfinite |= !finite;
			units[j] += (int32_t)rint((finite ? cells[j] : 0.0F) * scale[j]);
		}
	}
	return nonfinite;
}

VECTORISED static void fixed_add_rows(struct pooled *pooled, struct segment segment,
				      const float *const *rows, uint32_t count)
{
	pooled->nonfinite |= WITH_WIDTH(segment, sum_units, units_of(pooled),
					scales_of(segment, segment.table->scale), rows, count);
}

/* A word is low + high * 2^32, with both signed, so that adding words adds the two columns. */
VECTORISED static void fixed_add_vector(struct pooled *pooled, struct segment segment,
					const struct xg_vector *vector)
{
	int64_t *units = units_of(pooled);

	for (size_t j = 0; j < segment_width(segment); j += 2) {
		uint32_t low = vector->lanes[j], borrow = low >> 31;

		units[j] += (int32_t)low;
		units[j + 1] += (int32_t)(vector->lanes[j + 1] + borrow);
	}
	pooled->nonfinite |= vector->head.flags & XG_RECORD_NONFINITE;
}

VECTORISED static void fixed_add_sum(struct pooled *pooled, struct segment segment UNUSED,
				     const struct pooled *sum)
{
	int64_t *units = units_of(pooled);

	for (uint32_t j = 0; j < SEGMENT_LANES; j++)
		units[j] += sum->units[j];
	pooled->nonfinite |= sum->nonfinite;
}

VECTORISED static void fixed_encode(struct xg_vector *vector, struct segment segment,
				    const float *const *rows)
{
	xg_word *words = (xg_word *)vector->lanes;
	struct pooled pooled;

	pooled_clear(&pooled);
	fixed_add_rows(&pooled, segment, rows, vector->head.count);
	for (size_t i = 0; i < segment_words(segment); i++)
		words[i] = pooled.units[2 * i] + ((uint64_t)pooled.units[2 * i + 1] << 32);
	vector->head.flags = pooled.nonfinite ? XG_RECORD_NONFINITE : 0;
}

static bool fixed_write(const struct pooled *pooled, struct segment segment, double divisor,
			float *out)
{
	const double *unscale = scales_of(segment, segment.table->unscale);

	for (uint32_t j = 0; j < segment_width(segment); j++) {
		double sum = (double)pooled->units[j] * unscale[j];

		out[j] = (float)(divisor == 1 ? sum : sum / divisor);
	}
	return !pooled->nonfinite;
}

/* Words */

VECTORISED static void add_words(void *restrict sum, bool empty, const void *restrict row)
{
	for (size_t i = 0; i < XG_VECTOR_WORDS; i++)
		((xg_word *)sum)[i] = (empty ? 0 : ((xg_word *)sum)[i]) + ((const xg_word *)row)[i];
}

static void words_add_rows(struct pooled *pooled, struct segment segment UNUSED,
			   const float *const *rows, uint32_t count)
{
	for (uint32_t i = 0; i < count; i++)
		add_words(pooled->words, !pooled->rows && !i, rows[i]);
}

static void words_add_vector(struct pooled *pooled, struct segment segment UNUSED,
			     const struct xg_vector *vector)
{
	add_words(pooled->words, !pooled->rows, vector->lanes);
}

static void words_add_sum(struct pooled *pooled, struct segment segment UNUSED,
			  const struct pooled *sum)
{
	add_words(pooled->words, !pooled->rows, sum->words);
}

static void words_encode(struct xg_vector *vector, struct segment segment UNUSED,
			 const float *const *rows)
{
	vector->head.flags = 0;
	for (uint32_t i = 0; i < vector->head.count; i++)
		add_words(vector->lanes, !i, rows[i]);
}

static bool words_write(const struct pooled *pooled, struct segment segment UNUSED,
			double divisor UNUSED, float *out)
{
	memcpy((void *)out, pooled->words, sizeof(pooled->words));
	return true;
}

static const struct format *format_of(struct segment segment)
{
	static const struct format floats = { floats_add_rows, floats_add_vector, floats_add_sum,
					      floats_encode, floats_write };
	static const struct format fixed = { fixed_add_rows, fixed_add_vector, fixed_add_sum,
					     fixed_encode, fixed_write };
	static const struct format words = { words_add_rows, words_add_vector, words_add_sum,
					     words_encode, words_write };

	if (segment.table->precision == PRECISION_WORDS)
		return &words;
	return segment.pool == XG_POOL_SUM && table_is_scaled(segment.table) ? &fixed : &floats;
}

/* Clones stay static, since the compiler would export them from the shared library. */
void pooled_add_rows(struct pooled *pooled, struct segment segment, const float *const *rows,
		     uint32_t count)
{
	format_of(segment)->add_rows(pooled, segment, rows, count);
	pooled->rows += count;
}

void pooled_add_vector(struct pooled *pooled, struct segment segment,
		       const struct xg_vector *vector)
{
	format_of(segment)->add_vector(pooled, segment, vector);
	pooled->rows += vector->head.count;
}

void pooled_add_sum(struct pooled *pooled, struct segment segment, const struct pooled *sum)
{
	format_of(segment)->add_sum(pooled, segment, sum);
	pooled->rows += sum->rows;
}

void pool_into_vector(struct xg_vector *vector, struct segment segment, const float *const *rows)
{
	vector->head.words = segment_words(segment);
	format_of(segment)->encode(vector, segment, rows);
}

bool pooled_write(const struct pooled *pooled, struct segment segment, double divisor, float *out)
{
	return format_of(segment)->write(pooled, segment, divisor, out);
}

void pooled_mend(const struct pooled *pooled, struct segment segment, double divisor, float *out,
		 uint64_t *scaled_lanes)
{
	for (uint32_t j = 0; j < segment_width(segment); j++) {
		float scaled = pooled->floats[j];

		if (!isfinite(scaled)) {
			/* Every NaN is written alike, so that fixed precision repeats exactly. */
			out[j] = isnan(scaled) ? NAN : scaled;
		} else if (isfinite(out[j]) || table_is_scaled(segment.table)) {
			continue;
		} else if (scaled_lanes) {
			out[j] = scaled;
			*scaled_lanes |= 1ULL << j;
		} else {
			out[j] = (float)(scaled / (POOL_SCALE * divisor));
		}
	}
}
