/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Operands that test an FP32 adder. */
#ifndef XG_FLOATS_H
#define XG_FLOATS_H

#include "cells.h"
#include "xg_vector.h"

static const uint8_t edge_exponents[] = { 0,  1,   2,	8,   23,  24,  25,  26,	 27,
					  52, 101, 102, 103, 126, 127, 253, 254, 255 };
static const uint32_t edge_fractions[] = {
	0, 1, 2, 0x3fffff, 0x400000, 0x400001, 0x7ffffe, 0x7fffff
};

#define EDGE_FRACTIONS (sizeof(edge_fractions) / sizeof(*edge_fractions))
#define EDGE_FLOATS (2 * sizeof(edge_exponents) * EDGE_FRACTIONS)

static inline uint32_t edge_float(uint32_t index)
{
	return index << 31 | edge_fractions[index / 2 % EDGE_FRACTIONS] |
	       (uint32_t)edge_exponents[index / 2 / EDGE_FRACTIONS] << XG_FRACTION_BITS;
}

/*
 * Every pair of edge cases, and then seeded pairs. Most of those are close enough to round or
 * cancel, and many end in zeros, which makes ties.
 */
static inline void float_pair(uint64_t index, uint32_t *a, uint32_t *b)
{
	uint64_t state = xg_mix(index);

	if (index < EDGE_FLOATS * EDGE_FLOATS) {
		*a = edge_float(index / EDGE_FLOATS);
		*b = edge_float(index % EDGE_FLOATS);
		return;
	}
	*a = seeded_next(&state);
	*b = *a + ((uint32_t)seeded_next(&state) >> seeded_below(&state, index % 2 ? 10 : 32));
	*b ^= seeded_below(&state, 2) << 31;
	if (index % 3 == 0)
		*b &= ~0U << seeded_below(&state, XG_FRACTION_BITS);
}

#endif
