/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* The passes, for a file that defines `word`, FRACTION_BITS, TIES and the table's name, PASSES. */
#include <string.h>
#include <sys/param.h>

#include "passes.h"

#ifdef __x86_64__
#include <emmintrin.h>
#endif

/* Specialises a loop for the usual sizes of a value, which then moves in one instruction. */
#define FOR_VALUE_BYTES(bytes, loop, ...)      \
	((bytes) == 0	? loop(__VA_ARGS__, 0) \
	 : (bytes) == 4 ? loop(__VA_ARGS__, 4) \
	 : (bytes) == 8 ? loop(__VA_ARGS__, 8) \
			: loop(__VA_ARGS__, bytes))

#define BATCH 8

#define TOP_BIT (sizeof(word) * 8 - 1)
#define SIGN ((word)1 << TOP_BIT)
#define FRACTION (((word)1 << FRACTION_BITS) - 1)

/* Converted floats rise from -Inf at 0 through -0 and +0 to +Inf, and then come all the NaNs. */
#define PLUS_ZERO (SIGN - FRACTION)
#define MINUS_ZERO (PLUS_ZERO - 1)
#define FIRST_NAN ((word)0 - 2 * FRACTION)

UP_TO_AVX2 static bool from_floats(void *array, size_t count)
{
	word *keys = array, tied = 0;

	for (size_t i = 0; i < count; i++) {
		keys[i] = (keys[i] ^ (-(keys[i] >> TOP_BIT) | SIGN)) - FRACTION;
		tied |= (keys[i] == MINUS_ZERO) | (keys[i] >= FIRST_NAN);
	}
	return tied;
}

UP_TO_AVX2 static void to_floats(void *array, size_t count)
{
	word *keys = array;

	for (size_t i = 0; i < count; i++) {
		word key = keys[i] + FRACTION;

		keys[i] = key ^ (((key >> TOP_BIT) - 1) | SIGN);
	}
}

INLINE word offset_of(word key, word base)
{
	if (TIES)
		key = MIN(key, FIRST_NAN) - (key == PLUS_ZERO);
	return key - base;
}

INLINE word digit_of(word key, struct digit digit)
{
	return offset_of(key, digit.base) >> digit.shift;
}

static uint64_t canonical(uint64_t key)
{
	return offset_of(key, 0);
}

static uint64_t offset(const void *key, uint64_t base)
{
	return offset_of(*(const word *)key, base);
}

UP_TO_AVX2 static struct extremes find_extremes(const void *array, size_t count, uint64_t base)
{
	const word *keys = array;
	word min = -1, max = 0;

	for (size_t i = 0; i < count; i++) {
		word key = offset_of(keys[i], base);

		min = MIN(min, key);
		max = MAX(max, key);
	}
	return (struct extremes){ min, max };
}

UP_TO_AVX2 static void count_digits(const void *array, size_t count, struct digit digit,
				    uint32_t *counts)
{
	const word *keys = array;

	UNROLLED
	for (size_t i = 0; i < count; i++)
		counts[digit_of(keys[i], digit)]++;
}

static void tally(const void *array, size_t count, uint32_t *counts)
{
	const word *keys = array;

	UNROLLED
	for (size_t i = 0; i < count; i++)
		counts[keys[i] % TALLY_CELLS]++;
}

INLINE void move(struct records to, size_t place, struct records from, size_t i, size_t value_bytes)
{
	((word *)to.keys)[place] = ((word *)from.keys)[i];
	if (value_bytes)
		memcpy(to.values + place * value_bytes, from.values + i * value_bytes, value_bytes);
}

/*
 * Neighbours often share a digit. The CPU then guesses wrongly which stores a load depends on,
 * which costs half as much if the places are taken a batch at a time.
 */
INLINE void scatter_loop(struct records from, struct records to, size_t count, struct digit digit,
			 uint32_t *next, size_t value_bytes)
{
	const word *keys = (word *)from.keys;
	size_t at = 0;

	for (; at + BATCH <= count; at += BATCH) {
		size_t places[BATCH];

		FULLY_UNROLLED
		for (size_t i = 0; i < BATCH; i++)
			places[i] = digit_of(keys[at + i], digit);
		FULLY_UNROLLED
		for (size_t i = 0; i < BATCH; i++)
			places[i] = next[places[i]]++;
		FULLY_UNROLLED
		for (size_t i = 0; i < BATCH; i++)
			move(to, places[i], from, at + i, value_bytes);
	}
	for (; at < count; at++)
		move(to, next[digit_of(keys[at], digit)]++, from, at, value_bytes);
}

UP_TO_AVX2 static void scatter(struct records from, struct records to, size_t count,
			       struct digit digit, uint32_t *next, size_t value_bytes)
{
	FOR_VALUE_BYTES(value_bytes, scatter_loop, from, to, count, digit, next);
}

