// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "router.h"

#include <assert.h>
#include <string.h>

#define PREFETCH_AHEAD 8
#define COUNTED_RANKS 4

struct distinct_row {
	uint32_t row;
	uint32_t uses;
	float *cells;	      /* if this rank has them */
	struct answer answer; /* or if it is fetched alone */
};

static unsigned int bits_for(uint64_t largest)
{
	return 64 - __builtin_clzll(largest | 1);
}

static void *scratch(size_t count, size_t size)
{
	return touch(reserve(count, size), count * size);
}

void router_create(struct router *router, const struct inputs *inputs, size_t table,
		   const struct scheme *scheme)
{
	size_t rows = inputs->tables[table].rows, ids = inputs->tables[table].most_ids;
	uint32_t *words = reserve(ids * scheme->groups, sizeof(*words));

	*router = (struct router){
		.scheme = *scheme,
		.reciprocal = (1ULL << 63) / scheme->groups + 1,
		.id_bits = bits_for((rows - 1) / scheme->groups) + 1,
		.dim = inputs->dim,
		.own_group = NO_GROUP,
		.cache = cache_create(scheme->cache_lines, rows),
		.lines = reserve(scheme->cache_lines, inputs->dim * sizeof(float)),
		.local_terms = scratch(ids, sizeof(*router->local_terms)),
		.local_ends = scratch(inputs->batch, sizeof(uint32_t)),
		.remote_terms = scratch(ids, sizeof(struct answer)),
		.remote_ends = scratch(inputs->batch, sizeof(uint32_t)),
		.fills = scratch(ids, sizeof(struct fill)),
		.distinct = scratch(ids, sizeof(struct distinct_row)),
		.slots = scratch(4 * ids + 4, sizeof(uint32_t)),
		.places = scratch(ids, sizeof(uint32_t)),
	};
	for (size_t group = 0; group < scheme->groups; group++)
		router->requests[group].words = words + group * ids;
}

void router_destroy(struct router *router)
{
	void *parts[] = { router->requests[0].words,
			  router->lines,
			  router->local_terms,
			  router->local_ends,
			  router->remote_terms,
			  router->remote_ends,
			  router->fills,
			  router->distinct,
			  router->slots,
			  router->places };

	for (size_t i = 0; i < sizeof(parts) / sizeof(*parts); i++)
		release(parts[i]);
	cache_destroy(&router->cache);
}

/* Returns a row's place in its group, with a product in place of a division. */
static inline uint32_t split_row(const struct router *router, uint32_t row, uint32_t *group)
{
	uint32_t place = (unsigned __int128)(2 * row) * router->reciprocal >> 64;

	*group = row - place * router->scheme.groups;
	assert(*group < router->scheme.groups);
	return place;
}

static size_t find_distinct_rows(struct router *router, const int32_t *ids, size_t count)
{
	unsigned int bits = bits_for(count) + 1;
	uint32_t *slots = router->slots, found = 0;

	memset(slots, 0, sizeof(*slots) << bits);
	for (size_t i = 0; i < count; i++) {
		uint32_t row = ids[i], slot = row * 0x9e3779b1 >> (32 - bits);

		while (slots[slot] && router->distinct[slots[slot] - 1].row != row)
			slot = (slot + 1) & ((1U << bits) - 1);
		if (!slots[slot]) {
			router->distinct[found] = (struct distinct_row){ .row = row };
			slots[slot] = ++found;
		}
		router->places[i] = slots[slot] - 1;
		router->distinct[slots[slot] - 1].uses++;
	}
	return found;
}

