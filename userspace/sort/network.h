/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Sorting networks in AVX-512 registers, for 32-bit keys without values. */
#ifndef XG_SORT_NETWORK_H
#define XG_SORT_NETWORK_H

#include "passes.h"

#define NETWORK_LANES 16

/*
 * Sorts each cell of `from`, which ends at ends[cell], into the same place in `to`, by its keys'
 * offsets from base. A cell of more than NETWORK_LANES keys takes quadratic time.
 */
typedef void network_fn(const uint32_t *from, uint32_t *to, const uint32_t *ends, size_t cells,
			uint32_t base);

/* NULL if this CPU has none. */
network_fn *network_choose(void);

#endif
