// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include <errno.h>
#include <stdlib.h>

#include "gather.h"

#define NO_ID UINT32_MAX

static void choose(struct gather *gather, uint32_t id)
{
	gather->places[id] = ++gather->singles.count;
}

static bool is_remote(const struct gather *gather, uint32_t id)
{
	const struct job_config *config = gather->asked.table->config;

	return (uint32_t)gather->distinct.ids[id] % (uint32_t)config->size !=
	       (uint32_t)config->rank;
}

/* The one remote id that the bag still needs, if there is just one. */
static uint32_t last_needed(const struct gather *gather, size_t bag)
{
	uint32_t found = NO_ID;

	for (int64_t at = gather->asked.offsets[bag]; at < gather->asked.offsets[bag + 1]; at++) {
		uint32_t id = gather->distinct.index[at];

		if (id == found || gather->places[id] || !is_remote(gather, id))
			continue;
		if (found != NO_ID)
			return NO_ID;
		found = id;
	}
	return found;
}

/*
 * A row pays if its items would outweigh its vector. One that a bag needs alone is free, and may
 * spare other bags theirs: few vectors that touch every (bag, row) pair are a vertex cover, and
 * this is the greedy rule for leaves.
 */
static void choose_what_pays(struct gather *gather)
{
	const struct distinct *distinct = &gather->distinct;
	uint32_t heavy = items_per_vector(gather->asked.table);

	for (uint32_t id = 0; id < distinct->count; id++)
		if (distinct->uses[id] >= heavy && is_remote(gather, id))
			choose(gather, id);
	for (size_t bag = 0; bag < gather->asked.count; bag++) {
		uint32_t id = last_needed(gather, bag);

		if (id != NO_ID && distinct->uses[id] > 1)
			choose(gather, id);
	}
}

static int plan_singles(struct gather *gather)
{
	struct bags *singles = &gather->singles;
	struct bag_arrays arrays;

	singles->table = gather->asked.table;
	singles->mode = gather->asked.mode;
	singles->id_count = singles->count;
	singles->stride = singles->table->dim;
	singles->out = reallocarray(NULL, singles->count, singles->stride * sizeof(*singles->out));
	if (!singles->out || bags_allocate(singles, &arrays, false))
		return error_set(-ENOMEM, "out of memory for %zu rows", singles->count);
	for (size_t id = 0; id < gather->distinct.count; id++) {
		uint32_t place = gather->places[id];

		if (!place)
			continue;
		arrays.ids[place - 1] = gather->distinct.ids[id];
		arrays.offsets[place] = place;
	}
	return 0;
}

static int plan_rest(struct gather *gather)
{
	const struct bags *asked = &gather->asked;
	struct bag_arrays arrays;
	int64_t kept = 0, at = 0;

	gather->rest = *asked;
	gather->rest.storage = NULL;
	gather->rest.mode = XG_MODE_SUM;
	gather->rest.scaled_lanes =
		calloc(asked->count, asked->table->segments * sizeof(*asked->scaled_lanes));
	if (!gather->rest.scaled_lanes || bags_allocate(&gather->rest, &arrays, false))
		return error_set(-ENOMEM, "out of memory for %zu bags", asked->count);
	for (size_t bag = 0; bag < asked->count; bag++) {
		for (; at < asked->offsets[bag + 1]; at++) {
			arrays.ids[kept] = asked->ids[at];
			kept += !gather->places[gather->distinct.index[at]];
		}
		arrays.offsets[bag + 1] = kept;
	}
	gather->rest.id_count = kept;
	return 0;
}

int gather_plan(struct gather *gather, const struct bags *bags, enum gathering gathering)
{
	*gather = (struct gather){ .asked = *bags };
	if (gathering == GATHER_NONE)
		return 0;
	if (distinct_find(&gather->distinct, bags->ids, bags->id_count))
		return -ENOMEM;
	gather->places = calloc(gather->distinct.count + 1, sizeof(*gather->places));
	if (!gather->places)
		return error_set(-ENOMEM, "out of memory for %zu ids", bags->id_count);
	if (gathering == GATHER_WHAT_PAYS)
		choose_what_pays(gather);
	for (uint32_t id = 0; gathering >= GATHER_ALL && id < gather->distinct.count; id++)
		choose(gather, id);
	if (gathering == GATHER_ROWS_ONLY)
		return plan_singles(gather);
	return gather->singles.count ? plan_singles(gather) ?: plan_rest(gather) : 0;
}

XG_INLINE void pool_columns(uint32_t width, const struct gather *gather, size_t bag, uint32_t first)
{
	const struct bags *bags = &gather->asked;
	uint64_t scaled = *bag_scaled_lanes(&gather->rest, bag, first / SEGMENT_LANES);
	float *out = bags->out + bag * bags->stride + first;
	double divisor = bag_divisor(bags, bag), sums[SEGMENT_LANES];

	if (!scaled && divisor == 1 && bag_length(&gather->rest, bag) == bag_length(bags, bag))
		return;
	for (uint32_t j = 0; j < width; j++)
		sums[j] = out[j];
	for (; scaled; scaled &= scaled - 1)
		sums[__builtin_ctzll(scaled)] /= POOL_SCALE;
	for (int64_t at = bags->offsets[bag]; at < bags->offsets[bag + 1]; at++) {
		const float *row = gather_row(gather, at);
		double weight = bags->weights ? bags->weights[at] : 1;

		if (!row)
			continue;
		for (uint32_t j = 0; j < width; j++)
			sums[j] += weight * row[first + j];
	}
	for (uint32_t j = 0; j < width; j++)
		out[j] = (float)(divisor == 1 ? sums[j] : sums[j] / divisor);
}

VECTORISED static void pool_bag(const struct gather *gather, size_t bag)
{
	uint32_t dim = gather->asked.table->dim, first = 0;

	for (; dim - first >= SEGMENT_LANES; first += SEGMENT_LANES)
		pool_columns(SEGMENT_LANES, gather, bag, first);
	if (first < dim)
		pool_columns(dim - first, gather, bag, first);
}

void gather_pool(const struct gather *gather)
{
	const struct bags *bags = &gather->asked;
	DEFAULT_FLOAT_MODE;

	for (size_t bag = 0; bag < gather->rest.count; bag++) {
		const float *lone = bag_length(bags, bag) == 1 && !bags->weights
					    ? gather_row(gather, bags->offsets[bag])
					    : NULL;

		if (lone)
			memcpy(bags->out + bag * bags->stride, lone,
			       bags->table->dim * sizeof(*lone));
		else
			pool_bag(gather, bag);
	}
}

void gather_free(struct gather *gather)
{
	distinct_free(&gather->distinct);
	free(gather->places);
	free(gather->singles.out);
	free(gather->singles.storage);
	free(gather->rest.storage);
	free(gather->rest.scaled_lanes);
}
