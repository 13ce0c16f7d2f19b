// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * Which records go to which rank. The histogram of the buckets places most cuts between ranks
 * inside a bucket. Finer histograms then narrow each to one key, whose copies are dealt by rank.
 */
#include <sys/param.h>

#include "sort.h"

/* Buckets with a cut are sorted twice, so only one in this many should have one. */
#define BUCKETS_PER_RANK 32
/* Keys that pay for the header of a block. */
#define SHORTEST_RUN 128
/* Counts in a finer histogram, over all cuts. */
#define FINE_COUNTS 2048
#define COARSEST_FINE_DIGIT 4 /* bits */

static unsigned int bucket_bits(const struct sort *sort)
{
	unsigned int for_cache =
		sort->sorter.lanes ? 0 : local_partition_bits(&sort->sorter, sort->total);
	unsigned int for_cuts = bit_width(sort->ranks * BUCKETS_PER_RANK - 1);
	unsigned int most = bit_width(sort->total / sort->ranks / (2 * SHORTEST_RUN) | 1);

	return MIN(MAX(for_cache, for_cuts), MIN(most, WIDEST_PARTITION));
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
	sort->cuts = arena_take(arena, sort->ranks + 1, sizeof(*sort->cuts));
	sort->equals = arena_take(arena, (size_t)sort->ranks * sort->ranks, sizeof(*sort->equals));
}

/* Moves a cut into one of the digit's values, whose histogram starts at `cell`. */
static void narrow(const struct sort *sort, struct cut *cut, struct digit digit, size_t cell)
{
	uint64_t value = 0;

	for (; value < digit_values(digit) && cut->wanted >= sort->totals[cell]; value++, cell++) {
		cut->wanted -= sort->totals[cell];
		cut->first += sort->counts[cell];
	}
	cut->end = cut->first + (cut->wanted ? sort->counts[cell] : 0);
	cut->size = cut->wanted ? sort->totals[cell] : 0;
	cut->span = (struct span){ digit.base + (value << digit.shift), digit.shift };
}

static int cut_between_buckets(struct sort *sort)
{
	uint64_t position = 0;
	int err;

	for (size_t i = 0; i < digit_values(sort->digit); i++)
		sort->counts[i] = sort->starts[i + 1] - sort->starts[i];
	err = histogram_sum(sort, digit_values(sort->digit), sort->total);
	for (unsigned int rank = 0; !err && rank < sort->ranks; rank++) {
		position += sort->surveys[rank].count;
		sort->cuts[rank + 1].wanted = position;
		narrow(sort, &sort->cuts[rank + 1], sort->digit, 0);
	}
	return err;
}

/* Sorted, a bucket gives its finer histograms by binary search. The caller's arrays are free. */
static void sort_cut_buckets(struct sort *sort)
{
	size_t done = 0;

	for (const struct cut *cut = sort->cuts; cut < sort->cuts + sort->ranks; cut++) {
		if (cut->end <= done || !cut->span.bits)
			continue;
		local_sort(&sort->sorter, records_at(&sort->sorter, sort->spare, cut->first),
			   sort->records, cut->end - cut->first, cut->span);
		done = cut->end;
	}
}

/* The first of some sorted records whose digit is above a value. */
static size_t search(const struct sort *sort, size_t first, size_t end, struct digit digit,
		     uint64_t value)
{
	while (first < end) {
		size_t middle = first + (end - first) / 2;
		const char *key = records_at(&sort->sorter, sort->parted, middle).keys;

		if (sort->passes->offset(key, digit.base) >> digit.shift > value)
			end = middle;
		else
			first = middle + 1;
	}
	return first;
}

static bool is_open(const struct cut *cut)
{
	return cut->wanted && cut->span.bits;
}

/* Returns how many counts the open cuts have. */
static size_t count_finer(struct sort *sort)
{
	size_t cells = 0;

	for (const struct cut *cut = sort->cuts; cut < sort->cuts + sort->ranks; cut++) {
		struct digit digit = top_digit(cut->span, fine_bits(sort));
		size_t at = cut->first;

		for (size_t value = 0; is_open(cut) && value < digit_values(digit); value++) {
			sort->counts[cells] = search(sort, at, cut->end, digit, value) - at;
			at += sort->counts[cells++];
		}
	}
	return cells;
}

static uint64_t largest_open(const struct sort *sort)
{
	uint64_t largest = 0;

	for (const struct cut *cut = sort->cuts; cut < sort->cuts + sort->ranks; cut++)
		if (is_open(cut))
			largest = MAX(largest, cut->size);
	return largest;
}

static int cut_between_keys(struct sort *sort)
{
	size_t cells;

	while ((cells = count_finer(sort))) {
		int err = histogram_sum(sort, cells, largest_open(sort));
		size_t cell = 0;

		if (err)
			return err;
		for (struct cut *cut = sort->cuts; cut < sort->cuts + sort->ranks; cut++) {
			struct digit digit = top_digit(cut->span, fine_bits(sort));

			if (!is_open(cut))
				continue;
			narrow(sort, cut, digit, cell);
			cell += digit_values(digit);
		}
	}
	return 0;
}

/* The copies of a key on lower ranks come first, which keeps the sort stable. */
static int cut_between_copies(struct sort *sort)
{
	size_t cuts = 0, column = 0;
	int err;

	for (const struct cut *cut = sort->cuts; cut < sort->cuts + sort->ranks; cut++)
		if (cut->wanted)
			sort->counts[cuts++] = cut->end - cut->first;
	if (!cuts)
		return 0;
	err = xg_allgather(sort->job, sort->counts, cuts * sizeof(*sort->counts), sort->equals);
	for (struct cut *cut = sort->cuts; !err && cut < sort->cuts + sort->ranks; cut++) {
		uint64_t before = 0;

		if (!cut->wanted)
			continue;
		for (unsigned int rank = 0; rank < sort->rank; rank++)
			before += sort->equals[rank * cuts + column];
		if (before < cut->wanted)
			cut->first += MIN(cut->wanted - before, sort->counts[column]);
		column++;
	}
	return err;
}

static void fill_buckets(struct sort *sort)
{
	struct sorter *sorter = &sort->sorter;
	size_t count = sort->opts.count;

	sort->parted = sorter->lanes ? sort->records : sort->spare;
	if (!sorter->lanes) {
		local_partition(sorter, sort->records, sort->parted, count, sort->digit,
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
	err = cut_between_buckets(sort);
	if (err)
		return err;
	if (!sort->sorter.lanes)
		sort_cut_buckets(sort);
	return cut_between_keys(sort) ?: cut_between_copies(sort);
}
