// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "network.h"

#ifdef __x86_64__
#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f,bmi2")))

/* Orders each lane with the one whose number differs by `flip`. The lanes of `upper` get the max.
 */
AVX512 static inline __m512i order_lanes(__m512i keys, int flip, __mmask16 upper)
{
	__m512i lanes = _mm512_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
	__m512i other = _mm512_permutexvar_epi32(lanes ^ _mm512_set1_epi32(flip), keys);

	return _mm512_mask_max_epu32(_mm512_min_epu32(keys, other), upper, keys, other);
}

/* Batcher's bitonic sort: runs of 2, 4, 8 and 16. */
AVX512 static inline __m512i sort_lanes(__m512i keys)
{
	keys = order_lanes(keys, 1, 0xaaaa);

	keys = order_lanes(keys, 3, 0xcccc);
	keys = order_lanes(keys, 1, 0xaaaa);

	keys = order_lanes(keys, 7, 0xf0f0);
	keys = order_lanes(keys, 2, 0xcccc);
	keys = order_lanes(keys, 1, 0xaaaa);

	keys = order_lanes(keys, 15, 0xff00);
	keys = order_lanes(keys, 4, 0xf0f0);
	keys = order_lanes(keys, 2, 0xcccc);
	return order_lanes(keys, 1, 0xaaaa);
}

/* Adds to sorted keys those that found no lane. */
static void insert_rest(const uint32_t *from, uint32_t *to, size_t count, uint32_t base)
{
	for (size_t i = NETWORK_LANES; i < count; i++) {
		size_t place = i;

		for (; place && to[place - 1] - base > from[i] - base; place--)
			to[place] = to[place - 1];
		to[place] = from[i];
	}
}

AVX512 static void sort_cells(const uint32_t *from, uint32_t *to, const uint32_t *ends,
			      size_t cells, uint32_t base)
{
	__m512i bases = _mm512_set1_epi32(base), padding = _mm512_set1_epi32(base - 1);

	for (size_t cell = 0, start = 0; cell < cells; start = ends[cell++]) {
		size_t count = ends[cell] - start;
		__mmask16 used = _bzhi_u32(~0U, count < NETWORK_LANES ? count : NETWORK_LANES);
		__m512i keys = _mm512_mask_loadu_epi32(padding, used, from + start);

		keys = _mm512_add_epi32(sort_lanes(_mm512_sub_epi32(keys, bases)), bases);
		_mm512_mask_storeu_epi32(to + start, used, keys);
		if (count > NETWORK_LANES)
			insert_rest(from + start, to + start, count, base);
	}
}

#endif

network_fn *network_choose(void)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("bmi2"))
		return sort_cells;
#endif
	return NULL;
}
