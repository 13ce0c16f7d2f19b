// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/*
 * The ranks agree on a list of buckets. They start with one, and divide any that is too large by a
 * counting pass and a sum of its histogram. Even keys need only one such round. The copies of a
 * single key are divided in order of rank, which keeps the sort stable.
 */
#include <assert.h>
#include <sys/param.h>

#include "sort.h"

/* A bucket across a border goes to both ranks, so it may be only this small a part of a share. */
#define SHARE_PER_BORDER 16
/* Sending this much twice costs less than another round. */
#define FEW_BYTES (4 << 10)
/* Enough buckets to make even waves, unless they would be too small to be worth their upkeep. */
#define BUCKETS_PER_SHARE 128
#define SMALLEST_AIM_BYTES (32 << 10)
#define NARROWEST_DIGIT 6 /* bits */
#define KEYS_PER_GATHER 256

size_t buckets_bound(const struct sort *sort, uint64_t records, unsigned int borders)
{
	/* Two neighbours would have been joined, unless they exceed the aim or hold a border. */
	return 2 * (records / sort->aim + borders + 1);
}

static void choose_sizes(struct sort *sort)
{
	size_t share = sort->total / sort->ranks, capacity = sort->sorters->capacity;

	sort->aim = MAX(share / BUCKETS_PER_SHARE, SMALLEST_AIM_BYTES / record_bytes(sort));
	sort->aim = MIN(MAX(sort->aim, 1), capacity * 3 / 4);
	sort->border_limit = MAX(share / SHARE_PER_BORDER, FEW_BYTES / record_bytes(sort));
	sort->border_limit = MIN(MAX(sort->border_limit, 1), capacity);
}

void buckets_reserve(struct sort *sort)
{
	struct arena *arena = &sort->arena;
	size_t buckets, cells;

	choose_sizes(sort);
	buckets = buckets_bound(sort, sort->total, sort->ranks);
	/* See choose_digit(). */
	cells = (buckets << NARROWEST_DIGIT) +
		8 * sort->total / MIN(sort->aim, sort->border_limit) + MAX_BUCKETS;
	sort->counts = arena_take(arena, cells, sizeof(*sort->counts));
	sort->totals = arena_take(arena, cells, sizeof(*sort->totals));
	sort->buckets = arena_take(arena, buckets, sizeof(*sort->buckets));
	sort->old_buckets = arena_take(arena, buckets, sizeof(*sort->buckets));
	sort->first_cells = arena_take(arena, buckets + 1, sizeof(*sort->first_cells));
	sort->copies = arena_take(arena, sort->ranks, KEYS_PER_GATHER * sizeof(*sort->copies));
	sort->spare.keys = arena_take(arena, sort->opts.count, sort->passes->key_bytes);
	sort->spare.values = arena_take(arena, sort->opts.count, sort->opts.value_bytes);
}

/* The first border after a position in the output. */
static uint64_t next_border(const struct sort *sort, uint64_t position)
{
	unsigned int low = 0, high = sort->ranks;

	while (low < high) {
		unsigned int middle = (low + high) / 2;

		if (sort->borders[middle] > position)
			high = middle;
		else
			low = middle + 1;
	}
	return sort->borders[low];
}

static bool crosses_border(const struct sort *sort, uint64_t position, uint64_t size)
{
	return next_border(sort, position) < position + size;
}

static bool is_too_large(const struct sort *sort, const struct bucket *bucket)
{
	return bucket->size > sort->sorters->capacity ||
	       (bucket->size > sort->border_limit &&
		crosses_border(sort, bucket->position, bucket->size));
}

/* Adds a bucket to the list, or to the list's last one. */
static void append(struct sort *sort, struct bucket bucket)
{
	struct bucket *last = sort->buckets + MAX(sort->bucket_count, 1) - 1;

	if (!bucket.size)
		return;
	if (!sort->bucket_count || last->size + bucket.size > sort->aim ||
	    crosses_border(sort, last->position, last->size + bucket.size)) {
		assert(sort->bucket_count < buckets_bound(sort, sort->total, sort->ranks));
		sort->buckets[sort->bucket_count++] = bucket;
		return;
	}
	last->span.extent = bucket.span.base + bucket.span.extent - last->span.base;
	last->size += bucket.size;
	last->count += bucket.count;
}

/* Empties the list, and returns how many buckets it had. They are now the old ones. */
static size_t start_new_list(struct sort *sort)
{
	struct bucket *old = sort->buckets;
	size_t count = sort->bucket_count;

	sort->buckets = sort->old_buckets;
	sort->old_buckets = old;
	sort->bucket_count = 0;
	return count;
}

/* If the keys are even, the parts then need no more dividing. */
static struct digit choose_digit(const struct sort *sort, const struct bucket *bucket)
{
	size_t most =
		sort->ranks > 1 ? MIN(sort->aim, MAX(sort->border_limit * 3 / 4, 1)) : sort->aim;
	uint64_t width = bucket->span.extent / MAX(howmany(bucket->size, most), 2) + 1;
	unsigned int bits = bit_width(bucket->span.extent) + 1 - bit_width(width);

	return top_digit(bucket->span, MIN(MAX(bits, NARROWEST_DIGIT), WIDEST_PARTITION));
}

static size_t cells_of(const struct sort *sort, size_t bucket)
{
	return sort->first_cells[bucket + 1] - sort->first_cells[bucket];
}

