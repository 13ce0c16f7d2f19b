// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* Histograms of all ranks' keys, and the sort that needs nothing else. */
#include <sys/param.h>

#include "sort.h"

/* A count is 32 bits on the wire, and a key that repeats often is under 2 in a block. */
#define KEYS_PER_COUNT 16
/* So few counts cost less than the round trips of an exchange. */
#define FEW_COUNTS 1024

int histogram_sum(struct sort *sort, size_t cells)
{
	const uint32_t *narrow = (uint32_t *)sort->totals;
	int err;

	if (sort->total > UINT32_MAX) {
		for (size_t i = 0; i < cells; i++)
			sort->totals[i] = sort->counts[i];
		return xg_allreduce(sort->job, sort->totals, sort->totals, cells, XG_INT64);
	}
	/* No sum can carry, so two counts share each of the switches' words. */
	if (cells % 2)
		sort->counts[cells] = 0;
	err = xg_allreduce(sort->job, sort->counts, sort->totals, (cells + 1) / 2, XG_INT64);
	for (size_t i = cells; i--;)
		sort->totals[i] = narrow[i];
	return err;
}

bool histogram_suffices(const struct sort *sort)
{
	return keys_suffice(&sort->sorter) &&
	       sort->extent < MAX(sort->total / sort->ranks / KEYS_PER_COUNT, FEW_COUNTS);
}

void histogram_reserve(struct sort *sort)
{
	sort->counts = arena_take(&sort->arena, sort->extent + 2, sizeof(*sort->counts));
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
	int err;

	sort->passes->count(sort->records.keys, sort->opts.count,
			    top_digit(sort->span, sort->span.bits), sort->counts);
	err = histogram_sum(sort, sort->extent + 1);
	if (!err)
		write_keys(sort);
	return err;
}
