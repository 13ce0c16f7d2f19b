// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Decides which records go to which rank. The histogram of the buckets usually places a splitter
 * inside a bucket. Finer histograms then narrow it to one key, and the copies of that key are
 * divided in order of rank.
 */
#include <sys/param.h>

#include "sort.h"

/* A bucket with a splitter is sorted twice, so only one in this many should have one. */
#define BUCKETS_PER_RANK 32
/* A block needs about this many keys to be worth its header. */
#define MIN_BLOCK_KEYS 128
/* The counts in a finer histogram, over all splitters. */
#define FINE_COUNTS 2048
#define COARSEST_FINE_DIGIT 4 /* bits */

static unsigned int bucket_bits(const struct sort *sort)
{
	unsigned int for_cache =
		sort->sorter.simd ? 0 : local_partition_bits(&sort->sorter, sort->total);
	unsigned int for_splitters = bit_width(sort->ranks * BUCKETS_PER_RANK - 1);
	unsigned int max = bit_width(sort->total / sort->ranks / (2 * MIN_BLOCK_KEYS) | 1);

	return MIN(MAX(for_cache, for_splitters), MIN(max, WIDEST_PARTITION));
}

static unsigned int fine_bits(const struct sort *sort)
{
	return MAX(bit_width(FINE_COUNTS / 2 / sort->ranks), COARSEST_FINE_DIGIT);
}

void split_reserve(struct sort *sort)
{
	size_t cells = MAX((size_t)sort->ranks << fine_bits(sort), MAX_BUCKETS);
	struct arena *arena = &sort->arena;

	sort->digit = top_digit(sort->span, bucket_bits(sort));
	sort->counts = arena_take(arena, cells, sizeof(*sort->counts));
	sort->totals = arena_take(arena, cells, sizeof(*sort->totals));
	sort->starts = arena_take(arena, MAX_BUCKETS + 1, sizeof(*sort->starts));
	sort->splitters = arena_take(arena, sort->ranks + 1, sizeof(*sort->splitters));
	sort->copies = arena_take(arena, (size_t)sort->ranks * sort->ranks, sizeof(*sort->copies));
}

/* Narrows a splitter to one value of the digit, whose histogram starts at `cell`. */
static void narrow(const struct sort *sort, struct splitter *splitter, struct digit digit,
		   size_t cell)
{
	uint64_t value = 0;

	for (; value < digit_values(digit) && splitter->wanted >= sort->totals[cell];
	     value++, cell++) {
		splitter->wanted -= sort->totals[cell];
		splitter->first += sort->counts[cell];
	}
	splitter->end = splitter->first + (splitter->wanted ? sort->counts[cell] : 0);
	splitter->size = splitter->wanted ? sort->totals[cell] : 0;
	splitter->span = (struct span){ digit.base + (value << digit.shift), digit.shift };
}

static int split_between_buckets(struct sort *sort)
{
	uint64_t position = 0;
	int err;

	for (size_t i = 0; i < digit_values(sort->digit); i++)
		sort->counts[i] = sort->starts[i + 1] - sort->starts[i];
	err = histogram_sum(sort, digit_values(sort->digit), sort->total);
	for (unsigned int rank = 0; !err && rank < sort->ranks; rank++) {
		position += sort->surveys[rank].count;
		sort->splitters[rank + 1].wanted = position;
		narrow(sort, &sort->splitters[rank + 1], sort->digit, 0);
	}
	return err;
}

/*
 * Once a bucket is sorted, binary search gives its finer histograms. The records are in the spare
 * array by now, so the caller's arrays serve as scratch space.
 */
static void sort_split_buckets(struct sort *sort)
{
	size_t done = 0;

	for (const struct splitter *splitter = sort->splitters;
	     splitter < sort->splitters + sort->ranks; splitter++) {
		if (splitter->end <= done || !splitter->span.bits)
			continue;
		local_sort(&sort->sorter, records_at(&sort->sorter, sort->spare, splitter->first),
			   sort->records, splitter->end - splitter->first, splitter->span);
		done = splitter->end;
	}
}

