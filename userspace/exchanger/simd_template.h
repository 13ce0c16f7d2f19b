/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The sort in registers, for a file that defines `word`, LANES, FOR_WORDS, PASSES, TABLE. */
#include "simd.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>
#include <sys/param.h>

#define AVX512 __attribute__((target("avx512f,avx512dq,bmi2,popcnt")))
#define FULLY_UNROLLED _Pragma("GCC unroll 16")

#define REGS 16 /* registers that the network sorts as one */
#define REG_BITS __builtin_ctz(REGS)
#define LANE_BITS __builtin_ctz(LANES)
#define LEAF_KEYS ((size_t)REGS * LANES)
/* Splits aim at leaves of this size, so that random variation seldom overfills one. */
#define LEAF_AIM (LEAF_KEYS * 7 / 8)
#define STRIDE ((size_t)8 * LANES)	/* keys that a split reads from one end at a time */
#define AHEAD ((ptrdiff_t)(6 * STRIDE)) /* the prefetch distance, in keys */

#define SAMPLE_KEYS 32
#define SAMPLED_KEYS (8 * LEAF_KEYS) /* fewer keys are not worth sampling */
/* Sampled pivots can be bad at every level. Past this depth we halve the range, which must end. */
#define SAMPLED_DEPTH 48

_Static_assert(LEAF_KEYS <= SHORT_RUN, "a round of a merge looks just past its share of a run");

typedef word reg __attribute__((vector_size(64), aligned(sizeof(word))));

#define FOR_REGS(name, ...) ((reg)FOR_WORDS(name, )(__VA_ARGS__))

AVX512 INLINE reg reg_min(reg a, reg b)
{
	return FOR_REGS(min_epu, (__m512i)a, (__m512i)b);
}

AVX512 INLINE reg reg_max(reg a, reg b)
{
	return FOR_REGS(max_epu, (__m512i)a, (__m512i)b);
}

/* The minimum of each pair, but the maximum in the lanes of the mask. */
AVX512 INLINE reg pick(reg a, reg b, unsigned int mask)
{
	return FOR_REGS(mask_max_epu, (__m512i)reg_min(a, b), mask, (__m512i)a, (__m512i)b);
}

AVX512 INLINE reg broadcast(word key)
{
	return (reg){} + key;
}

AVX512 INLINE reg lane_numbers(void)
{
	static const word numbers[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };

	return *(const reg *)numbers;
}

AVX512 INLINE reg flip_lanes(reg keys, word bits)
{
	return FOR_REGS(permutexvar_epi, (__m512i)(lane_numbers() ^ bits), (__m512i)keys);
}

AVX512 INLINE unsigned int lanes_up_to(reg keys, word pivot)
{
	return FOR_WORDS(cmple_epu, _mask)((__m512i)keys, (__m512i)broadcast(pivot));
}

/* Which lanes hold keys, in the register that starts at key `first` of `count`. */
AVX512 INLINE unsigned int lanes_used(size_t count, size_t first)
{
	return (1U << MIN(count - MIN(count, first), LANES)) - 1;
}

AVX512 INLINE reg load(const word *from, unsigned int mask, word padding)
{
	return FOR_REGS(mask_loadu_epi, (__m512i)broadcast(padding), mask, from);
}

AVX512 INLINE void store(word *to, unsigned int mask, reg keys)
{
	FOR_WORDS(mask_storeu_epi, )(to, mask, (__m512i)keys);
}

AVX512 INLINE void compare_exchange(reg *low, reg *high)
{
	reg min = reg_min(*low, *high);

	*high = reg_max(*low, *high);
	*low = min;
}

/* Compares and exchanges each register with the one whose index differs in these bits. */
AVX512 INLINE void order_regs(reg regs[REGS], int bits)
{
	FULLY_UNROLLED
	for (int i = 0; i < REGS; i++)
		if (i < (i ^ bits))
			compare_exchange(&regs[i], &regs[i ^ bits]);
}

/* The first steps of a merge of sorted runs that are 2^level columns wide. */
AVX512 INLINE void order_columns(reg regs[REGS], int level)
{
	static const unsigned int upper[] = { 0xaaaa, 0xcccc, 0xf0f0, 0xff00 };

	FULLY_UNROLLED
	for (int i = 0; i < REGS / 2; i++) {
		reg mirror = flip_lanes(regs[REGS - 1 - i], (2 << level) - 1);

		regs[REGS - 1 - i] =
			flip_lanes(pick(regs[i], mirror, ~upper[level]), (2 << level) - 1);
		regs[i] = pick(regs[i], mirror, upper[level]);
	}
	FULLY_UNROLLED
	for (int bit = level - 1; bit >= 0; bit--) {
		FULLY_UNROLLED
		for (int i = 0; i < REGS; i++)
			regs[i] = pick(regs[i], flip_lanes(regs[i], 1 << bit), upper[bit]);
	}
}

