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

#define TOP_BIT (sizeof(word) * 8 - 1)
#define SIGN ((word)1 << TOP_BIT)
#define FRACTION (((word)1 << FRACTION_BITS) - 1)

/* Converted floats rise from -Inf at 0 through -0 and +0 to +Inf, and then come all the NaNs. */
#define PLUS_ZERO (SIGN - FRACTION)
#define MINUS_ZERO (PLUS_ZERO - 1)
#define FIRST_NAN ((word)0 - 2 * FRACTION)

VECTORISED static bool from_floats(void *array, size_t count)
{
	word *keys = array, tied = 0;

	for (size_t i = 0; i < count; i++) {
		keys[i] = (keys[i] ^ (-(keys[i] >> TOP_BIT) | SIGN)) - FRACTION;
		tied |= (keys[i] == MINUS_ZERO) | (keys[i] >= FIRST_NAN);
	}
	return tied;
}

VECTORISED static void to_floats(void *array, size_t count)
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
	return offset_of(key, digit.base) >> digit.shift & (word)(digit_values(digit) - 1);
}

static uint64_t canonical(uint64_t key)
{
	return offset_of(key, 0);
}

static uint64_t offset(const void *key, uint64_t base)
{
	return offset_of(*(const word *)key, base);
}

VECTORISED static struct extremes find_extremes(const void *array, size_t count, uint64_t base)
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

INLINE word starts_pair(const word *keys, struct digit digit)
{
	return !((offset_of(keys[0], digit.base) ^ offset_of(keys[1], digit.base)) >> digit.shift);
}

VECTORISED static size_t find_pair(const void *array, size_t count, struct digit digit)
{
	const word *keys = array;
	size_t at = 0;

	for (; at + 32 < count; at += 32) {
		word pairs = 0;

		for (word i = 0; i < 32; i++)
			pairs |= starts_pair(keys + at + i, digit) << i;
		if (pairs)
			return at + __builtin_ctz(pairs);
	}
	for (; at + 1 < count; at++)
		if (starts_pair(keys + at, digit))
			return at;
	return count;
}

VECTORISED static void count_digits(const void *array, size_t count, struct digit digit,
				    uint32_t *counts)
{
	const word *keys = array;

	UNROLLED
	for (size_t i = 0; i < count; i++)
		counts[digit_of(keys[i], digit)]++;
}

INLINE void move(struct records to, size_t place, struct records from, size_t i, size_t value_bytes)
{
	((word *)to.keys)[place] = ((word *)from.keys)[i];
	if (value_bytes)
		memcpy(to.values + place * value_bytes, from.values + i * value_bytes, value_bytes);
}

INLINE void scatter_loop(struct records from, struct records to, size_t count, struct digit digit,
			 uint32_t *restrict next, size_t value_bytes)
{
	UNROLLED
	for (size_t i = 0; i < count; i++)
		move(to, next[digit_of(((word *)from.keys)[i], digit)]++, from, i, value_bytes);
}

VECTORISED static void scatter(struct records from, struct records to, size_t count,
			       struct digit digit, uint32_t *next, size_t value_bytes)
{
	FOR_VALUE_BYTES(value_bytes, scatter_loop, from, to, count, digit, next);
}

/* Writes whole cache lines past the cache, which saves reading them first. */
static __attribute__((noinline)) void stream(char *to, const char *from, size_t bytes)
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

/*
 * Each bucket collects records in a buffer, which is written out whole once it is full. A bucket's
 * first write may overwrite the ends of the buckets before it. That is harmless, because those
 * records are still in their own buffers, which are flushed last.
 */
