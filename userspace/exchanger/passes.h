/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/*
 * The loops over all keys, in one table for each kind of key. The other code is the same for all.
 *
 * Keys are unsigned words. They are ordered by their offset from a base, modulo the word's size,
 * so signed keys need no conversion. Floats are converted once, by from_floats().
 */
#ifndef XG_SORT_PASSES_H
#define XG_SORT_PASSES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "common/vectorised.h"

#define INLINE static inline __attribute__((always_inline))
#define FULLY_UNROLLED _Pragma("GCC unroll 32")
#define UNROLLED _Pragma("GCC unroll 4")

typedef uint32_t eight_counts __attribute__((vector_size(32), aligned(4)));

#define WIDEST_PARTITION 11 /* bits */
#define MAX_BUCKETS (1 << WIDEST_PARTITION)
/* The size of a bucket's write-combining buffer, for keys and values together. */
#define LINE_BYTES 256
#define LINES_BYTES (MAX_BUCKETS * LINE_BYTES)
/* A wider value nearly fills a cache line by itself, so buffering would gain nothing. */
#define WIDEST_BUFFERED_VALUE 32
/* Entries that some passes may write past the end of a scratch array. */
#define OVERRUN 64
/* The records that the sorting network takes at once. */
#define WINDOW_BITS 6
#define WINDOW (1 << WINDOW_BITS)
#define TALLY_CELLS (1U << 16)

/* Parallel arrays. Where there are no values, they are 0 bytes wide. */
struct records {
	char *keys;
	char *values;
};

/* The keys from base to base + extent. */
struct span {
	uint64_t base;
	uint64_t extent;
};

/* A field of a key's offset from base. Counting passes take only the top one. */
struct digit {
	uint64_t base;
	unsigned int shift;
	unsigned int bits;
};

struct extremes {
	uint64_t min;
	uint64_t max;
};

struct passes {
	unsigned int key_bytes;
	/*
	 * Whether keys with different bits can be equal, as -0 and +0 are. Such keys must be moved
	 * whole, since they can't be rebuilt from counts.
	 */
	bool ties;

	/* Returns whether any is -0 or a NaN, which calls for the passes with ties. */
	bool (*from_floats)(void *keys, size_t count);
	void (*to_floats)(void *keys, size_t count);

	/* The smallest key that compares equal to this one. */
	uint64_t (*canonical)(uint64_t key);
	uint64_t (*offset)(const void *key, uint64_t base);
	struct extremes (*extremes)(const void *keys, size_t count, uint64_t base);

	/* Adds to the counts. */
	void (*count)(const void *keys, size_t count, struct digit digit, uint32_t *counts);
	/* The same, by the keys' low bits, into TALLY_CELLS counts. */
	void (*tally)(const void *keys, size_t count, uint32_t *counts);
	/* Moves each record to next[its digit]++. */
	void (*scatter)(struct records from, struct records to, size_t count, struct digit digit,
			uint32_t *next, size_t value_bytes);
	/* The same for large arrays, through write-combining buffers of LINES_BYTES. */
	void (*scatter_buffered)(struct records from, struct records to, size_t count,
				 struct digit digit, const uint32_t *starts, size_t value_bytes,
				 char *lines);
	/*
	 * Finishes records that are grouped into cells by a digit, from the cell that starts at
	 * `first`. Cell i lies between starts[i] and starts[i + 1]. Stops at the end, or at a cell
	 * that is larger than a window, and returns where. It reads up to a window past the end.
	 */
	size_t (*sort_cells)(struct records from, struct records to, size_t first, size_t count,
			     struct digit digit, const uint32_t *starts, size_t value_bytes);
	void (*fill)(void *keys, size_t count, uint64_t key);
	/* Writes `count` keys: counts[0] copies of the first, counts[1] of the next, and so on. */
	void (*repeat)(void *keys, size_t count, uint64_t first, const uint32_t *counts);

	/* A plane is a digit of 1, 2, 4 or 8 bits from each key, in plane_bytes(). */
	void (*pack)(const void *keys, size_t count, struct digit digit, uint8_t *plane);
	/* Sets keys to the base plus their digits. */
	void (*expand)(void *keys, size_t count, struct digit digit, const uint32_t *digits);
	/* Adds a plane to keys. */
	void (*unpack)(void *keys, size_t count, struct digit digit, const uint8_t *plane);
};

extern const struct passes passes_32, passes_32_ties, passes_64, passes_64_ties;

/* Orders WINDOW 32-bit words by their offsets from base. from and to may be the same. */
void network_sort(const void *from, void *to, uint32_t base);

static inline void widen(struct extremes *keys, struct extremes more)
{
	keys->min = more.min < keys->min ? more.min : keys->min;
	keys->max = more.max > keys->max ? more.max : keys->max;
}

static inline size_t plane_bytes(size_t count, unsigned int bits)
{
	return (count * bits + 7) / 8;
}

static inline unsigned int bit_width(uint64_t number)
{
	return number ? 64 - __builtin_clzll(number) : 0;
}

static inline size_t digit_values(struct digit digit)
{
	return (size_t)1 << digit.bits;
}

/* The top bits of a span, or all of a narrower one. Takes at least one bit of a 64-bit span. */
static inline struct digit top_digit(struct span span, unsigned int bits)
{
	unsigned int width = bit_width(span.extent);

	bits = bits < width ? bits : width;
	return (struct digit){ span.base, width - bits, bits };
}

#endif
