// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "gather.h"

int gather_init(struct gather *gather, const struct bags *bags)
{
	*gather = (struct gather){ .bags = *bags };
	return distinct_find(&gather->distinct, bags->ids, bags->id_count);
}

int gather_plan(struct gather *gather, struct bags *fetch)
{
	size_t count = gather->distinct.count, dim = gather->bags.table->dim;
	int64_t *offsets = reallocarray(NULL, count + 1, sizeof(*offsets));

	gather->rows = reallocarray(NULL, count + 1, dim * sizeof(*gather->rows));
	*fetch = (struct bags){
		.table = gather->bags.table,
		.mode = gather->bags.mode,
		.count = count,
		.id_count = count,
		.offsets = offsets,
		.ids = gather->distinct.ids,
		.out = gather->rows,
		.stride = dim,
		.storage = offsets,
	};
	if (!offsets || !gather->rows)
		return error_set(-ENOMEM, "out of memory for %zu rows", count);
	for (size_t i = 0; i <= count; i++)
		offsets[i] = (int64_t)i;
	return 0;
}

VECTORISED static void pool_segment(const struct gather *gather, size_t bag, uint32_t first,
				    uint32_t width)
{
	const struct bags *bags = &gather->bags;
	float *out = bags->out + bag * bags->stride + first;
	double sums[SEGMENT_LANES] = {};

	for (int64_t at = bags->offsets[bag]; at < bags->offsets[bag + 1]; at++) {
		const float *row = gather_row(gather, at) + first;
		double weight = bags->weights ? bags->weights[at] : 1;

		for (uint32_t j = 0; j < width; j++)
			sums[j] += weight * row[j];
	}
	for (uint32_t j = 0; j < width; j++)
		out[j] = (float)sums[j];
}

void gather_pool(const struct gather *gather)
{
	uint32_t dim = gather->bags.table->dim;

	for (size_t bag = 0; bag < gather->bags.count; bag++)
		for (uint32_t first = 0; first < dim; first += SEGMENT_LANES)
			pool_segment(gather, bag, first, earlier(dim - first, SEGMENT_LANES));
}

void gather_free(struct gather *gather)
{
	distinct_free(&gather->distinct);
	free(gather->rows);
}
