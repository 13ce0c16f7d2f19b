// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
/* A counting pass over arrays larger than the cache. Each thread takes a part of the records. */
#include "sort.h"

struct pass {
	const struct sort *sort;
	const struct sorter *sorters; /* by part */
	unsigned int parts;
	size_t first;
	size_t count;
	struct digit digit;
};

static struct records part_records(const struct pass *pass, size_t part, size_t *count)
{
	size_t first = part_start(pass->count, part, pass->parts);

	*count = part_start(pass->count, part + 1, pass->parts) - first;
	return caller_at(pass->sort, pass->first + first);
}

static void count_part(void *context, size_t part, unsigned int thread __attribute__((unused)))
{
	const struct pass *pass = context;
	const struct sorter *sorter = &pass->sorters[part];
	size_t count;
	struct records from = part_records(pass, part, &count);

	local_count(sorter, from.keys, count, pass->digit, sorter->counts);
}

static void scatter_part(void *context, size_t part, unsigned int thread __attribute__((unused)))
{
	const struct pass *pass = context;
	const struct sorter *sorter = &pass->sorters[part];
	size_t count;
	struct records from = part_records(pass, part, &count);

	if (count <= sorter->capacity || sorter->value_bytes > WIDEST_BUFFERED_VALUE)
		sorter->passes->scatter(from, pass->sort->spare, count, pass->digit, sorter->counts,
					sorter->value_bytes);
	else
		sorter->passes->scatter_buffered(from, pass->sort->spare, count, pass->digit,
						 sorter->counts, sorter->value_bytes,
						 sorter->lines);
}

void partition(const struct sort *sort, const struct sorter *sorters, unsigned int threads,
	       size_t first, size_t count, struct digit digit, uint32_t *counts)
{
	struct pass pass = { sort, sorters, threads, first, count, digit };

	team_run(threads, threads, count_part, &pass);
	for (size_t value = 0; value < digit_values(digit); value++) {
		counts[value] = 0;
		for (unsigned int part = 0; part < threads; part++) {
			uint32_t records = sorters[part].counts[value];

			sorters[part].counts[value] = first + counts[value];
			counts[value] += records;
		}
		first += counts[value];
	}
	team_run(threads, threads, scatter_part, &pass);
}