INLINE void scatter_buffered_loop(struct records from, struct records to, size_t count,
				  struct digit digit, uint32_t *restrict next,
				  const uint32_t *starts, char *memory, size_t value_bytes)
{
	/* A power of two of records. Values, if there are any, get half of the memory. */
	const size_t widest = value_bytes <= 4 ? sizeof(word) : value_bytes <= 8 ? 8 : 32;
	const size_t line = LINE_BYTES / (value_bytes ? 2 : 1) / widest;
	struct records lines = { memory, memory + LINES_BYTES / 2 };

	UNROLLED
	for (size_t i = 0; i < count; i++) {
		size_t bucket = digit_of(((word *)from.keys)[i], digit), place = next[bucket]++;

		move(lines, bucket * line + (place & (line - 1)), from, i, value_bytes);
		if (__builtin_expect(++place & (line - 1), 1))
			continue;
		stream(to.keys + (place - line) * sizeof(word),
		       lines.keys + bucket * line * sizeof(word), line * sizeof(word));
		if (value_bytes)
			stream(to.values + (place - line) * value_bytes,
			       lines.values + bucket * line * value_bytes, line * value_bytes);
	}
	finish_streams();
	for (size_t bucket = 0; bucket < digit_values(digit); bucket++)
		for (size_t place = MAX(starts[bucket], next[bucket] & -line); place < next[bucket];
		     place++)
			move(to, place, lines, bucket * line + (place & (line - 1)), value_bytes);
}

VECTORISED static void scatter_buffered(struct records from, struct records to, size_t count,
					struct digit digit, uint32_t *next, size_t value_bytes,
					const uint32_t *starts, char *lines)
{
	/* A wider value nearly fills a cache line by itself, so buffering would gain nothing. */
	if (value_bytes > 32)
		scatter_loop(from, to, count, digit, next, value_bytes);
	else
		FOR_VALUE_BYTES(value_bytes, scatter_buffered_loop, from, to, count, digit, next,
				starts, lines);
}

INLINE void insert_loop(struct records from, struct records to, size_t count, word base,
			size_t value_bytes)
{
	for (size_t i = 0; i < count; i++) {
		word key = offset_of(((word *)from.keys)[i], base);
		size_t place = i;

		for (; place && offset_of(((word *)to.keys)[place - 1], base) > key; place--)
			move(to, place, to, place - 1, value_bytes);
		move(to, place, from, i, value_bytes);
	}
}

static void insert(struct records from, struct records to, size_t count, uint64_t base,
		   size_t value_bytes)
{
	FOR_VALUE_BYTES(value_bytes, insert_loop, from, to, count, base);
}

VECTORISED static void fill(void *array, size_t count, uint64_t key)
{
	word *keys = array;

	for (size_t i = 0; i < count; i++)
		keys[i] = key;
}

/* The keys that share a byte are a plane's length apart, so that the loop vectorises. */
VECTORISED static void pack(const void *array, size_t count, struct digit digit,
			    uint8_t *restrict plane)
{
	size_t bytes = plane_bytes(count, digit.bits);
	const word *keys = array;

	memset(plane, 0, bytes);
	for (unsigned int bit = 0; count; bit += digit.bits) {
		size_t part = MIN(count, bytes);

		for (size_t i = 0; i < part; i++)
			plane[i] |= digit_of(keys[i], digit) << bit;
		keys += part;
		count -= part;
	}
}

VECTORISED static void find_places(const void *array, size_t count, struct digit digit,
				   uint32_t *restrict places)
{
	const word *keys = array;

	for (uint32_t i = 0; i < (uint32_t)count; i++)
		places[i] = digit_of(keys[i], digit) + i;
}

VECTORISED static void expand(void *array, size_t count, struct digit digit,
			      const uint32_t *restrict digits)
{
	word *keys = array;

	for (size_t i = 0; i < count; i++)
		keys[i] = (word)digit.base + ((word)digits[i] << digit.shift);
}

VECTORISED static void unpack(void *array, size_t count, struct digit digit,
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
	.find_pair = find_pair,
	.count = count_digits,
	.scatter = scatter,
	.scatter_buffered = scatter_buffered,
	.insert = insert,
	.fill = fill,
	.pack = pack,
	.place = find_places,
	.expand = expand,
	.unpack = unpack,
};