/* The records are in the spare array, so the caller's arrays serve as scratch space. */
static void divide(const struct sort *sort, size_t index, const struct sorter *sorters,
		   unsigned int threads)
{
	const struct bucket *bucket = &sort->buckets[index];
	uint32_t *counts = sort->counts + sort->first_cells[index];
	struct records records = spare_at(sort, bucket->first);
	struct digit digit = choose_digit(sort, bucket);
	struct extremes keys = sort->passes->extremes(records.keys, bucket->count, digit.base);

	if (bucket->count && (keys.min ^ keys.max) >> digit.shift) {
		records_copy(sorters, caller_at(sort, bucket->first), records, bucket->count);
		partition(sort, sorters, threads, bucket->first, bucket->count, digit, counts);
		return;
	}
	memset(counts, 0, digit_values(digit) * sizeof(*counts));
	counts[keys.max >> digit.shift] = bucket->count;
}

static bool needs_all_threads(const struct sort *sort, size_t index)
{
	return sort->buckets[index].count > sort->opts.count / sort->threads / 4;
}

static void divide_alone(void *context, size_t index, unsigned int thread)
{
	const struct sort *sort = context;

	if (cells_of(sort, index) && !needs_all_threads(sort, index))
		divide(sort, index, &sort->sorters[thread], 1);
}

/* Divides this rank's records in the buckets that are too large. Returns whether there are any. */
static bool count_parts(struct sort *sort)
{
	size_t cells = 0;

	for (size_t i = 0; i < sort->bucket_count; i++) {
		const struct bucket *bucket = &sort->buckets[i];

		if (bucket->span.extent && is_too_large(sort, bucket))
			cells += digit_values(choose_digit(sort, bucket));
		sort->first_cells[i + 1] = cells;
		if (cells_of(sort, i) && needs_all_threads(sort, i))
			divide(sort, i, sort->sorters, sort->threads);
	}
	if (cells)
		team_run(sort->threads, sort->bucket_count, divide_alone, sort);
	return cells;
}

static void append_parts(struct sort *sort, const struct bucket *whole, size_t cell)
{
	struct digit digit = choose_digit(sort, whole);
	struct bucket part = *whole;

	for (uint64_t value = 0; value <= whole->span.extent >> digit.shift; value++, cell++) {
		uint64_t offset = value << digit.shift;

		part.span.base = digit.base + offset;
		part.span.extent = MIN((1ULL << digit.shift) - 1, whole->span.extent - offset);
		part.size = sort->totals[cell];
		part.count = sort->counts[cell];
		append(sort, part);
		part.position += part.size;
		part.first += part.count;
	}
}

static int sum_parts(struct sort *sort)
{
	uint64_t largest = 0;
	size_t count;
	int err;

	for (size_t i = 0; i < sort->bucket_count; i++)
		largest = MAX(largest, sort->buckets[i].size);
	err = histogram_sum(sort, sort->first_cells[sort->bucket_count], largest);
	if (err)
		return err;
	count = start_new_list(sort);
	for (size_t i = 0; i < count; i++)
		if (cells_of(sort, i))
			append_parts(sort, &sort->old_buckets[i], sort->first_cells[i]);
		else
			append(sort, sort->old_buckets[i]);
	return 0;
}

/* Divides the copies of one key, of which lower ranks have `before`. */
static void append_copies(struct sort *sort, const struct bucket *whole, uint64_t before)
{
	struct bucket part = *whole;

	for (uint64_t done = 0; done < whole->size; done += part.size) {
		uint64_t end, own_end;

		part.position = whole->position + done;
		part.size = MIN(MIN(whole->size - done, sort->aim),
				next_border(sort, part.position) - part.position);
		end = done + part.size;
		own_end = whole->first + MIN(end - MIN(end, before), whole->count);
		part.count = own_end - part.first;
		append(sort, part);
		part.first = own_end;
	}
}

/* Whatever is still too large holds a single key. */
static int divide_copies(struct sort *sort)
{
	size_t count = start_new_list(sort);

	for (size_t first = 0, end = 0; first < count;) {
		size_t keys = 0, key = 0;
		int err = 0;

		for (; end < count && keys < KEYS_PER_GATHER; end++)
			if (is_too_large(sort, &sort->old_buckets[end]))
				sort->counts[keys++] = sort->old_buckets[end].count;
		if (keys)
			err = xg_allgather(sort->job, sort->counts, keys * sizeof(*sort->counts),
					   sort->copies);
		if (err)
			return err;
		for (; first < end; first++) {
			const struct bucket *bucket = &sort->old_buckets[first];
			uint64_t before = 0;

			if (!is_too_large(sort, bucket)) {
				append(sort, *bucket);
				continue;
			}
			for (unsigned int rank = 0; rank < sort->rank; rank++)
				before += sort->copies[rank * keys + key];
			append_copies(sort, bucket, before);
			key++;
		}
	}
	return 0;
}

int buckets_fill(struct sort *sort)
{
	struct bucket all = { .span = sort->span, .size = sort->total, .count = sort->opts.count };
	struct digit digit = choose_digit(sort, &all);
	int err;

	arena_prepare(sort->spare.keys, sort->opts.count * sort->passes->key_bytes);
	arena_prepare(sort->spare.values, sort->opts.count * sort->opts.value_bytes);
	append(sort, all);
	sort->first_cells[1] = digit_values(digit);
	partition(sort, sort->sorters, sort->threads, 0, all.count, digit, sort->counts);
	do
		err = sum_parts(sort);
	while (!err && count_parts(sort));
	return err ?: divide_copies(sort);
}