static inline void find_source(struct router *router, struct distinct_row *row)
{
	uint32_t group, place = split_row(router, row->row, &group), line = NO_LINE;
	struct request *request = &router->requests[group];

	row->answer.group = NO_GROUP;
	if (group == router->own_group) {
		row->cells = router->own_rows + place * router->dim;
		return;
	}
	if (router->cache.sets) {
		line = cache_find(&router->cache, row->row, row->uses);
		if (line != NO_LINE) {
			row->cells = router->lines + line * router->dim;
			return;
		}
		line = cache_admit(&router->cache, row->row, router->scheme.alone_from);
	}
	if (line == NO_LINE && row->uses < router->scheme.alone_from)
		return;
	request->words[request->word_count++] = place << 1 | ENDS_VECTOR;
	row->answer = (struct answer){ group, request->vectors++ };
	if (line != NO_LINE)
		router->fills[router->fill_count++] =
			(struct fill){ row->answer, router->lines + line * router->dim };
}

static void find_sources(struct router *router, const struct bags *bags)
{
	size_t count = find_distinct_rows(router, bags->ids, bags->offsets[bags->count]);

	for (size_t i = 0; i < count; i++) {
		if (router->cache.sets && i + PREFETCH_AHEAD < count)
			cache_prefetch(&router->cache, router->distinct[i + PREFETCH_AHEAD].row);
		find_source(router, &router->distinct[i]);
	}
}

/* Returns whether the row starts a new vector. It has no branch, which would be a coin toss. */
static inline bool ask_for_sum(struct request *request, uint32_t place, uint32_t bag)
{
	bool starts = request->last_bag != bag;

	request->words[request->word_count - !starts] &= ~ENDS_VECTOR;
	request->words[request->word_count++] = place << 1 | ENDS_VECTOR;
	request->last_bag = bag;
	request->vectors += starts;
	return starts;
}

void route(struct router *router, const struct bags *bags)
{
	const bool has_sources = router->scheme.alone_from;
	uint32_t local = 0, remote = 0;

	for (size_t group = 0; group < router->scheme.groups; group++)
		router->requests[group] =
			(struct request){ router->requests[group].words, 0, 0, UINT32_MAX };
	router->bag_count = bags->count;
	router->fill_count = 0;
	if (has_sources)
		find_sources(router, bags);
	for (uint32_t bag = 0; bag < bags->count; bag++) {
		for (int32_t i = bags->offsets[bag], end = bags->offsets[bag + 1]; i < end; i++) {
			const struct distinct_row *row = &router->distinct[router->places[i]];
			uint32_t group, place = split_row(router, bags->ids[i], &group);
			struct request *request = &router->requests[group];

			if (has_sources && row->cells) {
				router->local_terms[local++] = row->cells;
			} else if (has_sources && row->answer.group != NO_GROUP) {
				router->remote_terms[remote++] = row->answer;
			} else if (group == router->own_group) {
				router->local_terms[local++] =
					router->own_rows + place * router->dim;
			} else {
				router->remote_terms[remote] =
					(struct answer){ group, request->vectors };
				remote += ask_for_sum(request, place, bag);
			}
		}
		router->local_ends[bag] = local;
		router->remote_ends[bag] = remote;
	}
}

/*
 * For Python: for each group, the bytes of requests and the vectors of answers in the timed steps.
 * A few ranks stand for all. Returns how many samples those had.
 */
size_t count_traffic(const struct inputs *inputs, size_t table, const struct scheme *scheme,
		     double (*counts)[2])
{
	struct router router;
	size_t samples = 0;

	for (size_t rank = 0; rank < inputs->ranks; rank += howmany(inputs->ranks, COUNTED_RANKS)) {
		router_create(&router, inputs, table, scheme);
		for (size_t step = 0; step < inputs->warm_steps + inputs->timed_steps; step++) {
			struct bags bags = inputs_bags(inputs, step, rank, table);

			route(&router, &bags);
			if (step < inputs->warm_steps)
				continue;
			samples += bags.count;
			for (size_t group = 0; group < scheme->groups; group++) {
				counts[group][0] +=
					router.requests[group].word_count * router.id_bits / 8.0;
				counts[group][1] += router.requests[group].vectors;
			}
		}
		router_destroy(&router);
	}
	return samples;
}
