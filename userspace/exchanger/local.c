// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "local.h"

#include <assert.h>
#include <sys/param.h>

/* A bucket then fits in a second-level cache. */
#define CACHED_BYTES (512 << 10)
/* Cells aim at up to 2^CELL_BITS records, so that several fill a window with little left over. */
#define CELL_BITS 4
/* Each level of a sort has its own counts, and uses up as many bits of the keys as number them. */
#define COUNTS (8 << WIDEST_CACHED_DIGIT)

_Static_assert(COUNTS >= CACHED_BYTES / sizeof(uint32_t) + OVERRUN, "a count for each record");

void sorter_init(struct sorter *sorter, const struct passes *passes, size_t value_bytes,
		 struct arena *arena)
{
	size_t capacity = CACHED_BYTES / (passes->key_bytes + value_bytes);

	*sorter = (struct sorter){ .passes = passes,
				   .value_bytes = value_bytes,
				   .capacity = capacity };
	sorter->cached.keys = arena_take(arena, capacity + WINDOW, passes->key_bytes);
	sorter->cached.values = arena_take(arena, capacity, value_bytes);
	sorter->gathered.keys = arena_take(arena, capacity, passes->key_bytes);
	sorter->gathered.values = arena_take(arena, capacity, value_bytes);
	sorter->counts = arena_take(arena, COUNTS, sizeof(uint32_t));
	sorter->lines = arena_take(arena, 1, LINES_BYTES);
}

void local_count(const struct sorter *sorter, const void *keys, size_t count, struct digit digit,
		 uint32_t *counts)
{
	memset(counts, 0, digit_values(digit) * sizeof(*counts));
	sorter->passes->count(keys, count, digit, counts);
}

/* An exclusive prefix sum of the counts, eight at a time. */
UP_TO_AVX2 static void accumulate(uint32_t *counts, size_t cells)
{
	const eight_counts zeros = {};
	eight_counts before = {};

	for (eight_counts *at = (eight_counts *)counts; (uint32_t *)at < counts + cells; at++) {
		eight_counts sums = *at;

		sums += __builtin_shufflevector(sums, zeros, 8, 0, 1, 2, 8, 4, 5, 6);
		sums += __builtin_shufflevector(sums, zeros, 8, 8, 0, 1, 8, 8, 4, 5);
		sums += __builtin_shufflevector(sums, zeros, 8, 8, 8, 8, 3, 3, 3, 3);
		*at = before + sums - *at;
		before += sums[7];
	}
}

void local_pass(const struct sorter *sorter, struct records from, struct records to, size_t count,
		struct digit digit, uint32_t *ends)
{
	local_count(sorter, from.keys, count, digit, ends);
	accumulate(ends, digit_values(digit));
	sorter->passes->scatter(from, to, count, digit, ends, sorter->value_bytes);
}

/* A counting pass groups the records into small cells, which the network then sorts. */
static void sort_level(const struct sorter *sorter, struct records from, struct records to,
		       size_t count, uint64_t base, uint32_t *starts, struct records cells)
{
	const struct passes *passes = sorter->passes;
	struct extremes offsets = passes->extremes(from.keys, count, base);
	struct span span = { base + offsets.min, offsets.max - offsets.min };
	struct digit digit = top_digit(span, MIN(bit_width(count) - 1, WIDEST_CACHED_DIGIT) ?: 1);
	size_t at = 0;

	if (!span.extent) {
		records_copy(sorter, to, from, count);
		return;
	}
	if (digit.shift)
		digit = top_digit(span, bit_width((count - 1) >> CELL_BITS | 1));
	assert(starts + digit_values(digit) + OVERRUN <= sorter->counts + COUNTS);
	if (!digit.shift && keys_suffice(sorter)) {
		local_count(sorter, from.keys, count, digit, starts);
		passes->repeat(to.keys, count, span.base, starts);
		return;
	}
	starts[0] = 0;
	local_pass(sorter, from, cells, count, digit, starts + 1);
	if (!digit.shift) {
		records_copy(sorter, to, cells, count);
		return;
	}
	while ((at = passes->sort_cells(cells, to, at, count, digit, starts, sorter->value_bytes)) <
	       count) {
		struct records cell = records_at(sorter, cells, at);
		struct records sorted = records_at(sorter, to, at);
		size_t end = starts[(passes->offset(cell.keys, digit.base) >> digit.shift) + 1];

		records_copy(sorter, sorted, cell, end - at);
		sort_level(sorter, sorted, sorted, end - at, span.base,
			   starts + digit_values(digit) + 1, cell);
		at = end;
	}
}

void local_sort(const struct sorter *sorter, struct records from, struct records to, size_t count,
		uint64_t base)
{
	assert(count <= sorter->capacity);
	if (count)
		sort_level(sorter, from, to, count, base, sorter->counts, sorter->cached);
}
