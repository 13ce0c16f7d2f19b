/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The sort in registers, for a file that defines `word`, LANES, FOR_WORDS, PASSES, TABLE. */
#include "lanes.h"

#ifdef __x86_64__
#include <immintrin.h>
#include <string.h>
#include <sys/param.h>

#define AVX512 __attribute__((target("avx512f,avx512dq,bmi2,popcnt")))
#define WHOLLY _Pragma("GCC unroll 16")

#define ROWS 16 /* registers that the network sorts as one */
#define ROW_BITS __builtin_ctz(ROWS)
#define LANE_BITS __builtin_ctz(LANES)
#define LEAF_KEYS ((size_t)ROWS * LANES)
/* What a split aims to leave for the network. Chance seldom adds more than there is room for. */
#define LEAF_AIM (LEAF_KEYS * 7 / 8)
#define STRIDE ((size_t)8 * LANES)	/* keys that a split reads from one end at a time */
#define AHEAD ((ptrdiff_t)(6 * STRIDE)) /* of the reading, keys are prefetched */

#define SAMPLE_KEYS 32
#define SAMPLED_KEYS (8 * LEAF_KEYS) /* the fewest that repay a sample */
/* Samples can mislead without end, but halving the range ends within the bits of a key. */
#define SAMPLED_DEPTH 48

_Static_assert(LEAF_KEYS <= SHORT_RUN, "a round of a merge looks just past its share of a run");

typedef word row __attribute__((vector_size(64), aligned(sizeof(word))));

#define FOR_ROWS(name, ...) ((row)FOR_WORDS(name, )(__VA_ARGS__))

AVX512 INLINE row lesser(row a, row b)
{
	return FOR_ROWS(min_epu, (__m512i)a, (__m512i)b);
}

AVX512 INLINE row greater(row a, row b)
{
	return FOR_ROWS(max_epu, (__m512i)a, (__m512i)b);
}

/* The lesser of each pair, but the greater in the lanes of a mask. */
AVX512 INLINE row pick(row a, row b, unsigned int mask)
{
	return FOR_ROWS(mask_max_epu, (__m512i)lesser(a, b), mask, (__m512i)a, (__m512i)b);
}

AVX512 INLINE row spread(word key)
{
	return (row){} + key;
}

AVX512 INLINE row lane_numbers(void)
{
	static const word numbers[] = { 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15 };

	return *(const row *)numbers;
}

AVX512 INLINE row flip_lanes(row keys, word bits)
{
	return FOR_ROWS(permutexvar_epi, (__m512i)(lane_numbers() ^ bits), (__m512i)keys);
}

AVX512 INLINE unsigned int lanes_up_to(row keys, word limit)
{
	return FOR_WORDS(cmple_epu, _mask)((__m512i)keys, (__m512i)spread(limit));
}

/* The lanes of the row at `first` that hold some of `count` keys. */
AVX512 INLINE unsigned int lanes_used(size_t count, size_t first)
{
	return (1U << MIN(count - MIN(count, first), LANES)) - 1;
}

AVX512 INLINE row load(const word *from, unsigned int mask, word padding)
{
	return FOR_ROWS(mask_loadu_epi, (__m512i)spread(padding), mask, from);
}

AVX512 INLINE void store(word *to, unsigned int mask, row keys)
{
	FOR_WORDS(mask_storeu_epi, )(to, mask, (__m512i)keys);
}

AVX512 INLINE void order(row *low, row *high)
{
	row least = lesser(*low, *high);

	*high = greater(*low, *high);
	*low = least;
}

/* Orders each row with the one whose number differs in some bits. */
AVX512 INLINE void order_rows(row rows[ROWS], int bits)
{
	WHOLLY
	for (int i = 0; i < ROWS; i++)
		if (i < (i ^ bits))
			order(&rows[i], &rows[i ^ bits]);
}

/* The first steps of a merge of sorted runs that are 2^level columns wide. */
AVX512 INLINE void order_columns(row rows[ROWS], int level)
{
	static const unsigned int upper[] = { 0xaaaa, 0xcccc, 0xf0f0, 0xff00 };

	WHOLLY
	for (int i = 0; i < ROWS / 2; i++) {
		row mirror = flip_lanes(rows[ROWS - 1 - i], (2 << level) - 1);

		rows[ROWS - 1 - i] =
			flip_lanes(pick(rows[i], mirror, ~upper[level]), (2 << level) - 1);
		rows[i] = pick(rows[i], mirror, upper[level]);
	}
	WHOLLY
	for (int bit = level - 1; bit >= 0; bit--) {
		WHOLLY
		for (int i = 0; i < ROWS; i++)
			rows[i] = pick(rows[i], flip_lanes(rows[i], 1 << bit), upper[bit]);
	}
}