/* Interleaves the first half of the keys with the second, some number of times. */
AVX512 INLINE void interleave(reg regs[REGS], int times)
{
	const reg places = lane_numbers() / 2 + lane_numbers() % 2 * LANES;
	reg old[REGS];

	FULLY_UNROLLED
	while (times--) {
		memcpy(old, regs, sizeof(old));
		FULLY_UNROLLED
		for (int i = 0; i < REGS; i++)
			regs[i] = FOR_REGS(permutex2var_epi, (__m512i)old[i / 2],
					   (__m512i)(places + i % 2 * LANES / 2),
					   (__m512i)old[i / 2 + REGS / 2]);
	}
}

/*
 * Batcher's bitonic network, from sorted runs of 2^first_level keys. It numbers the keys down the
 * columns, so that most steps need no shuffle.
 */
AVX512 INLINE void sort_columns(reg regs[REGS], int first_level)
{
	FULLY_UNROLLED
	for (int level = 0; level < REG_BITS + LANE_BITS; level++) {
		if (level < first_level)
			continue;
		if (level < REG_BITS)
			order_regs(regs, (2 << level) - 1);
		else
			order_columns(regs, level - REG_BITS);
		FULLY_UNROLLED
		for (int bit = MIN(level, REG_BITS) - 1; bit >= 0; bit--)
			order_regs(regs, 1 << bit);
	}
}

/* Writes the first `count` keys. The registers hold offsets from base, in column order. */
AVX512 INLINE void write_columns(reg regs[REGS], word *to, size_t count, word base)
{
	interleave(regs, REG_BITS);
	FULLY_UNROLLED
	for (size_t i = 0; i < REGS; i++)
		store(to + i * LANES, lanes_used(count, i * LANES), regs[i] + base);
}

AVX512 static void sort_leaf(word *keys, size_t count, word base)
{
	reg regs[REGS];

	FULLY_UNROLLED
	for (size_t i = 0; i < REGS; i++)
		regs[i] = load(keys + i * LANES, lanes_used(count, i * LANES), base - 1) - base;
	sort_columns(regs, 0);
	write_columns(regs, keys, count, base);
}

/* Free room that a split fills from both ends. Keys up to base + pivot go to the low end. */
struct gap {
	word *low;
	word *high;
	word base;
	word pivot;
};

AVX512 INLINE reg compress(reg keys, unsigned int mask)
{
	return FOR_REGS(mask_compress_epi, (__m512i)keys, mask, (__m512i)keys);
}

/* Splits the used lanes. The low end must have room for a whole register. */
AVX512 INLINE void split_reg(struct gap *gap, reg keys, unsigned int used)
{
	unsigned int low = lanes_up_to(keys - gap->base, gap->pivot) & used;
	size_t lows = __builtin_popcountl(low), highs = __builtin_popcount(used) - lows;

	*(reg *)gap->low = compress(keys, low);
	gap->low += lows;
	gap->high -= highs;
	store(gap->high, _bzhi_u32(~0U, highs), compress(keys, ~low));
}

struct stride {
	reg regs[STRIDE / LANES];
};

AVX512 INLINE struct stride read_stride(const word *from, size_t count, ptrdiff_t ahead)
{
	struct stride stride;

	FULLY_UNROLLED
	for (size_t at = 0; at < STRIDE; at += LANES) {
		stride.regs[at / LANES] = load(from + at, lanes_used(count, at), 0);
		if (ahead)
			__builtin_prefetch(from + ahead + at);
	}
	return stride;
}

AVX512 INLINE void split_stride(struct gap *gap, struct stride stride, size_t count)
{
	FULLY_UNROLLED
	for (size_t at = 0; at < STRIDE; at += LANES)
		split_reg(gap, stride.regs[at / LANES], lanes_used(count, at));
}

/*
 * Partitions the keys in place, and returns where the two parts meet. Keeping one stride from each
 * end in registers makes room to write. The next stride is read from the end with less room, and
 * before the previous one is written, so that no load waits for a store.
 */
AVX512 INLINE word *split(struct gap gap)
{
	const word *first = gap.low + STRIDE, *end = gap.high - STRIDE;
	struct stride last = read_stride(gap.low, STRIDE, 0), pending = read_stride(end, STRIDE, 0);

	while ((size_t)(end - first) >= STRIDE) {
		bool low_end = first - gap.low <= gap.high - end;
		struct stride next = read_stride(low_end ? first : end - STRIDE, STRIDE,
						 low_end ? AHEAD : -AHEAD);

		first += low_end ? STRIDE : 0;
		end -= low_end ? 0 : STRIDE;
		split_stride(&gap, pending, STRIDE);
		pending = next;
	}
	split_stride(&gap, read_stride(first, end - first, 0), end - first);
	split_stride(&gap, pending, STRIDE);
	split_stride(&gap, last, STRIDE);
	return gap.low;
}

