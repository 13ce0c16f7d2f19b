// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "local.h"

#include <assert.h>
#include <sys/param.h>

/* A bucket and its copy then fit in a second-level cache. */
#define CACHED_BYTES (512 << 10)
#define FEW_RECORDS 24
#define NARROWEST_PARTITION 6 /* bits */
#define LEVELS (64 / NARROWEST_PARTITION + 1)
/* With more bits than this, a pass in the cache writes to too many places at once. */
#define FAST_DIGIT 12
/* Sorting by this many bits more than it takes to number the keys leaves few of them unordered. */
#define EXTRA_BITS 6

void sorter_init(struct sorter *sorter, const struct passes *passes, const struct simd_sort *simd,
		 size_t value_bytes, struct arena *arena)
{
	size_t capacity = MAX(CACHED_BYTES / (passes->key_bytes + value_bytes), FEW_RECORDS);

	*sorter = (struct sorter){ .passes = passes,
				   .value_bytes = value_bytes,
				   .capacity = capacity };
	if (keys_suffice(sorter))
		sorter->simd = simd;
	sorter->cached.keys = arena_take(arena, capacity, passes->key_bytes);
	sorter->cached.values = arena_take(arena, capacity, value_bytes);
	sorter->counts = arena_take(arena, (1 << WIDEST_CACHED_DIGIT) + OVERRUN, sizeof(uint32_t));
	sorter->starts = arena_take(arena, LEVELS * (MAX_BUCKETS + 1), sizeof(uint32_t));
	sorter->lines = arena_take(arena, 1, LINES_BYTES);
}

/* The narrowest span that holds some keys, none of which is below base. */
static struct span local_span(const struct sorter *sorter, const void *keys, size_t count,
			      uint64_t base)
{
	struct extremes offsets = sorter->passes->extremes(keys, count, base);

	return (struct span){ base + offsets.min, bit_width(offsets.max - offsets.min) };
}

unsigned int local_partition_bits(const struct sorter *sorter, uint64_t count)
{
	return MIN(bit_width(count / (sorter->capacity * 3 / 4)), WIDEST_PARTITION);
}

static void count_digits(struct sorter *sorter, const void *keys, size_t count, struct digit digit)
{
	memset(sorter->counts, 0, digit_values(digit) * sizeof(*sorter->counts));
	sorter->passes->count(keys, count, digit, sorter->counts);
}

/* An exclusive prefix sum of the counts, eight at a time. */
VECTORISED static void accumulate(uint32_t *counts, size_t cells)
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

/* Leaves where each digit's records will start in sorter->counts. */
static void find_starts(struct sorter *sorter, const void *keys, size_t count, struct digit digit)
{
	count_digits(sorter, keys, count, digit);
	accumulate(sorter->counts, digit_values(digit));
}

void local_pass(struct sorter *sorter, struct records from, struct records to, size_t count,
		struct digit digit)
{
	find_starts(sorter, from.keys, count, digit);
	sorter->passes->scatter(from, to, count, digit, sorter->counts, sorter->value_bytes);
}

void local_partition(struct sorter *sorter, struct records from, struct records to, size_t count,
		     struct digit digit, uint32_t *starts)
{
	find_starts(sorter, from.keys, count, digit);
	memcpy(starts, sorter->counts, digit_values(digit) * sizeof(*starts));
	starts[digit_values(digit)] = count;
	sorter->passes->scatter_buffered(from, to, count, digit, sorter->counts,
					 sorter->value_bytes, starts, sorter->lines);
}

/* Sorts keys that are all equal, or that repeat so often that counting them is enough. */
static bool sort_repeats(struct sorter *sorter, struct records from, struct records to,
			 size_t count, struct span span)
{
	struct digit digit = top_digit(span, WIDEST_CACHED_DIGIT);

	if (!span.bits) {
		records_copy(sorter, to, from, count);
		return true;
	}
	if (!keys_suffice(sorter) || digit.shift || count < 32 * digit_values(digit))
		return false;
	count_digits(sorter, from.keys, count, digit);
	for (size_t i = 0; i < digit_values(digit); i++) {
		sorter->passes->fill(to.keys, sorter->counts[i], span.base + i);
		to = records_at(sorter, to, sorter->counts[i]);
	}
	return true;
}

