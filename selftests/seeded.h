/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Random numbers that a test can repeat. */
#ifndef XG_SEEDED_H
#define XG_SEEDED_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>

#include "xg_wire.h"

static inline uint64_t seeded_next(uint64_t *state)
{
	return xg_mix(*state += 0x9e3779b97f4a7c15);
}

static inline uint32_t seeded_below(uint64_t *state, uint32_t limit)
{
	return (seeded_next(state) >> 32) * limit >> 32;
}

/* From 0 up to 1. */
static inline double seeded_fraction(uint64_t *state)
{
	return ldexp((double)(seeded_next(state) >> 11), -53);
}

static inline bool seeded_chance(uint64_t *state, double probability)
{
	return probability > 0 && seeded_fraction(state) < probability;
}

#endif