/* Interleaves the first half of the keys with the second, some number of times. */
AVX512 INLINE void riffle(row rows[ROWS], int times)
{
	const row places = lane_numbers() / 2 + lane_numbers() % 2 * LANES;
	row old[ROWS];

	WHOLLY
	while (times--) {
		memcpy(old, rows, sizeof(old));
		WHOLLY
		for (int i = 0; i < ROWS; i++)
			rows[i] = FOR_ROWS(permutex2var_epi, (__m512i)old[i / 2],
					   (__m512i)(places + i % 2 * LANES / 2),
					   (__m512i)old[i / 2 + ROWS / 2]);
	}
}

/*
 * Batcher's bitonic network, from sorted runs of 2^first_level keys. It numbers the keys down the
 * columns, so that most steps need no shuffle.
 */
AVX512 INLINE void sort_columns(row rows[ROWS], int first_level)
{
	WHOLLY
	for (int level = 0; level < ROW_BITS + LANE_BITS; level++) {
		if (level < first_level)
			continue;
		if (level < ROW_BITS)
			order_rows(rows, (2 << level) - 1);
		else
			order_columns(rows, level - ROW_BITS);
		WHOLLY
		for (int bit = MIN(level, ROW_BITS) - 1; bit >= 0; bit--)
			order_rows(rows, 1 << bit);
	}
}

/* Writes the first keys, of columns of offsets from base. */
AVX512 INLINE void write_columns(row rows[ROWS], word *to, size_t count, word base)
{
	riffle(rows, ROW_BITS);
	WHOLLY
	for (size_t i = 0; i < ROWS; i++)
		store(to + i * LANES, lanes_used(count, i * LANES), rows[i] + base);
}

AVX512 static void sort_leaf(word *keys, size_t count, word base)
{
	row rows[ROWS];

	WHOLLY
	for (size_t i = 0; i < ROWS; i++)
		rows[i] = load(keys + i * LANES, lanes_used(count, i * LANES), base - 1) - base;
	sort_columns(rows, 0);
	write_columns(rows, keys, count, base);
}

/* Free room, which a split fills from both ends: keys up to base + limit go to the low one. */
struct gap {
	word *low;
	word *high;
	word base;
	word limit;
};

AVX512 INLINE row compress(row keys, unsigned int mask)
{
	return FOR_ROWS(mask_compress_epi, (__m512i)keys, mask, (__m512i)keys);
}

/* Takes the lanes that are used. Needs a whole row of room at the low end. */
AVX512 INLINE void split_row(struct gap *gap, row keys, unsigned int used)
{
	unsigned int low = lanes_up_to(keys - gap->base, gap->limit) & used;
	size_t lows = __builtin_popcountl(low), highs = __builtin_popcount(used) - lows;

	*(row *)gap->low = compress(keys, low);
	gap->low += lows;
	gap->high -= highs;
	store(gap->high, _bzhi_u32(~0U, highs), compress(keys, ~low));
}

struct stride {
	row rows[STRIDE / LANES];
};

AVX512 INLINE struct stride read_stride(const word *from, size_t count, ptrdiff_t ahead)
{
	struct stride stride;

	WHOLLY
	for (size_t at = 0; at < STRIDE; at += LANES) {
		stride.rows[at / LANES] = load(from + at, lanes_used(count, at), 0);
		if (ahead)
			__builtin_prefetch(from + ahead + at);
	}
	return stride;
}

AVX512 INLINE void split_stride(struct gap *gap, struct stride stride, size_t count)
{
	WHOLLY
	for (size_t at = 0; at < STRIDE; at += LANES)
		split_row(gap, stride.rows[at / LANES], lanes_used(count, at));
}

/*
 * Splits the keys that fill the gap, and returns where the two parts meet. Holding a stride from
 * each end makes room. The next is read from the end that has less, and before the last is split,
 * so that no load waits for a store.
 */
