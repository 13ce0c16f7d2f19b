/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Sorting in AVX-512 registers, for keys that have no values or ties and so need no stability.
 * Splitting a register of keys in two costs less than a counting pass spends on a single key.
 */
#ifndef XG_SORT_LANES_H
#define XG_SORT_LANES_H

#include "passes.h"

/* With more, a round of a merge takes so little from each that sorting afresh is faster. */
#define MOST_RUNS 16
#define SHORT_RUN 256 /* keys, at most */

/* Sorted keys. */
struct run {
	const void *keys;
	size_t count;
	bool continues; /* with keys that are not here yet */
};

struct lanes {
	/* In place. It is fastest if the keys fill their span. */
	void (*sort)(void *keys, size_t count, struct span span);
	/*
	 * Moves keys from the runs to `to` until none is left, or a run that continues is short.
	 * Returns how many it moved. No key is below base.
	 */
	size_t (*merge)(struct run *runs, size_t count, uint64_t base, void *to);
};

#ifdef __x86_64__
#include <sys/platform/x86.h>

extern const struct lanes lanes_32, lanes_64;
#endif

/* NULL if this CPU has none. */
static inline const struct lanes *lanes_choose(unsigned int key_bytes __attribute__((unused)))
{
#ifdef __x86_64__
	if (CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512DQ) && CPU_FEATURE_ACTIVE(BMI2))
		return key_bytes == sizeof(uint32_t) ? &lanes_32 : &lanes_64;
#endif
	return NULL;
}

#endif
