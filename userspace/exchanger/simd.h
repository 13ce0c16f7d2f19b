/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * Sorting in AVX-512 registers, for keys that have no values or ties and so need no stability.
 * Splitting a register of keys in two costs less than a counting pass spends on a single key.
 */
#ifndef XG_SORT_SIMD_H
#define XG_SORT_SIMD_H

#include "passes.h"

/* With more runs, a merge takes so few keys from each that sorting again is faster. */
#define MAX_RUNS 16
#define SHORT_RUN 256 /* keys, at most */

/* Sorted keys. */
struct run {
	const void *keys;
	size_t count;
	bool continues; /* more of its keys are still to be decoded */
};

struct simd_sort {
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

extern const struct simd_sort simd_32, simd_64;
#endif

/* Returns NULL if this CPU lacks AVX-512. */
static inline const struct simd_sort *simd_choose(unsigned int key_bytes __attribute__((unused)))
{
#ifdef __x86_64__
	if (CPU_FEATURE_ACTIVE(AVX512F) && CPU_FEATURE_ACTIVE(AVX512DQ) && CPU_FEATURE_ACTIVE(BMI2))
		return key_bytes == sizeof(uint32_t) ? &simd_32 : &simd_64;
#endif
	return NULL;
}

#endif