static void sort_cached(struct sorter *sorter, struct records from, struct records to, size_t count,
			uint64_t base);

/* Finishes records that are in order from the digit's shift up. */
static void sort_remaining_bits(struct sorter *sorter, struct records records, size_t count,
				struct digit digit)
{
	const struct passes *passes = sorter->passes;
	size_t at = 0;

	assert(digit.shift < 64);
	while ((at += passes->find_pair(records_at(sorter, records, at).keys, count - at, digit)) <
	       count) {
		struct records run = records_at(sorter, records, at);
		uint64_t prefix = passes->offset(run.keys, digit.base) >> digit.shift;
		size_t length = 2;

		while (at + length < count &&
		       passes->offset(records_at(sorter, run, length).keys, digit.base) >>
				       digit.shift ==
			       prefix)
			length++;
		sort_cached(sorter, run, run, length, digit.base);
		at += length;
	}
}

/* Two passes, the lower digit first, over as many top bits as tell most of the keys apart. */
static void sort_by_two_digits(struct sorter *sorter, struct records from, struct records to,
			       size_t count, struct span span)
{
	struct digit low = top_digit(span, MIN(bit_width(count) + EXTRA_BITS, 2 * FAST_DIGIT));
	struct digit high = top_digit(span, low.bits / 2);

	low.bits -= high.bits;
	local_pass(sorter, from, sorter->cached, count, low);
	local_pass(sorter, sorter->cached, to, count, high);
	if (low.shift)
		sort_remaining_bits(sorter, to, count, low);
}

/* from and to may be the same. */
static void sort_cached(struct sorter *sorter, struct records from, struct records to, size_t count,
			uint64_t base)
{
	struct span span;

	if (count <= FEW_RECORDS) {
		sorter->passes->insert(from, sorter->cached, count, base, sorter->value_bytes);
		records_copy(sorter, to, sorter->cached, count);
		return;
	}
	span = local_span(sorter, from.keys, count, base);
	if (sort_repeats(sorter, from, to, count, span))
		return;
	if (span.bits <= MIN(bit_width(count), WIDEST_CACHED_DIGIT)) {
		local_pass(sorter, from, sorter->cached, count, top_digit(span, span.bits));
		records_copy(sorter, to, sorter->cached, count);
	} else {
		sort_by_two_digits(sorter, from, to, count, span);
	}
}

/* Each level of partitions moves the records between `from` and `other`. `to` is one of the two. */
static void sort_level(struct sorter *sorter, struct records from, struct records other,
		       struct records to, size_t count, uint64_t base, uint32_t *starts)
{
	struct digit digit;
	struct span span;

	if (count <= sorter->capacity) {
		sort_cached(sorter, from, to, count, base);
		return;
	}
	span = local_span(sorter, from.keys, count, base);
	if (sort_repeats(sorter, from, to, count, span))
		return;
	digit = top_digit(span, MAX(local_partition_bits(sorter, count), NARROWEST_PARTITION));
	assert(starts < sorter->starts + LEVELS * (MAX_BUCKETS + 1));
	local_partition(sorter, from, other, count, digit, starts);
	for (size_t i = 0; i < digit_values(digit); i++)
		sort_level(sorter, records_at(sorter, other, starts[i]),
			   records_at(sorter, from, starts[i]), records_at(sorter, to, starts[i]),
			   starts[i + 1] - starts[i], base, starts + MAX_BUCKETS + 1);
}

void local_sort(struct sorter *sorter, struct records records, struct records spare, size_t count,
		struct span span)
{
	if (sorter->simd)
		sorter->simd->sort(records.keys, count, span);
	else
		sort_level(sorter, records, spare, records, count, span.base, sorter->starts);
}
