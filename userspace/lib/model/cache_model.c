// SPDX-License-Identifier: GPL-2.0-only OR BSD-2-Clause
#include "cache_model.h"

#include <stdlib.h>
#include <sys/param.h>

#include "xg_maps.h"

#define MAX_SCORE 15
#define BUCKET 4 /* places in which a row's misses may be counted */

/* A score of 0 marks a free place. */
struct tally {
	uint32_t address;
	uint32_t score;
};

struct model_set {
	struct tally held[XG_CACHE_WAYS];
	struct tally missed[XG_SKETCH_CELLS];
};

struct cache_model {
	uint32_t set_count;
	uint32_t ways;
	uint32_t refusals;
	struct model_set sets[];
};

struct cache_model *cache_model_new(uint32_t lines)
{
	uint32_t ways = MIN(lines, XG_CACHE_WAYS), sets = lines / ways;
	struct cache_model *cache = calloc(1, sizeof(*cache) + sets * sizeof(*cache->sets));

	if (cache) {
		cache->set_count = sets;
		cache->ways = ways;
	}
	return cache;
}

static struct model_set *set_of(struct cache_model *cache, uint32_t address)
{
	return &cache->sets[xg_set_number(address, cache->set_count)];
}

/* Raises the row's score, and returns it; 0 if the row isn't there. */
static unsigned int reward(struct tally *tallies, size_t count, uint32_t address, uint32_t gain)
{
	for (size_t i = 0; i < count; i++)
		if (tallies[i].score && tallies[i].address == address)
			return tallies[i].score = MIN(tallies[i].score + gain, MAX_SCORE);
	return 0;
}

static struct tally *weakest(struct tally *tallies, size_t count)
{
	struct tally *found = tallies;

	for (size_t i = 1; i < count; i++)
		if (tallies[i].score < found->score)
			found = &tallies[i];
	return found;
}

unsigned int cache_model_read(struct cache_model *cache, uint32_t address)
{
	struct model_set *set = set_of(cache, address);
	struct tally *bucket = &set->missed[xg_mix(address) % (XG_SKETCH_CELLS / BUCKET) * BUCKET];
	unsigned int misses;
	struct tally *place;

	/* Hits earn nothing until the set is full. */
	if (reward(set->held, cache->ways, address, set->held[cache->ways - 1].score != 0))
		return 0;
	misses = reward(bucket, BUCKET, address, 1);
	if (misses)
		return misses;
	place = weakest(bucket, BUCKET);
	if (place->score > 1)
		place->score--;
	else
		*place = (struct tally){ address, 1 };
	return 1;
}

bool cache_model_offer(struct cache_model *cache, uint32_t address, unsigned int misses)
{
	struct model_set *set = set_of(cache, address);
	struct tally *place = weakest(set->held, cache->ways);

	if (misses > place->score) {
		*place = (struct tally){ address, MIN(misses, MAX_SCORE) };
		return true;
	}
	place = &set->held[cache->refusals++ % cache->ways];
	place->score -= misses > 1 && place->score > 1;
	return false;
}