/* The first of some sorted records whose digit is above a value. */
static size_t search(const struct sort *sort, size_t first, size_t end, struct digit digit,
		     uint64_t value)
{
	while (first < end) {
		size_t middle = first + (end - first) / 2;
		const char *key = records_at(&sort->sorter, sort->bucketed, middle).keys;

		if (sort->passes->offset(key, digit.base) >> digit.shift > value)
			end = middle;
		else
			first = middle + 1;
	}
	return first;
}

static bool is_unresolved(const struct splitter *splitter)
{
	return splitter->wanted && splitter->span.bits;
}

/* Fills in the finer histograms of the unresolved splitters, and returns their total length. */
static size_t count_finer(struct sort *sort)
{
	size_t cells = 0;

	for (const struct splitter *splitter = sort->splitters;
	     splitter < sort->splitters + sort->ranks; splitter++) {
		struct digit digit = top_digit(splitter->span, fine_bits(sort));
		size_t at = splitter->first;

		for (size_t value = 0; is_unresolved(splitter) && value < digit_values(digit);
		     value++) {
			sort->counts[cells] = search(sort, at, splitter->end, digit, value) - at;
			at += sort->counts[cells++];
		}
	}
	return cells;
}

static uint64_t largest_unresolved(const struct sort *sort)
{
	uint64_t largest = 0;

	for (const struct splitter *splitter = sort->splitters;
	     splitter < sort->splitters + sort->ranks; splitter++)
		if (is_unresolved(splitter))
			largest = MAX(largest, splitter->size);
	return largest;
}

static int split_between_keys(struct sort *sort)
{
	size_t cells;

	while ((cells = count_finer(sort))) {
		int err = histogram_sum(sort, cells, largest_unresolved(sort));
		size_t cell = 0;

		if (err)
			return err;
		for (struct splitter *splitter = sort->splitters;
		     splitter < sort->splitters + sort->ranks; splitter++) {
			struct digit digit = top_digit(splitter->span, fine_bits(sort));

			if (!is_unresolved(splitter))
				continue;
			narrow(sort, splitter, digit, cell);
			cell += digit_values(digit);
		}
	}
	return 0;
}

/* The copies of a key on lower ranks come first, which keeps the sort stable. */
static int split_between_copies(struct sort *sort)
{
	size_t splitters = 0, column = 0;
	int err;

	for (const struct splitter *splitter = sort->splitters;
	     splitter < sort->splitters + sort->ranks; splitter++)
		if (splitter->wanted)
			sort->counts[splitters++] = splitter->end - splitter->first;
	if (!splitters)
		return 0;
	err = xg_allgather(sort->job, sort->counts, splitters * sizeof(*sort->counts),
			   sort->copies);
	for (struct splitter *splitter = sort->splitters;
	     !err && splitter < sort->splitters + sort->ranks; splitter++) {
		uint64_t before = 0;

		if (!splitter->wanted)
			continue;
		for (unsigned int rank = 0; rank < sort->rank; rank++)
			before += sort->copies[rank * splitters + column];
		if (before < splitter->wanted)
			splitter->first += MIN(splitter->wanted - before, sort->counts[column]);
		column++;
	}
	return err;
}

static void fill_buckets(struct sort *sort)
{
	struct sorter *sorter = &sort->sorter;
	size_t count = sort->opts.count;

	sort->bucketed = sorter->simd ? sort->records : sort->spare;
	if (!sorter->simd) {
		local_partition(sorter, sort->records, sort->bucketed, count, sort->digit,
				sort->starts);
		return;
	}
	local_sort(sorter, sort->records, sort->spare, count, sort->span);
	for (size_t i = 0; i < digit_values(sort->digit); i++)
		sort->starts[i + 1] = search(sort, sort->starts[i], count, sort->digit, i);
}

int split_records(struct sort *sort)
{
	int err;

	fill_buckets(sort);
	err = split_between_buckets(sort);
	if (err)
		return err;
	if (!sort->sorter.simd)
		sort_split_buckets(sort);
	return split_between_keys(sort) ?: split_between_copies(sort);
}
