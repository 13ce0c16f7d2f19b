/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The last pass for 32-bit keys without values. It deals their low 16 bits into cells the size of
 * an AVX-512 register, which needs no counting, and finishes each cell with a sorting network.
 */
#ifndef XG_SORT_NETWORK_H
#define XG_SORT_NETWORK_H

#include "passes.h"

#define NETWORK_LANES 32
/* The mean of keys in a cell at which under one cell in a hundred overflows. */
#define NETWORK_LOAD 20

struct cells {
	uint16_t (*lanes)[NETWORK_LANES]; /* aligned to a cache line */
	uint32_t *sizes;
};

/* The caller provides a cell for each value of this digit. */
static inline struct digit network_digit(struct span span, size_t count)
{
	return top_digit(span, bit_width(count / NETWORK_LOAD));
}

/* from and to may be the same. Changes neither and fails if the keys are too sparse or uneven. */
typedef bool network_fn(const uint32_t *from, uint32_t *to, size_t count, struct span span,
			struct cells cells);

/* NULL if this CPU has none. */
network_fn *network_choose(void);

#endif
