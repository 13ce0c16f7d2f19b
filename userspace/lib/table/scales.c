// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <math.h>
#include <stdlib.h>

#include "cells.h"
#include "common/vectorised.h"
#include "scales.h"

#define DOUBLE_FRACTION_BITS 52
#define DOUBLE_BIAS 1023

struct scales *scales_new(uint32_t dim)
{
	struct scales *scales =
		calloc(1, sizeof(*scales) + dim * (sizeof(*scales->tops) + 2 * sizeof(double)));

	if (!scales)
		return NULL;
	scales->dim = dim;
	scales->scale = (double *)(scales->tops + dim);
	scales->unscale = scales->scale + dim;
	return scales;
}

/* 0 for zero, NaN and Inf. As a double, a denormal has an exponent of its own. */
static inline uint64_t exponent_of(float cell)
{
	double size = is_finite(cell) ? fabsf(cell) : 0;
	uint64_t bits;

	memcpy(&bits, &size, sizeof(bits));
	return bits >> DOUBLE_FRACTION_BITS;
}

VECTORISED static void count_cells(struct column_top *restrict tops, const float *restrict cells,
				   uint32_t count, int64_t sign)
{
	for (uint32_t j = 0; j < count; j++) {
		uint64_t exponent = exponent_of(cells[j]), top = tops[j].exponent;
		uint64_t at_top = tops[j].count + (exponent && exponent == top ? sign : 0);

		tops[j].count = exponent > top ? 1 : at_top;
		tops[j].exponent = exponent > top ? exponent : top;
	}
}

void scales_count(struct scales *scales, uint32_t column, const float *cells, uint32_t count,
		  int sign)
{
	count_cells(scales->tops + column, cells, count, sign);
}

bool scales_outdated(const struct scales *scales)
{
	for (uint32_t j = 0; j < scales->dim; j++)
		if (scales->tops[j].exponent && !scales->tops[j].count)
			return true;
	return false;
}

void scales_forget(struct scales *scales)
{
	memset(scales->tops, 0, scales->dim * sizeof(*scales->tops));
}

void scales_propose(const struct scales *scales, uint16_t *exponents)
{
	for (uint32_t j = 0; j < scales->dim; j++)
		exponents[j] = scales->tops[j].exponent;
}

/* The cells with the largest exponent keep all their bits, so no cell exceeds 2^24 units. */
void scales_adopt(struct scales *scales, const uint16_t *exponents)
{
	for (uint32_t j = 0; j < scales->dim; j++) {
		int unit = exponents[j] ? exponents[j] - DOUBLE_BIAS - XG_FRACTION_BITS : 0;

		scales->scale[j] = ldexp(1, -unit);
		scales->unscale[j] = ldexp(1, unit);
	}
}
