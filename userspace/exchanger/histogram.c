// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Histograms of all ranks' keys, and the sort that needs nothing else. */
#include <assert.h>
#include <stdlib.h>
#include <sys/param.h>

#include "sort.h"

/* A count takes up to 32 bits on the wire, and an often repeated key under 2 in a block. */
#define KEYS_PER_COUNT 16
/* Sending this many counts costs less than the round trips of an exchange. */
#define FEW_COUNTS 1024

#define TALLY_BITS 16
#define TALLY_CELLS (1U << TALLY_BITS)
#define TALLY_STRIDE 4096 /* keys to a step, few enough to stay in the cache */

int histogram_sum(struct sort *sort, size_t cells, uint64_t max)
{
	/* No total exceeds max, so several counts can share a 64-bit word without carries. */
	unsigned int bits = bit_width(max | 1);
	size_t words = howmany(cells, 64 / bits);
	uint64_t *totals = sort->totals;
	int err;

	memset(totals, 0, words * sizeof(*totals));
	for (size_t first = 0, shift = 0; first < cells; first += words, shift += bits)
		for (size_t i = first; i < MIN(first + words, cells); i++) {
			assert(sort->counts[i] <= max);
			totals[i - first] |= (uint64_t)sort->counts[i] << shift;
		}
	err = xg_allreduce(sort->job, totals, totals, words, XG_INT64);
	for (size_t part = howmany(cells, words); part--;)
		for (size_t i = part * words; i < MIN((part + 1) * words, cells); i++)
			totals[i] = totals[i - part * words] >> part * bits & ~0ULL >> (64 - bits);
	return err;
}

static bool is_narrow(uint64_t extent, uint64_t share)
{
	return extent < MAX(share / KEYS_PER_COUNT, FEW_COUNTS);
}

static bool is_worth_tallying(const struct sort *sort, struct extremes keys)
{
	return !sort->opts.value_bytes && keys.max - keys.min < TALLY_CELLS &&
	       is_narrow(keys.max - keys.min, sort->opts.count);
}

static void widen(const struct sort *sort, struct extremes *keys, size_t first, size_t count,
		  uint64_t base)
{
	struct extremes more = sort->passes->extremes(
		sort->records.keys + first * sort->passes->key_bytes, count, base);

	*keys = (struct extremes){ MIN(keys->min, more.min), MAX(keys->max, more.max) };
}

/* Gives up the tally if the keys turn out to be too widely spread. */
static void tally_keys(struct sort *sort, struct survey *own, uint64_t base)
{
	uint32_t *tally = calloc(TALLY_CELLS, sizeof(*tally));
	size_t count = sort->opts.count, at = 0;

	while (tally && at < count && is_worth_tallying(sort, own->keys)) {
		size_t part = MIN(count - at, TALLY_STRIDE);

		sort->passes->count(sort->records.keys + at * sort->passes->key_bytes, part,
				    (struct digit){ .bits = TALLY_BITS }, tally);
		widen(sort, &own->keys, at, part, base);
		at += part;
	}
	widen(sort, &own->keys, at, count - at, base);
	if (!tally || !is_worth_tallying(sort, own->keys)) {
		free(tally);
		return;
	}
	sort->tally = tally;
	own->max_copies = 0;
	for (uint64_t i = 0; i <= own->keys.max - own->keys.min; i++)
		own->max_copies =
			MAX(own->max_copies, tally[(base + own->keys.min + i) % TALLY_CELLS]);
}

void histogram_survey(struct sort *sort, struct survey *own, uint64_t base)
{
	uint64_t max_key = UINT64_MAX >> (64 - 8 * sort->passes->key_bytes);
	size_t count = sort->opts.count;

	own->max_copies = count;
	own->keys = sort->passes->extremes(sort->records.keys, MIN(count, TALLY_STRIDE), base);
	/* The first keys already span the whole range, so reading the rest would tell nothing. */
	if (count && own->keys.max - own->keys.min > max_key / 2) {
		own->keys = (struct extremes){ 0, max_key };
		return;
	}
	if (count && is_worth_tallying(sort, own->keys))
		tally_keys(sort, own, base);
	else
		widen(sort, &own->keys, 0, count, base);
}

bool histogram_suffices(const struct sort *sort)
{
	return keys_suffice(&sort->sorter) && is_narrow(sort->extent, sort->total / sort->ranks);
}

void histogram_reserve(struct sort *sort)
{
	sort->counts = arena_take(&sort->arena, sort->extent + 1, sizeof(*sort->counts));
	sort->totals = arena_take(&sort->arena, sort->extent + 1, sizeof(*sort->totals));
}

/* Writes this rank's part of the keys that the totals describe. */
static void write_keys(const struct sort *sort)
{
	uint64_t first = 0, end, at = 0;

	for (unsigned int rank = 0; rank < sort->rank; rank++)
		first += sort->surveys[rank].count;
	end = first + sort->opts.count;
	for (size_t key = 0; at < end; at += sort->totals[key++]) {
		uint64_t from = MAX(at, first), to = MIN(at + sort->totals[key], end);

		if (from < to)
			sort->passes->fill(
				records_at(&sort->sorter, sort->records, from - first).keys,
				to - from, sort->span.base + key);
	}
}

int histogram_sort(struct sort *sort)
{
	uint64_t max = 0;
	int err;

	if (sort->tally && sort->extent < TALLY_CELLS)
		for (size_t i = 0; i <= sort->extent; i++)
			sort->counts[i] = sort->tally[(sort->span.base + i) % TALLY_CELLS];
	else
		sort->passes->count(sort->records.keys, sort->opts.count,
				    top_digit(sort->span, sort->span.bits), sort->counts);
	for (unsigned int rank = 0; rank < sort->ranks; rank++)
		max += sort->surveys[rank].max_copies;
	err = histogram_sum(sort, sort->extent + 1, max);
	if (!err)
		write_keys(sort);
	return err;
}
