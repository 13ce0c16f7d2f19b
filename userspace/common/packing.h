/* SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause */
/* Numbers of any width up to 32 bits, end to end, with the first in the lowest bits. */
#ifndef XG_PACKING_H
#define XG_PACKING_H

#include <stdint.h>
#include <string.h>

/* Packing writes up to this many bytes past the end, and unpacking reads them. */
#define PACKING_SLACK sizeof(uint64_t)

static inline uint32_t bits_for(uint32_t largest)
{
	return largest ? 32 - __builtin_clz(largest) : 0;
}

static inline size_t packed_bytes(size_t count, uint32_t bits)
{
	return (count * bits + 7) / 8;
}

/* Returns the end. */
static inline uint8_t *pack(uint8_t *to, const uint32_t *values, size_t count, uint32_t bits)
{
	uint64_t pending = 0;
	uint32_t filled = 0;

	for (size_t i = 0; bits && i < count; i++) {
		pending |= (uint64_t)values[i] << filled;
		filled += bits;
		memcpy(to, &pending, sizeof(pending));
		to += filled / 8;
		pending >>= filled / 8 * 8;
		filled %= 8;
	}
	return to + (filled != 0);
}

/* Returns the largest. */
static inline uint32_t unpack(uint32_t *values, const uint8_t *from, size_t count, uint32_t bits)
{
	uint64_t mask = (1ULL << bits) - 1, word;
	uint32_t largest = 0;

	for (size_t i = 0, bit = 0; i < count; i++, bit += bits) {
		memcpy(&word, from + bit / 8, sizeof(word));
		values[i] = word >> bit % 8 & mask;
		largest = values[i] > largest ? values[i] : largest;
	}
	return largest;
}

#endif