/* The keys from base to base + extent. */
struct range {
	word base;
	word extent;
};

AVX512 static struct range tighten(const word *keys, size_t count, word base)
{
	struct extremes offsets = PASSES.extremes(keys, count, base);

	return (struct range){ base + offsets.min, offsets.max - offsets.min };
}

/* A pivot near the middle. If keys are uniform, each side gets a whole number of leaves. */
INLINE word even_pivot(size_t count, word extent)
{
	size_t leaves = (count + LEAF_AIM - (LEAF_KEYS - LEAF_AIM)) / LEAF_AIM;

	return leaves % 2 && leaves < 32 ? extent / leaves * (leaves / 2) : extent / 2;
}

/* The same pivot, unless a sample shows that the keys are skewed; then the sample's median. */
AVX512 static word sampled_pivot(const word *keys, size_t count, struct range range)
{
	word sample[SAMPLE_KEYS], pivot = even_pivot(count, range.extent);
	size_t lows = 0;

	for (size_t i = 0; i < SAMPLE_KEYS; i++) {
		sample[i] = keys[count / SAMPLE_KEYS * i] - range.base;
		lows += sample[i] <= pivot;
	}
	if (lows > SAMPLE_KEYS / 4 && lows < SAMPLE_KEYS * 3 / 4)
		return pivot;
	sort_leaf(sample, SAMPLE_KEYS, 0);
	return MIN(sample[SAMPLE_KEYS / 2], range.extent - 1);
}

AVX512 static void sort_range(word *keys, size_t count, struct range range, int depth)
{
	while (range.extent && count > LEAF_KEYS) {
		word pivot = depth++ < SAMPLED_DEPTH && count >= SAMPLED_KEYS
				     ? sampled_pivot(keys, count, range)
				     : even_pivot(count, range.extent);
		size_t lows = split((struct gap){ keys, keys + count, range.base, pivot }) - keys;
		size_t highs = count - lows;
		struct range low = { range.base, pivot };
		struct range high = { range.base + pivot + 1, range.extent - pivot - 1 };

		sort_range(keys, lows, highs < count / 16 ? tighten(keys, lows, low.base) : low,
			   depth);
		keys += lows;
		range = lows < count / 16 ? tighten(keys, highs, high.base) : high;
		count = highs;
	}
	if (range.extent && count > 1)
		sort_leaf(keys, count, range.base);
}

static void sort(void *keys, size_t count, struct span span)
{
	word extent = span.bits ? (word)-1 >> (8 * sizeof(word) - span.bits) : 0;

	sort_range(keys, count, (struct range){ span.base, extent }, 0);
}

/* How many runs have keys left, or 0 if one has to be refilled first. */
INLINE size_t count_ready(const struct run *runs, size_t count)
{
	size_t ready = 0;

	for (const struct run *run = runs; run < runs + count; run++) {
		if (run->continues && run->count <= SHORT_RUN)
			return 0;
		ready += run->count != 0;
	}
	return ready;
}

/* Loads a run's first keys as offsets, consumes those up to the pivot, and returns how many. */
AVX512 INLINE size_t take_keys(struct run *run, size_t share, word base, word pivot, reg *regs)
{
	const word *from = run->keys;
	size_t taken = 0;

	for (size_t at = 0; at < share; at += LANES, regs++) {
		*regs = load(from + at, lanes_used(run->count, at), base - 1) - base;
		taken += __builtin_popcount(lanes_up_to(*regs, pivot));
	}
	taken = MIN(taken, run->count);
	run->keys = from + taken;
	run->count -= taken;
	return taken;
}

/* Each round sorts the first keys of every run, and outputs those that no later key can precede. */
AVX512 static size_t merge(struct run *runs, size_t count, uint64_t base, void *array)
{
	word *to = array;
	size_t ready;

	while ((ready = count_ready(runs, count))) {
		size_t share = REGS / ready * LANES, taken = 0;
		reg heads[REGS], regs[REGS], *head = heads;
		word pivot = -1;

		for (const struct run *run = runs; run < runs + count; run++)
			if (run->count > share)
				pivot = MIN(pivot, ((const word *)run->keys)[share] - (word)base);
		for (struct run *run = runs; run < runs + count; run++) {
			if (!run->count)
				continue;
			taken += take_keys(run, share, base, pivot, head);
			head += share / LANES;
		}
		while (head < heads + REGS)
			*head++ = broadcast(-1);
		FULLY_UNROLLED
		for (size_t i = 0; i < REGS; i++) {
			regs[i] = heads[i];
			__builtin_prefetch(to + 2 * LEAF_KEYS + i * LANES, 1);
		}
		interleave(regs, LANE_BITS);
		sort_columns(regs, MAX(__builtin_ctz(share), LANE_BITS));
		write_columns(regs, to, taken, base);
		to += taken;
	}
	return to - (word *)array;
}

const struct simd_sort TABLE = { .sort = sort, .merge = merge };

#endif
