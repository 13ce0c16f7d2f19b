// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "network.h"

#include <string.h>
#include <sys/param.h>

#ifdef __x86_64__
#include <immintrin.h>

#define AVX512 __attribute__((target("avx512f,avx512bw,bmi2")))
/* Cells that are sorted side by side, since each step of one waits for the step before. */
#define GROUP 8
#define MAX_SPILLED 256

/* The offsets of keys that found their cell full. */
struct spill {
	size_t count;
	uint32_t offsets[MAX_SPILLED];
};

AVX512 static bool deal(const uint32_t *keys, size_t count, struct digit digit, struct cells cells,
			struct spill *spill)
{
	memset(cells.sizes, 0, digit_values(digit) * sizeof(*cells.sizes));
	spill->count = 0;
	UNROLLED
	for (size_t i = 0; i < count; i++) {
		uint32_t offset = keys[i] - digit.base, cell = offset >> digit.shift;
		uint32_t lane = cells.sizes[cell]++;

		if (__builtin_expect(lane < NETWORK_LANES, 1))
			cells.lanes[cell][lane] = offset;
		else if (spill->count < MAX_SPILLED)
			spill->offsets[spill->count++] = offset;
		else
			return false;
	}
	return true;
}

/* Orders each lane with the one whose number differs by flip. The upper lane gets the greater. */
AVX512 INLINE void order_lanes(__m512i group[GROUP], short flip, __mmask32 upper)
{
	static const uint16_t lanes[] = { 0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10,
					  11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21,
					  22, 23, 24, 25, 26, 27, 28, 29, 30, 31 };
	__m512i partners = _mm512_loadu_si512(lanes) ^ _mm512_set1_epi16(flip);

#pragma GCC unroll 8
	for (int i = 0; i < GROUP; i++) {
		__m512i other = _mm512_permutexvar_epi16(partners, group[i]);

		group[i] = _mm512_mask_max_epu16(_mm512_min_epu16(group[i], other), upper, group[i],
						 other);
	}
}

/* Batcher's bitonic sort: runs of 2, 4, 8, 16 and 32. */
AVX512 INLINE void sort_lanes(__m512i group[GROUP])
{
	static const __mmask32 upper[] = { 0xaaaaaaaa, 0xcccccccc, 0xf0f0f0f0, 0xff00ff00,
					   0xffff0000 };

#pragma GCC unroll 5
	for (int run = 0; run < 5; run++) {
		order_lanes(group, (2 << run) - 1, upper[run]);
#pragma GCC unroll 4
		for (int step = run - 1; step >= 0; step--)
			order_lanes(group, 1 << step, upper[step]);
	}
}

AVX512 INLINE __mmask32 used_lanes(uint32_t size)
{
	return _bzhi_u32(~0U, MIN(size, NETWORK_LANES));
}

AVX512 INLINE void store_lanes(uint32_t *to, __mmask16 used, __m256i lanes, uint32_t high)
{
	_mm512_mask_storeu_epi32(
		to, used, _mm512_add_epi32(_mm512_cvtepu16_epi32(lanes), _mm512_set1_epi32(high)));
}

/* Inserts a full cell's spilled keys among its sorted ones. */
static void insert_spilled(uint32_t *keys, size_t cell, struct digit digit,
			   const struct spill *spill)
{
	size_t size = NETWORK_LANES;

	for (const uint32_t *at = spill->offsets; at < spill->offsets + spill->count; at++) {
		size_t place = size;

		if (*at >> digit.shift != cell)
			continue;
		for (size++; place && keys[place - 1] - (uint32_t)digit.base > *at; place--)
			keys[place] = keys[place - 1];
		keys[place] = digit.base + *at;
	}
}

AVX512 static bool sort_cells(const uint32_t *from, uint32_t *to, size_t count, struct span span,
			      struct cells cells)
{
	struct digit digit = network_digit(span, count);
	struct spill spill;

	if (digit.shift > 16 || digit_values(digit) < GROUP ||
	    !deal(from, count, digit, cells, &spill))
		return false;
	for (size_t first = 0; first < digit_values(digit); first += GROUP) {
		__m512i group[GROUP];

		for (int i = 0; i < GROUP; i++)
			group[i] = _mm512_mask_loadu_epi16(_mm512_set1_epi16(-1),
							   used_lanes(cells.sizes[first + i]),
							   cells.lanes[first + i]);
		sort_lanes(group);
#pragma GCC unroll 8
		for (int i = 0; i < GROUP; i++) {
			uint32_t size = cells.sizes[first + i];
			uint32_t high = digit.base + ((first + i) << digit.shift & ~0xffff);

			store_lanes(to, used_lanes(size), _mm512_castsi512_si256(group[i]), high);
			store_lanes(to + 16, used_lanes(size) >> 16,
				    _mm512_extracti64x4_epi64(group[i], 1), high);
			if (__builtin_expect(size > NETWORK_LANES, 0))
				insert_spilled(to, first + i, digit, &spill);
			to += size;
		}
	}
	return true;
}

#endif

network_fn *network_choose(void)
{
#ifdef __x86_64__
	if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("bmi2"))
		return sort_cells;
#endif
	return NULL;
}
