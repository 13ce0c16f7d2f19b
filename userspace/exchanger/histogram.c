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
	sort->summed |= !err;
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

struct extremes histogram_survey(const struct sort *sort, const char *keys, size_t count,
				 uint64_t base, uint32_t **tally)
{
	const struct passes *passes = sort->passes;
	uint64_t max_key = UINT64_MAX >> (64 - 8 * passes->key_bytes);
	struct extremes found = passes->extremes(keys, MIN(count, TALLY_STRIDE), base);

	if (!count)
		return found;
	/* The first keys already span the whole range, so reading the rest would tell nothing. */
	if (found.max - found.min > max_key / 2)
		return (struct extremes){ 0, max_key };
	if (is_worth_tallying(sort, found))
		*tally = calloc(TALLY_CELLS, sizeof(**tally));
	while (*tally && count && is_worth_tallying(sort, found)) {
		size_t part = MIN(count, TALLY_STRIDE);

		passes->tally(keys, part, *tally);
		widen(&found, passes->extremes(keys, part, base));
		keys += part * passes->key_bytes;
		count -= part;
	}
	widen(&found, passes->extremes(keys, count, base));
	return found;
}

void histogram_keep_tallies(struct sort *sort, struct survey *own, uint64_t base,
			    uint32_t **tallies)
{
	bool complete = is_worth_tallying(sort, own->keys);

	for (unsigned int part = 0; part < sort->threads; part++)
		complete &= tallies[part] != NULL;
	own->max_copies = complete ? 0 : own->count;
	for (uint64_t i = 0; complete && i <= own->keys.max - own->keys.min; i++) {
		size_t cell = (base + own->keys.min + i) % TALLY_CELLS;

		for (unsigned int part = 1; part < sort->threads; part++)
			tallies[0][cell] += tallies[part][cell];
		own->max_copies = MAX(own->max_copies, tallies[0][cell]);
	}
	sort->tally = complete ? tallies[0] : NULL;
	for (unsigned int part = complete; part < sort->threads; part++)
		free(tallies[part]);
}

bool histogram_suffices(const struct sort *sort)
{
	return keys_suffice(sort->sorters) &&
	       is_narrow(sort->span.extent, sort->total / sort->ranks);
}

void histogram_reserve(struct sort *sort)
{
	sort->counts = arena_take(&sort->arena, sort->span.extent + 1, sizeof(*sort->counts));
	sort->totals = arena_take(&sort->arena, sort->span.extent + 1, sizeof(*sort->totals));
}

/* Writes a thread's part of the keys that the totals describe. */
static void write_keys(void *context, size_t part, unsigned int thread __attribute__((unused)))
{
	const struct sort *sort = context;
	uint64_t own = sort->borders[sort->rank], at = 0;
	uint64_t first = own + part_start(sort->opts.count, part, sort->threads);
	uint64_t end = own + part_start(sort->opts.count, part + 1, sort->threads);

	for (size_t key = 0; at < end; at += sort->totals[key++]) {
		uint64_t from = MAX(at, first), to = MIN(at + sort->totals[key], end);

		if (from < to)
			sort->passes->fill(caller_at(sort, from - own).keys, to - from,
					   sort->span.base + key);
	}
}

int histogram_sort(struct sort *sort)
{
	size_t cells = sort->span.extent + 1;
	uint64_t max = 0;
	int err;

	arena_prepare(sort->counts, cells * sizeof(*sort->counts));
	arena_prepare(sort->totals, cells * sizeof(*sort->totals));
	if (sort->tally && cells <= TALLY_CELLS)
		for (size_t i = 0; i < cells; i++)
			sort->counts[i] = sort->tally[(sort->span.base + i) % TALLY_CELLS];
	else
		sort->passes->count(sort->records.keys, sort->opts.count, top_digit(sort->span, 64),
				    sort->counts);
	for (unsigned int rank = 0; rank < sort->ranks; rank++)
		max += sort->surveys[rank].max_copies;
	err = histogram_sum(sort, cells, max);
	if (!err)
		team_run(sort->threads, sort->threads, write_keys, sort);
	return err;
}