AVX512 INLINE word *split(struct gap gap)
{
	const word *first = gap.low + STRIDE, *end = gap.high - STRIDE;
	struct stride last = read_stride(gap.low, STRIDE, 0), held = read_stride(end, STRIDE, 0);

	while ((size_t)(end - first) >= STRIDE) {
		bool low_end = first - gap.low <= gap.high - end;
		struct stride next = read_stride(low_end ? first : end - STRIDE, STRIDE,
						 low_end ? AHEAD : -AHEAD);

		first += low_end ? STRIDE : 0;
		end -= low_end ? 0 : STRIDE;
		split_stride(&gap, held, STRIDE);
		held = next;
	}
	split_stride(&gap, read_stride(first, end - first, 0), end - first);
	split_stride(&gap, held, STRIDE);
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

	return (struct range){ base + offsets.least, offsets.most - offsets.least };
}

/* Near the middle, where even keys leave a whole number of leaves on each side. */
INLINE word even_limit(size_t count, word extent)
{
	size_t leaves = (count + LEAF_AIM - (LEAF_KEYS - LEAF_AIM)) / LEAF_AIM;

	return leaves % 2 && leaves < 32 ? extent / leaves * (leaves / 2) : extent / 2;
}

/* The same, unless a sample shows the keys to be uneven; then its median. */
AVX512 static word sampled_limit(const word *keys, size_t count, struct range range)
{
	word sample[SAMPLE_KEYS], limit = even_limit(count, range.extent);
	size_t lows = 0;

	for (size_t i = 0; i < SAMPLE_KEYS; i++) {
		sample[i] = keys[count / SAMPLE_KEYS * i] - range.base;
		lows += sample[i] <= limit;
	}
	if (lows > SAMPLE_KEYS / 4 && lows < SAMPLE_KEYS * 3 / 4)
		return limit;
	sort_leaf(sample, SAMPLE_KEYS, 0);
	return MIN(sample[SAMPLE_KEYS / 2], range.extent - 1);
}

AVX512 static void sort_range(word *keys, size_t count, struct range range, int depth)
{
	while (range.extent && count > LEAF_KEYS) {
		word limit = depth++ < SAMPLED_DEPTH && count >= SAMPLED_KEYS
				     ? sampled_limit(keys, count, range)
				     : even_limit(count, range.extent);
		size_t lows = split((struct gap){ keys, keys + count, range.base, limit }) - keys;
		size_t highs = count - lows;
		struct range low = { range.base, limit };
		struct range high = { range.base + limit + 1, range.extent - limit - 1 };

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

/* How many runs have keys left, or 0 if one has to be topped up first. */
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

/* Copies a run's first keys as offsets, and moves past those up to the limit. Returns how many. */
AVX512 INLINE size_t take_keys(struct run *run, size_t share, word base, word limit, row *rows)
{
	const word *from = run->keys;
	size_t taken = 0;

	for (size_t at = 0; at < share; at += LANES, rows++) {
		*rows = load(from + at, lanes_used(run->count, at), base - 1) - base;
		taken += __builtin_popcount(lanes_up_to(*rows, limit));
	}
	taken = MIN(taken, run->count);
	run->keys = from + taken;
	run->count -= taken;
	return taken;
}

/* Each round sorts the first rows of every run, and keeps the keys that no later one can precede.
 */
AVX512 static size_t merge(struct run *runs, size_t count, uint64_t base, void *array)
{
	word *to = array;
	size_t ready;

	while ((ready = count_ready(runs, count))) {
		size_t share = ROWS / ready * LANES, taken = 0;
		row heads[ROWS], rows[ROWS], *head = heads;
		word limit = -1;

		for (const struct run *run = runs; run < runs + count; run++)
			if (run->count > share)
				limit = MIN(limit, ((const word *)run->keys)[share] - (word)base);
		for (struct run *run = runs; run < runs + count; run++) {
			if (!run->count)
				continue;
			taken += take_keys(run, share, base, limit, head);
			head += share / LANES;
		}
		while (head < heads + ROWS)
			*head++ = spread(-1);
		WHOLLY
		for (size_t i = 0; i < ROWS; i++) {
			rows[i] = heads[i];
			__builtin_prefetch(to + 2 * LEAF_KEYS + i * LANES, 1);
		}
		riffle(rows, LANE_BITS);
		sort_columns(rows, MAX(__builtin_ctz(share), LANE_BITS));
		write_columns(rows, to, taken, base);
		to += taken;
	}
	return to - (word *)array;
}

const struct lanes TABLE = { .sort = sort, .merge = merge };

#endif