/* Writes whole cache lines past the cache, which saves reading them first. */
INLINE void stream(char *to, const char *from, size_t bytes)
{
#ifdef __x86_64__
	if (!(((uintptr_t)to | bytes) % 64)) {
		for (size_t at = 0; at < bytes; at += sizeof(__m128i))
			_mm_stream_si128((__m128i *)(to + at), *(const __m128i *)(from + at));
		return;
	}
#endif
	memcpy(to, from, bytes);
}

static void finish_streams(void)
{
#ifdef __x86_64__
	_mm_sfence();
#endif
}

/* Each bucket collects records in a line, which is written out once it is full. */
INLINE void scatter_buffered_loop(struct records from, struct records to, size_t count,
				  struct digit digit, const uint32_t *starts, char *memory,
				  size_t value_bytes)
{
	/* A power of two of records. Values, if there are any, get half of the memory. */
	const size_t widest = value_bytes <= 4 ? sizeof(word) : value_bytes <= 8 ? 8 : 32;
	const size_t line = LINE_BYTES / (value_bytes ? 2 : 1) / widest;
	struct records lines = { memory, memory + LINES_BYTES / 2 };
	/* Each bucket's next place among the lines, and the place in `to` where its line goes. */
	uint32_t slots[MAX_BUCKETS], places[MAX_BUCKETS];

	for (size_t bucket = 0; bucket < digit_values(digit); bucket++) {
		slots[bucket] = bucket * line + starts[bucket] % line;
		places[bucket] = starts[bucket] - starts[bucket] % line;
	}
	UNROLLED
	for (size_t i = 0; i < count; i++) {
		size_t bucket = digit_of(((word *)from.keys)[i], digit), slot = slots[bucket]++;
		size_t place;

		move(lines, slot, from, i, value_bytes);
		if (__builtin_expect(++slot % line, 1))
			continue;
		slots[bucket] = slot -= line;
		place = places[bucket];
		places[bucket] += line;
		if (place < starts[bucket]) {
			/* The line's start is another bucket's, or another thread's. */
			for (size_t j = starts[bucket] - place; j < line; j++)
				move(to, place + j, lines, slot + j, value_bytes);
			continue;
		}
		stream(to.keys + place * sizeof(word), lines.keys + slot * sizeof(word),
		       line * sizeof(word));
		if (value_bytes)
			stream(to.values + place * value_bytes, lines.values + slot * value_bytes,
			       line * value_bytes);
	}
	finish_streams();
	for (size_t bucket = 0; bucket < digit_values(digit); bucket++)
		for (size_t j = starts[bucket] - MIN(starts[bucket], places[bucket]);
		     j < slots[bucket] % line; j++)
			move(to, places[bucket] + j, lines, bucket * line + j, value_bytes);
}

UP_TO_AVX2 static void scatter_buffered(struct records from, struct records to, size_t count,
					struct digit digit, const uint32_t *starts,
					size_t value_bytes, char *lines)
{
	FOR_VALUE_BYTES(value_bytes, scatter_buffered_loop, from, to, count, digit, starts, lines);
}

/* Insertion sort of a window's tags, by the whole keys that they stand for. */
static void order_tags(uint32_t *tags, size_t count, const word *keys, word base)
{
	for (size_t i = 1; i < count; i++) {
		uint32_t tag = tags[i];
		word key = offset_of(keys[tag % WINDOW], base);
		size_t place = i;

		for (; place && offset_of(keys[tags[place - 1] % WINDOW], base) > key; place--)
			tags[place] = tags[place - 1];
		tags[place] = tag;
	}
}

/*
 * Gives the stable order of up to a window of keys. Each gets a tag, with the top of its offset
 * above its place in the window, and the network sorts the tags.
 */
UP_TO_AVX2 static void rank_window(const word *keys, uint32_t count, struct span span,
				   uint32_t *restrict tags)
{
	unsigned int dropped = top_digit(span, 32 - WINDOW_BITS).shift;
	uint32_t alike = 0;

	for (uint32_t i = 0; i < WINDOW; i++)
		tags[i] = (uint32_t)(offset_of(keys[i], span.base) >> dropped) << WINDOW_BITS | i |
			  -(i >= count);
	network_sort(tags, tags, 0);
	if (!dropped)
		return;
	tags[WINDOW] = -1;
	for (uint32_t i = 0; i < WINDOW; i++)
		alike |= ((tags[i] ^ tags[i + 1]) < WINDOW) & (i + 1 < count);
	if (alike)
		order_tags(tags, count, keys, span.base);
}

