// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * A sorting network for a window of 64 words, in eight registers of eight lanes. It is Batcher's
 * bitonic network with the words numbered down the columns, so that most steps need no shuffle.
 */
#include "passes.h"

#define SHUFFLE __builtin_shufflevector

/* C has no minimum of vectors. GCC makes two instructions of this loop, unless it unrolls it. */
INLINE void order(eight_counts *low, eight_counts *high)
{
	uint32_t *min = (uint32_t *)low, *max = (uint32_t *)high;
	eight_counts a = *low, b = *high;

	_Pragma("GCC unroll 1") for (int i = 0; i < 8; i++)
	{
		min[i] = a[i] < b[i] ? a[i] : b[i];
		max[i] = a[i] < b[i] ? b[i] : a[i];
	}
}

/* Exchanges each lane with the one whose number differs in these bits. */
#define FLIP(words, bits)                                                                 \
	SHUFFLE(words, words, 0 ^ (bits), 1 ^ (bits), 2 ^ (bits), 3 ^ (bits), 4 ^ (bits), \
		5 ^ (bits), 6 ^ (bits), 7 ^ (bits))

/* Takes the lanes whose numbers have this bit from b, and the others from a. */
#define SIDE(lane, bit) ((lane) + ((lane) & (bit) ? 8 : 0))
#define BLEND(a, b, bit)                                                                    \
	SHUFFLE(a, b, SIDE(0, bit), SIDE(1, bit), SIDE(2, bit), SIDE(3, bit), SIDE(4, bit), \
		SIDE(5, bit), SIDE(6, bit), SIDE(7, bit))

/* The first step in merging runs of `width` columns: each word meets its mirror image. */
#define ORDER_MIRRORED(regs, width)                                                        \
	FULLY_UNROLLED                                                                     \
	for (int i = 0; i < 4; i++) {                                                      \
		eight_counts low = (regs)[i], high = FLIP((regs)[7 - i], 2 * (width) - 1); \
                                                                                           \
		order(&low, &high);                                                        \
		(regs)[i] = BLEND(low, high, width);                                       \
		high = BLEND(high, low, width);                                            \
		(regs)[7 - i] = FLIP(high, 2 * (width) - 1);                               \
	}

#define ORDER_LANES(regs, bit)                                       \
	FULLY_UNROLLED                                               \
	for (int i = 0; i < 8; i++) {                                \
		eight_counts low = (regs)[i], high = FLIP(low, bit); \
                                                                     \
		order(&low, &high);                                  \
		(regs)[i] = BLEND(low, high, bit);                   \
	}

/* Eight words take 19 comparisons at the least. */
INLINE void sort_columns(eight_counts regs[8])
{
	static const uint8_t pairs[19][2] = { { 0, 2 }, { 1, 3 }, { 4, 6 }, { 5, 7 }, { 0, 4 },
					      { 1, 5 }, { 2, 6 }, { 3, 7 }, { 0, 1 }, { 2, 3 },
					      { 4, 5 }, { 6, 7 }, { 2, 4 }, { 3, 5 }, { 1, 4 },
					      { 3, 6 }, { 1, 2 }, { 3, 4 }, { 5, 6 } };

	FULLY_UNROLLED
	for (int i = 0; i < 19; i++)
		order(&regs[pairs[i][0]], &regs[pairs[i][1]]);
}

/* The last steps of a merge. */
INLINE void merge_columns(eight_counts regs[8])
{
	FULLY_UNROLLED
	for (int bit = 4; bit; bit /= 2) {
		FULLY_UNROLLED
		for (int i = 0; i < 8; i++)
			if (!(i & bit))
				order(&regs[i], &regs[i + bit]);
	}
}

INLINE void transpose(eight_counts regs[8])
{
	eight_counts twos[8], fours[8];

	FULLY_UNROLLED
	for (int i = 0; i < 8; i += 2) {
		twos[i] = SHUFFLE(regs[i], regs[i + 1], 0, 8, 1, 9, 4, 12, 5, 13);
		twos[i + 1] = SHUFFLE(regs[i], regs[i + 1], 2, 10, 3, 11, 6, 14, 7, 15);
	}
	FULLY_UNROLLED
	for (int i = 0; i < 8; i += 2) {
		int from = (i & 4) + (i & 2) / 2;

		fours[i] = SHUFFLE(twos[from], twos[from + 2], 0, 1, 8, 9, 4, 5, 12, 13);
		fours[i + 1] = SHUFFLE(twos[from], twos[from + 2], 2, 3, 10, 11, 6, 7, 14, 15);
	}
	FULLY_UNROLLED
	for (int i = 0; i < 4; i++) {
		regs[i] = SHUFFLE(fours[i], fours[i + 4], 0, 1, 2, 3, 8, 9, 10, 11);
		regs[i + 4] = SHUFFLE(fours[i], fours[i + 4], 4, 5, 6, 7, 12, 13, 14, 15);
	}
}

UP_TO_AVX2 static void sort_window(const void *from, void *to, uint32_t base)
{
	eight_counts regs[8];

	FULLY_UNROLLED
	for (int i = 0; i < 8; i++)
		regs[i] = ((const eight_counts *)from)[i] - base;
	sort_columns(regs);
	ORDER_MIRRORED(regs, 1)
	merge_columns(regs);
	ORDER_MIRRORED(regs, 2)
	ORDER_LANES(regs, 1)
	merge_columns(regs);
	ORDER_MIRRORED(regs, 4)
	ORDER_LANES(regs, 2)
	ORDER_LANES(regs, 1)
	merge_columns(regs);
	transpose(regs);
	FULLY_UNROLLED
	for (int i = 0; i < 8; i++)
		((eight_counts *)to)[i] = regs[i] + base;
}

/* GCC would export a function that has clones. */
void network_sort(const void *from, void *to, uint32_t base)
{
	sort_window(from, to, base);
}