INLINE void permute(struct records to, struct records from, size_t first, const uint32_t *tags,
		    size_t count, size_t value_bytes)
{
	UNROLLED
	for (size_t i = 0; i < count; i++)
		move(to, first + i, from, first + tags[i] % WINDOW, value_bytes);
}

INLINE size_t sort_cells_loop(struct records from, struct records to, size_t at, size_t count,
			      struct digit digit, const uint32_t *starts, size_t value_bytes)
{
	const word *keys = (word *)from.keys;

	for (size_t end; at < count; at = end) {
		bool is_last = count - at <= WINDOW;
		uint32_t tags[WINDOW + 1];
		word low, high;

		end = is_last ? count : starts[digit_of(keys[at + WINDOW], digit)];
		if (end == at)
			break;
		/* Plain keys are their own tags. Those past `end` come last, and are done again. */
		if (sizeof(word) == sizeof(*tags) && !TIES && !value_bytes && !is_last) {
			network_sort(keys + at, (word *)to.keys + at, digit.base);
			continue;
		}
		low = digit_of(keys[at], digit) << digit.shift;
		high = offset_of(keys[end - 1], digit.base) | (((word)1 << digit.shift) - 1);
		rank_window(keys + at, end - at, (struct span){ digit.base + low, high - low },
			    tags);
		/* A loop of constant length has no branch to mispredict. */
		if (is_last || value_bytes > 8)
			permute(to, from, at, tags, end - at, value_bytes);
		else
			permute(to, from, at, tags, WINDOW, value_bytes);
	}
	return at;
}

UP_TO_AVX2 static size_t sort_cells(struct records from, struct records to, size_t first,
				    size_t count, struct digit digit, const uint32_t *starts,
				    size_t value_bytes)
{
	return FOR_VALUE_BYTES(value_bytes, sort_cells_loop, from, to, first, count, digit, starts);
}

UP_TO_AVX2 static void fill(void *array, size_t count, uint64_t key)
{
	word *keys = array;

	for (size_t i = 0; i < count; i++)
		keys[i] = key;
}

UP_TO_AVX2 static void repeat(void *array, size_t count, uint64_t first, const uint32_t *counts)
{
	typedef word vector __attribute__((vector_size(32), aligned(sizeof(word))));
	const size_t step = 2 * sizeof(vector) / sizeof(word);
	word *keys = array, key = first;
	size_t at = 0;

	/* Whole steps overshoot, which the next key's copies mend. */
	for (; at < count && at + *counts + step <= count; at += *counts++, key++) {
		size_t i = 0;

		do {
			vector *to = (vector *)(keys + at + i);

			to[0] = to[1] = (vector){} + key;
		} while ((i += step) < *counts);
	}
	for (; at < count; counts++, key++)
		for (size_t end = MIN(at + *counts, count); at < end; at++)
			keys[at] = key;
}

/* The keys that share a byte are a plane's length apart, so that the loop vectorises. */
UP_TO_AVX2 static void pack(const void *array, size_t count, struct digit digit,
			    uint8_t *restrict plane)
{
	size_t bytes = plane_bytes(count, digit.bits);
	const word *keys = array, mask = digit_values(digit) - 1;

	memset(plane, 0, bytes);
	for (unsigned int bit = 0; count; bit += digit.bits) {
		size_t part = MIN(count, bytes);

		for (size_t i = 0; i < part; i++)
			plane[i] |= (digit_of(keys[i], digit) & mask) << bit;
		keys += part;
		count -= part;
	}
}

UP_TO_AVX2 static void expand(void *array, size_t count, struct digit digit,
			      const uint32_t *restrict digits)
{
	word *keys = array;

	for (size_t i = 0; i < count; i++)
		keys[i] = (word)digit.base + ((word)digits[i] << digit.shift);
}

UP_TO_AVX2 static void unpack(void *array, size_t count, struct digit digit,
			      const uint8_t *restrict plane)
{
	size_t bytes = plane_bytes(count, digit.bits);
	word *keys = array, mask = digit_values(digit) - 1;

	for (unsigned int bit = 0; count; bit += digit.bits) {
		size_t part = MIN(count, bytes);

		for (size_t i = 0; i < part; i++)
			keys[i] += ((word)plane[i] >> bit & mask) << digit.shift;
		keys += part;
		count -= part;
	}
}

const struct passes PASSES = {
	.key_bytes = sizeof(word),
	.ties = TIES,
	.from_floats = from_floats,
	.to_floats = to_floats,
	.canonical = canonical,
	.offset = offset,
	.extremes = find_extremes,
	.count = count_digits,
	.tally = tally,
	.scatter = scatter,
	.scatter_buffered = scatter_buffered,
	.sort_cells = sort_cells,
	.fill = fill,
	.repeat = repeat,
	.pack = pack,
	.expand = expand,
	.unpack = unpack,
};
